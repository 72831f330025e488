// The ways to fold two values into one, and their identities.
#pragma once

#include "arrays.cuh"

template <class T>
__device__ T highest() {
  if constexpr (kIsFloat<T>) {
    return __uint_as_float(0x7f800000);
  } else {
    return T(~Unsigned(0) >> (64 - 8 * sizeof(T) + !kSame<T, Unsigned>));
  }
}

struct Add {
  template <class T>
  __device__ static T identity() {
    return 0;
  }
  template <class T>
  __device__ static T apply(T a, T b) {
    return a + b;
  }
};

struct Multiply {
  template <class T>
  __device__ static T identity() {
    return 1;
  }
  template <class T>
  __device__ static T apply(T a, T b) {
    return a * b;
  }
};

// Min and Max keep a NaN, which CUDA's own drop.
struct Min {
  template <class T>
  __device__ static T identity() {
    return highest<T>();
  }
  template <class T>
  __device__ static T apply(T a, T b) {
    return a != a || a <= b ? a : b;
  }
};

struct Max {
  template <class T>
  __device__ static T identity() {
    if constexpr (kIsFloat<T>) {
      return -highest<T>();
    } else {
      return ~highest<T>();
    }
  }
  template <class T>
  __device__ static T apply(T a, T b) {
    return a != a || a >= b ? a : b;
  }
};

// One instruction, for callers that will come across any NaN anyway.
struct QuickMax : Max {
  template <class T>
  __device__ static T apply(T a, T b) {
    return fmax(a, b);
  }
};
