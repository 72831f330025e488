// A team: the threads that work on one sequence, or on one piece of it.
//
// Its size follows from the sequence's length alone, and so does the order of the arithmetic.
// There are no atomics. Every thread of a warp, or of the block if the team is a block, must take
// part in a fold or a scan, if only with no items.
#pragma once

#include "operators.cuh"

constexpr int kWarps = kThreads / 32;
constexpr unsigned kAllLanes = 0xffffffff;

// No thread adds more terms than this in a row, for accuracy.
constexpr int kChain = CHAIN;

// The value that the lane `distance` away has.
template <class T>
__device__ T exchanged(T value, int distance) {
  return __shfl_xor_sync(kAllLanes, value, distance);
}

template <class T>
struct PerWarp {
  T values[kWarps];
};

// The fold of one value from each of `Lanes` threads, for all of them.
template <class Op, int Lanes, class T>
__device__ T fold_lanes(T value) {
#pragma unroll
  for (int distance = 1; distance < Lanes && distance < 32; distance *= 2) {
    value = Op::apply(value, exchanged(value, distance));
  }
  if constexpr (Lanes > 32) {
    T* const per_warp = shared_memory<PerWarp<T>>().values;
    if (threadIdx.x % 32 == 0) per_warp[threadIdx.x / 32] = value;
    __syncthreads();
    value = fold_lanes<Op, kWarps>(per_warp[threadIdx.x % kWarps]);
    __syncthreads();
  }
  return value;
}

template <class T>
struct Scanned {
  T before, total;
};

// The fold of the values of the earlier threads among `Lanes`, and that of all of them.
template <class Op, int Lanes, class T>
__device__ Scanned<T> scan_lanes(T value) {
  Scanned<T> result = {Op::template identity<T>(), value};
#pragma unroll
  for (int distance = 1; distance < Lanes && distance < 32; distance *= 2) {
    const T other = exchanged(result.total, distance);
    const bool is_later = threadIdx.x & distance;
    if (is_later) result.before = Op::apply(other, result.before);
    result.total = is_later ? Op::apply(other, result.total) : Op::apply(result.total, other);
  }
  if constexpr (Lanes > 32) {
    T* const per_warp = shared_memory<PerWarp<T>>().values;
    if (threadIdx.x % 32 == 0) per_warp[threadIdx.x / 32] = result.total;
    __syncthreads();
    result.total = Op::template identity<T>();
    for (unsigned warp = 0; warp < kWarps; ++warp) {
      if (warp == threadIdx.x / 32) result.before = Op::apply(result.total, result.before);
      result.total = Op::apply(result.total, per_warp[warp]);
    }
    __syncthreads();
  }
  return result;
}

// A thread has every `Lanes`-th item, and keeps its first `Held` in registers between passes.
// source(i) reads item i.
template <class T, int Lanes, int Held, class Source>
struct Team {
  const Source source;
  const int size, lane;
  T held[Held];

  __device__ Team(Source source, int size)
      : Team(source, size, [=](int, int i) { return source(i); }) {}

  // first(k, i) gives the item for register k, which is item i.
  template <class F>
  __device__ Team(Source source, int size, F first)
      : source(source), size(size), lane(threadIdx.x % Lanes), held() {
    each_held([&](int k, int i) { held[k] = first(k, i); });
  }

  // The team whose items are change(item). That is worked out once for those in registers.
  template <class F>
  __device__ auto mapped(F change) const {
    const auto changed = [source = source, change](int i) { return change(source(i)); };
    return Team<T, Lanes, Held, decltype(changed)>(changed, size,
                                                   [&](int k, int) { return change(held[k]); });
  }

  template <class F>
  __device__ void each_held(F visit) const {
#pragma unroll
    for (int k = 0; k < Held; ++k) {
      // A thread on its own holds many, and is spared most of the steps that would be masked off.
      if (Lanes == 1 && k && k % 8 == 0 && k >= size) break;
      if (lane + k * Lanes < size) visit(k, lane + k * Lanes);
    }
  }

  // Calls visit(item, i) on this thread's items.
  template <class F>
  __device__ void each(F visit) const {
    each_held([&](int k, int i) { visit(held[k], i); });
#pragma unroll(Held > 1 && Held < kChain ? 1 : 4)
    for (int i = lane + Held * Lanes; i < size; i += Lanes) visit(source(i), i);
  }

  // The fold of term(item, i) over all the items.
  template <class Op, class F>
  __device__ auto fold(F term) const {
    using V = decltype(term(T(), 0));
    const V identity = Op::template identity<V>();
    V chain = identity, earlier = identity;
    each([&](T item, int i) {
      chain = Op::apply(chain, term(item, i));
      // Only a thread on its own can have more items than a chain.
      if (Lanes == 1 && i % kChain == kChain - 1) {
        earlier = Op::apply(earlier, chain);
        chain = identity;
      }
    });
    return Lanes == 1 ? Op::apply(earlier, chain) : fold_lanes<Op, Lanes>(chain);
  }

  template <class Op>
  __device__ T fold() const {
    return fold<Op>([](T item, int) { return item; });
  }

  // Calls sink(i, the fold of `carry` and each term(item) as far as i), and returns the last.
  template <class Op, class V, class F, class Sink>
  __device__ V scan(V carry, bool is_reversed, F term, Sink sink) const {
    const int reach = Lanes == 1 || Lanes >= 32 ? size : fold_lanes<Max, 32>(size);
    for (int step = lane; step - lane < reach; step += Lanes) {
      const int i = is_reversed ? size - 1 - step : step;
      const V mine = step < size ? term(source(i)) : Op::template identity<V>();
      const Scanned<V> folds = scan_lanes<Op, Lanes>(mine);
      if (step < size) sink(i, Op::apply(Op::apply(carry, folds.before), mine));
      carry = Op::apply(carry, folds.total);
    }
    return carry;
  }
};
