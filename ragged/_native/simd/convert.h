// Copies blocks between arrays of any dtype and layout and dense buffers of an arithmetic type,
// so that kernels need only be written for the latter.
#pragma once

#include <stdexcept>

#include "simd/simd.h"

namespace ragged {
namespace {

// Both arms are computed, so that loops over conversions vectorise.
RAGGED_INLINE std::uint32_t pick(bool condition, std::uint32_t yes, std::uint32_t no) {
  return no ^ ((yes ^ no) & (0u - condition));
}

struct Bool {
  std::uint8_t byte;

  template <class T>
  static Bool from(T value) {
    return {value != 0};
  }
  std::uint8_t value() const { return byte != 0; }
};

struct Float16 {
  std::uint16_t bits;
  static constexpr std::uint32_t kRebias = (127 - 15) << 23;

  static Float16 from(float value) {
    const std::uint32_t all = bit_cast<std::uint32_t>(value), size = all & 0x7fffffff;
    const std::uint32_t normal = (size - kRebias + 0xfff + (size >> 13 & 1)) >> 13;
    // The floats after 0.5 are spaced like float16's subnormals, so the addition does the rounding.
    const std::uint32_t subnormal =
        bit_cast<std::uint32_t>(bit_cast<float>(size) + 0.5f) - bit_cast<std::uint32_t>(0.5f);
    const std::uint32_t number = pick(size < 113u << 23, subnormal, std::min(normal, 0x7c00u));
    return {std::uint16_t(pick(size > 0x7f800000, 0x7e00, number) | (all >> 16 & 0x8000))};
  }

  float value() const {
    const std::uint32_t size = bits & 0x7fff;
    const std::uint32_t normal = (size << 13) + pick(size >= 0x7c00, 2 * kRebias, kRebias);
    const std::uint32_t subnormal = bit_cast<std::uint32_t>(float(int(size)) * 0x1p-24f);
    return bit_cast<float>(pick(size < 0x400, subnormal, normal) | (bits & 0x8000u) << 16);
  }
};

struct BFloat16 {
  std::uint16_t bits;

