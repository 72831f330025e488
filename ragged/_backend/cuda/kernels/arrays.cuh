// Reading and writing arrays of any dtype and layout. No header is included, so a kernel compiles
// in a fraction of a second.
#pragma once

typedef long long Index;
typedef unsigned long long Unsigned;

// The names in capitals are macros, which launch.py defines.
constexpr int kThreads = THREADS;

// Anything that runs these kernels elsewhere has to supply these three itself.
#ifdef __CUDACC__
template <class T>
__device__ T& shared_memory() {
  __shared__ T storage;
  return storage;
}

__device__ inline float half_to_float(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ inline unsigned short float_to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#endif

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;
template <class T>
constexpr bool kIsFloat = kSame<T, float> || kSame<T, double>;

struct Half {
  unsigned short bits;
  __device__ Half(float value) : bits(float_to_half(value)) {}
  __device__ operator float() const { return half_to_float(bits); }
};

struct BFloat16 {
  unsigned short bits;
  __device__ BFloat16(float value) {
    const unsigned all = __float_as_uint(value);
    bits = value != value ? 0x7fc0 : (all + 0x7fff + (all >> 16 & 1)) >> 16;
  }
  __device__ operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};

// Stands for whatever dtype the array says it has. That costs a branch for each element, and
// saves compiling every kernel for every kind of integer.
struct Any {};

// An array with one row per item. Strides are in bytes.
struct Array {
  char* data;
  Index cols, row_stride, col_stride, dtype;

  __device__ char* at(Index row, Index col) const {
    return data + row * row_stride + col * col_stride;
  }
};

template <class T, class Stored = Any>
__device__ T load(const char* address, Index dtype) {
  if constexpr (!kSame<Stored, Any>) {
    return T(*reinterpret_cast<const Stored*>(address));
  } else {
    if constexpr (kIsFloat<T>) {
      if (dtype == DTYPE_FLOAT32) return load<T, float>(address, dtype);
      if (dtype == DTYPE_FLOAT64) return load<T, double>(address, dtype);
      if (dtype == DTYPE_FLOAT16) return load<float, Half>(address, dtype);
      if (dtype == DTYPE_BFLOAT16) return load<float, BFloat16>(address, dtype);
    }
    // clang-format off
    switch (dtype) {
      case DTYPE_BOOL: return T(*address != 0);
      case DTYPE_INT8: return load<T, signed char>(address, dtype);
      case DTYPE_INT16: return load<T, short>(address, dtype);
      case DTYPE_INT32: return load<T, int>(address, dtype);
      case DTYPE_UINT8: return load<T, unsigned char>(address, dtype);
      case DTYPE_UINT16: return load<T, unsigned short>(address, dtype);
      case DTYPE_UINT32: return load<T, unsigned>(address, dtype);
      case DTYPE_UINT64: return load<T, Unsigned>(address, dtype);
      default: return load<T, Index>(address, dtype);
    }
    // clang-format on
  }
}

template <class Stored = Any, class T>
__device__ void store(char* address, Index dtype, T value) {
  if constexpr (!kSame<Stored, Any>) {
    *reinterpret_cast<Stored*>(address) = Stored(value);
  } else if constexpr (kIsFloat<T>) {
    if (dtype == DTYPE_FLOAT32) store<float>(address, dtype, value);
    if (dtype == DTYPE_FLOAT64) store<double>(address, dtype, value);
    if (dtype == DTYPE_FLOAT16) store<Half>(address, dtype, float(value));
    if (dtype == DTYPE_BFLOAT16) store<BFloat16>(address, dtype, float(value));
  } else {
    if (dtype == DTYPE_BOOL) store<bool>(address, dtype, value);
    if (dtype == DTYPE_INT8 || dtype == DTYPE_UINT8) store<unsigned char>(address, dtype, value);
    if (dtype == DTYPE_INT16 || dtype == DTYPE_UINT16) store<unsigned short>(address, dtype, value);
    if (dtype == DTYPE_INT32 || dtype == DTYPE_UINT32) store<unsigned>(address, dtype, value);
    if (dtype == DTYPE_INT64 || dtype == DTYPE_UINT64) store<Unsigned>(address, dtype, value);
  }
}

// Rows [begin, end) of a sequence, or of a pack: `slot` short sequences, starting with `sequence`.
// tables.py says what `slot` is for the pieces of a long one.
struct Piece {
  Index begin, end, sequence, slot;
};

__device__ inline Index thread_number() { return Index(blockIdx.x) * kThreads + threadIdx.x; }
