// A small thread pool that survives fork.
#pragma once

#include "kernels.h"

namespace ragged {

// A borrowed callable: std::function without the allocation.
template <class... Args>
class Callback {
 public:
  template <class F>
  Callback(const F& function)
      : function_(&function),
        call_([](const void* f, Args... args) { (*static_cast<const F*>(f))(args...); }) {}

  void operator()(Args... args) const { call_(function_, args...); }

 private:
  const void* function_;
  void (*call_)(const void*, Args...);
};

void set_thread_count(int count);
int thread_count();

// How many tasks to cut a pass over `bytes` of memory into: one, if it is too small to share.
Index task_count(Index bytes);

// Runs task(0) to task(count - 1) and rethrows the first exception. The caller works too, and
// works alone if the pool is busy.
void run_tasks(Index count, Callback<Index> task);

// Calls work(begin, end) on consecutive parts of [0, size), in parallel.
void run_parts(Index size, Index bytes, Callback<Index, Index> work);

}  // namespace ragged
