// Memory that each thread has to itself, so that a kernel need not allocate.
#pragma once

namespace ragged {

struct alignas(64) Scratch {
  char bytes[644 << 10];
};

// It is zeroed at the thread's first call, and freed when the thread ends.
Scratch& thread_scratch();

}  // namespace ragged
