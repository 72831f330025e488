// Reading and writing arrays of any dtype and layout. No header is included, so a kernel compiles
// in a fraction of a second.
#pragma once

typedef long long Index;
typedef unsigned long long Unsigned;

constexpr int kThreads = 256;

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

// In the order of DTYPES in launch.py.
enum Dtype { b8, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64 };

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
      if (dtype == f32) return load<T, float>(address, dtype);
      if (dtype == f64) return load<T, double>(address, dtype);
      if (dtype == f16) return load<float, Half>(address, dtype);
      if (dtype == bf16) return load<float, BFloat16>(address, dtype);
    }
    // clang-format off
    switch (dtype) {
      case b8: return T(*address != 0);
      case i8: return load<T, signed char>(address, dtype);
      case i16: return load<T, short>(address, dtype);
      case i32: return load<T, int>(address, dtype);
      case u8: return load<T, unsigned char>(address, dtype);
      case u16: return load<T, unsigned short>(address, dtype);
      case u32: return load<T, unsigned>(address, dtype);
      case u64: return load<T, Unsigned>(address, dtype);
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
    if (dtype == f32) store<float>(address, dtype, value);
    if (dtype == f64) store<double>(address, dtype, value);
    if (dtype == f16) store<Half>(address, dtype, float(value));
    if (dtype == bf16) store<BFloat16>(address, dtype, float(value));
  } else {
    if (dtype == b8) store<bool>(address, dtype, value);
    if (dtype == i8 || dtype == u8) store<unsigned char>(address, dtype, value);
    if (dtype == i16 || dtype == u16) store<unsigned short>(address, dtype, value);
    if (dtype == i32 || dtype == u32) store<unsigned>(address, dtype, value);
    if (dtype == i64 || dtype == u64) store<Unsigned>(address, dtype, value);
  }
}

__device__ inline Index thread_number() { return Index(blockIdx.x) * kThreads + threadIdx.x; }
