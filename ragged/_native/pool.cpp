#include "pool.h"

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

#ifndef _WIN32
#include <pthread.h>
#endif

namespace ragged {
namespace {

constexpr Index kBytesPerTask = 128 << 10;
constexpr Index kTasksPerThread = 8;  // so that a slow or late thread holds nobody up

// Waking a thread costs tens of microseconds, and jobs tend to come in bursts.
template <class Condition>
bool spin_until(Condition is_met) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
  while (!is_met()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

class Job {
 public:
  Job(Index count, Callback<Index> task) : count_(count), task_(task) {
    std::fegetenv(&float_environment_);
  }

  void work() noexcept {
    try {
      for (Index i = next_++; i < count_; i = next_++) task_(i);
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  // Rounding and flush-to-zero are set per thread, and must not depend on who takes a task.
  void help() noexcept {
    std::fesetenv(&float_environment_);
    work();
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  const Index count_;
  const Callback<Index> task_;
  std::fenv_t float_environment_;
  std::atomic<Index> next_{0};
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
};

class Pool {
 public:
  bool try_run(Job& job, int helpers) {
    if (taken_.exchange(true)) return false;
    hire(helpers);
    {
      std::lock_guard<std::mutex> lock(mutex_);
      job_ = &job;
      vacancies_ = helpers;
      ++jobs_posted_;
    }
    for (int i = 0; i < helpers; ++i) posted_.notify_one();
    job.work();
    dismiss_helpers();
    taken_ = false;
    return true;
  }

 private:
  void hire(int helpers) noexcept {
    try {
      for (; workers_ < helpers; ++workers_) std::thread([this] { serve(); }).detach();
    } catch (const std::exception&) {
      // The system has no more threads to give. Those that exist will do.
    }
  }

  void dismiss_helpers() {
    std::unique_lock<std::mutex> lock(mutex_);
    vacancies_ = 0;
    lock.unlock();
    const auto all_left = [this] { return helping_ == 0; };
    if (spin_until(all_left)) return;
    lock.lock();
    left_.wait(lock, all_left);
  }

  void serve() {
    for (std::uint64_t seen = 0;;) {
      const auto has_news = [&] { return jobs_posted_ != seen; };
      spin_until(has_news);
      std::unique_lock<std::mutex> lock(mutex_);
      posted_.wait(lock, has_news);
      seen = jobs_posted_;
      if (vacancies_ == 0) continue;
      --vacancies_;
      ++helping_;
      Job& job = *job_;
      lock.unlock();
      job.help();
      lock.lock();
      if (--helping_ == 0) left_.notify_one();
    }
  }

  std::atomic<bool> taken_{false};
  int workers_ = 0;  // belongs to whoever has taken the pool

  std::mutex mutex_;  // guards every write to what follows
  std::condition_variable posted_, left_;
  Job* job_ = nullptr;
  int vacancies_ = 0;
  std::atomic<int> helping_{0};
  std::atomic<std::uint64_t> jobs_posted_{0};
};

// A pool is never destroyed: its threads outlive main(), and a forked child, which has none of
// them and may have inherited a held lock, simply starts another.
std::atomic<Pool*> current_pool{nullptr};
std::atomic<int> threads{1};

#ifndef _WIN32
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { current_pool = nullptr; });
#endif

Pool& pool() {
  Pool* existing = current_pool;
  if (existing) return *existing;
  Pool* fresh = new Pool;
  if (current_pool.compare_exchange_strong(existing, fresh)) return *fresh;
  delete fresh;
  return *existing;
}

}  // namespace

void set_thread_count(int count) { threads = count; }

int thread_count() { return threads; }

Index task_count(Index bytes) {
  const Index available = threads, tasks = bytes / kBytesPerTask;
  return available == 1 || tasks < 4 ? 1 : std::min(tasks, available * kTasksPerThread);
}

void run_tasks(Index count, Callback<Index> task) {
  const int helpers = static_cast<int>(std::min<Index>(threads, count)) - 1;
  if (helpers > 0) {
    Job job(count, task);
    if (pool().try_run(job, helpers)) return job.rethrow();
  }
  for (Index i = 0; i < count; ++i) task(i);
}

void run_parts(Index size, Index bytes, Callback<Index, Index> work) {
  if (size == 0) return;
  const Index tasks = task_count(bytes);
  if (tasks == 1) return work(0, size);
  const Index part = (size + tasks - 1) / tasks;
  run_tasks((size + part - 1) / part,
            [&](Index i) { work(i * part, std::min(size, (i + 1) * part)); });
}

}  // namespace ragged
