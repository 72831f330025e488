#include "scratch.h"

#include <memory>
#include <new>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#endif

namespace ragged {

#ifdef _WIN32

// When a thread ends, MinGW frees its `thread_local` objects before it calls their destructors. So
// the pointer is kept by Windows, which hands it to `release` by value.
static void WINAPI release(void* scratch) { delete static_cast<Scratch*>(scratch); }

Scratch& thread_scratch() {
  static const DWORD slot = FlsAlloc(release);
  if (void* const existing = FlsGetValue(slot)) return *static_cast<Scratch*>(existing);
  auto fresh = std::make_unique<Scratch>();
  if (!FlsSetValue(slot, fresh.get())) throw std::bad_alloc();
  return *fresh.release();
}

#else

Scratch& thread_scratch() {
  thread_local const auto scratch = std::make_unique<Scratch>();
  return *scratch;
}

#endif

}  // namespace ragged
