// Reads and writes memory of any alignment.
#pragma once

#include <cstring>

#include "kernels.h"

// What is called from many places, but only once for a whole tile or block, is kept out of line.
// That costs nothing to run, and the compiler has much less to do.
#ifdef __GNUC__
#define RAGGED_INLINE inline __attribute__((always_inline))
#define RAGGED_NOINLINE __attribute__((noinline))
#else
#define RAGGED_INLINE __forceinline
#define RAGGED_NOINLINE __declspec(noinline)
#endif

namespace ragged {
namespace {

template <class T>
RAGGED_INLINE T read(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class T>
RAGGED_INLINE void write(void* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

template <class To, class From>
RAGGED_INLINE To bit_cast(From value) {
  static_assert(sizeof(To) == sizeof(From));
  return read<To>(&value);
}

// Asks for memory that will be needed soon. It need not exist.
RAGGED_INLINE void prefetch([[maybe_unused]] const void* base, [[maybe_unused]] Index bytes = 0) {
#ifdef __GNUC__
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(base) + bytes));
#endif
}

}  // namespace
}  // namespace ragged