  static BFloat16 from(float value) {
    const std::uint32_t all = bit_cast<std::uint32_t>(value);
    const std::uint32_t nearest_even = (all + 0x7fff + (all >> 16 & 1)) >> 16;
    return {std::uint16_t(pick((all & 0x7fffffff) > 0x7f800000, 0x7fc0, nearest_even))};
  }
  float value() const { return bit_cast<float>(std::uint32_t(bits) << 16); }
};

template <class Stored>
RAGGED_INLINE auto decode(Stored stored) {
  if constexpr (std::is_class_v<Stored>) {
    return stored.value();
  } else {
    return stored;
  }
}

template <class Stored, class T>
RAGGED_INLINE Stored encode(T value) {
  if constexpr (std::is_class_v<Stored>) {
    return Stored::from(value);
  } else {
    return static_cast<Stored>(value);
  }
}

template <class Stored>
constexpr bool kIsFloat = std::is_floating_point_v<decltype(decode(Stored()))>;

// Calls f with a value of the type that stores `dtype`.
template <class F>
RAGGED_INLINE auto with_stored_type(Dtype dtype, F f) {
  // clang-format off
  switch (dtype) {
    case Dtype::boolean: return f(Bool());
    case Dtype::int8: return f(std::int8_t());
    case Dtype::int16: return f(std::int16_t());
    case Dtype::int32: return f(std::int32_t());
    case Dtype::int64: return f(std::int64_t());
    case Dtype::uint8: return f(std::uint8_t());
    case Dtype::uint16: return f(std::uint16_t());
    case Dtype::uint32: return f(std::uint32_t());
    case Dtype::uint64: return f(std::uint64_t());
    case Dtype::float16: return f(Float16());
    case Dtype::bfloat16: return f(BFloat16());
    case Dtype::float32: return f(float());
    case Dtype::float64: return f(double());
    default: throw std::invalid_argument("the kernels cannot compute on this dtype");
  }
  // clang-format on
}

inline bool is_float(Dtype dtype) {
  return with_stored_type(dtype, [](auto stored) { return kIsFloat<decltype(stored)>; });
}

// Calls f with a value of the type in which results of a float `dtype` are computed.
template <class F>
void with_float_type(Dtype dtype, F f) {
  if (dtype == Dtype::float64) return f(double());
  f(float());
}

// The same for results that are sums or products. Integers wrap around, which unsigned ones may.
template <class F>
void with_accumulator_type(Dtype dtype, F f) {
  if (is_float(dtype)) return with_float_type(dtype, f);
  f(std::uint64_t());
}

// Calls f with a value of an arithmetic type that holds all of `dtype` exactly.
template <class F>
void with_exact_type(Dtype dtype, F f) {
  if (is_float(dtype)) return with_float_type(dtype, f);
  if (dtype == Dtype::uint64) return f(std::uint64_t());
  if (dtype == Dtype::int64 || dtype == Dtype::uint32) return f(std::int64_t());
  f(std::int32_t());
}

// A rectangle within an array.
struct Block {
  Index row, rows, col, cols;
  Index size() const { return rows * cols; }
};

RAGGED_INLINE char* address_of(const Array& array, Index row, Index col = 0) {
  return array.data + row * array.row_stride + col * array.col_stride;
}

RAGGED_INLINE bool is_dense(const Array& array, const Block& block) {
  return array.row_stride == block.cols * array.element_size &&
         (block.cols == 1 || array.col_stride == array.element_size);
}

// The block itself, if it already is a dense buffer of T; otherwise null.
template <class T>
RAGGED_NOINLINE T* as_buffer(const Array& array, const Block& block) {
  const bool same_type = with_stored_type(array.dtype, [](auto stored) {
    using Stored = decltype(stored);
    if (std::is_integral_v<Stored> && std::is_integral_v<T>) return sizeof(Stored) == sizeof(T);
    return std::is_same_v<Stored, T>;
  });
  char* const start = address_of(array, block.row, block.col);
  const bool aligned = reinterpret_cast<std::uintptr_t>(start) % alignof(T) == 0;
  return same_type && aligned && is_dense(array, block) ? reinterpret_cast<T*>(start) : nullptr;
}

// Calls visit(address, i) for element i of the block, in loops that vectorise where they can.
template <class Stored, class F>
RAGGED_INLINE void for_each_element(const Array& array, const Block& block, F visit) {
  Index lines = block.rows, length = block.cols, stride = array.col_stride;
  if (is_dense(array, block)) {
    lines = 1;
    length = block.size();
    stride = sizeof(Stored);
  } else if (block.cols == 1) {
    lines = 1;
    length = block.rows;
    stride = array.row_stride;
  }
  for (Index line = 0; line < lines; ++line) {
    char* const start = address_of(array, block.row + line, block.col);
    if (stride == sizeof(Stored)) {
      for (Index i = 0; i < length; ++i) visit(start + i * sizeof(Stored), line * length + i);
    } else {
      for (Index i = 0; i < length; ++i) visit(start + i * stride, line * length + i);
    }
  }
}

template <class T>
RAGGED_NOINLINE void load_block(const Array& array, const Block& block, T* buffer) {
  with_stored_type(array.dtype, [&](auto stored) {
    using Stored = decltype(stored);
    if constexpr (kIsFloat<T> || !kIsFloat<Stored>) {
      for_each_element<Stored>(array, block, [buffer](const char* address, Index i) {
        buffer[i] = static_cast<T>(decode(read<Stored>(address)));
      });
    } else {
      throw std::invalid_argument("floats cannot be computed on as integers");
    }
  });
}

template <class T>
RAGGED_NOINLINE void store_block(const T* buffer, const Array& array, const Block& block) {
  with_stored_type(array.dtype, [&](auto stored) {
    using Stored = decltype(stored);
    if constexpr (kIsFloat<T> == kIsFloat<Stored> || std::is_same_v<Stored, Bool>) {
      for_each_element<Stored>(array, block, [buffer](char* address, Index i) {
        write(address, encode<Stored>(buffer[i]));
      });
    } else {
      throw std::invalid_argument("the result has the wrong kind of dtype");
    }
  });
}

}  // namespace
}  // namespace ragged
