// What to compute over a sequence.
//
// `of` sums a team's items up in a State, and `merge` joins the states of consecutive pieces.
// A reduction then has `finish`, which gives its result. A map gives one result for each item, by
// `map` for a whole sequence, and by `emit` for a piece, with a state from the other pieces.
#pragma once

#include "team.cuh"

// What a recipe may need to know beside its items and its state.
struct Extent {
  Index begin, length;
  double parameter;  // the ddof of a variance, or the decay of a running sum
  bool is_reversed;
};

template <class Number, bool Maps = false>
struct Recipe {
  using T = Number;
  static constexpr bool kMaps = Maps, kWeighted = false;
};

template <class T, class Op>
struct Fold : Recipe<T> {
  using State = T;
  template <class Team>
  __device__ static T of(const Team& team, Extent) {
    return team.template fold<Op>();
  }
  __device__ static T merge(T a, T b) { return Op::apply(a, b); }
  __device__ static T finish(T state, Extent) { return state; }
};

template <class T>
struct WeightedSum : Fold<T, Add> {
  static constexpr bool kWeighted = true;
};

// A float with its exponent apart, so that no part of a product can overflow or reach zero.
struct Scaled {
  double fraction;
  Index exponent;

  Scaled() = default;
  __device__ Scaled(double value, Index scale = 0) {
    int shift = 0;
    fraction = frexp(value, &shift), exponent = scale + shift;
  }
  __device__ Scaled operator*(Scaled other) const {
    return {fraction * other.fraction, exponent + other.exponent};
  }
};

__device__ inline Scaled exchanged(Scaled value, int distance) {
  return {exchanged(value.fraction, distance), exchanged(value.exponent, distance)};
}

template <class T>
struct Product : Recipe<T> {
  using State = Scaled;
  template <class Team>
  __device__ static Scaled of(const Team& team, Extent) {
    return team.template fold<Multiply>([](T item, int) { return Scaled(item); });
  }
  __device__ static Scaled merge(Scaled a, Scaled b) { return a * b; }
  __device__ static T finish(Scaled state, Extent) {
    return ldexp(state.fraction, int(Max::apply(-4096LL, Min::apply(state.exponent, 4096LL))));
  }
};

template <>
struct Product<Unsigned> : Fold<Unsigned, Multiply> {};

template <class T>
struct Mean : Fold<T, Add> {
  __device__ static T finish(T sum, Extent extent) { return sum / T(extent.length); }
};

// The largest or smallest of "is not zero".
template <class T, class Op>
struct Truth : Recipe<T> {
  using State = int;
  template <class Team>
  __device__ static int of(const Team& team, Extent) {
    return team.template fold<Op>([](T item, int) { return int(item != 0); });
  }
  __device__ static int merge(int a, int b) { return Op::apply(a, b); }
  __device__ static int finish(int state, Extent) { return state > 0; }
};

// Where the extreme value first is, which is NaN if there is any.
template <class T, class Op>
struct Position : Recipe<T> {
  struct State {
    T extreme;
    Index row;
  };
  __device__ static bool is(T item, T extreme) { return item == extreme || item != item; }

  template <class Team>
  __device__ static State of(const Team& team, Extent extent) {
    const T extreme = team.template fold<Op>();
    const auto if_extreme = [=](T item, int i) { return is(item, extreme) ? i : highest<int>(); };
    return {extreme, extent.begin + team.template fold<Min>(if_extreme)};
  }
  __device__ static State merge(State a, State b) {
    return is(a.extreme, Op::apply(a.extreme, b.extreme)) ? a : b;
  }
  __device__ static Index finish(State state, Extent extent) { return state.row - extent.begin; }
};

template <class T, bool Root>
struct Variance : Recipe<T> {
  struct State {
    T count, mean, squares;
  };
  template <class Team>
  __device__ static State of(const Team& team, Extent) {
    const T mean = team.template fold<Add>() / T(team.size);
    const auto square = [=](T item, int) { return (item - mean) * (item - mean); };
    return {T(team.size), mean, team.template fold<Add>(square)};
  }
  __device__ static State merge(State a, State b) {
    const T count = a.count + b.count, gap = b.mean - a.mean, share = b.count / count;
    return {count, a.mean + gap * share, a.squares + b.squares + gap * gap * a.count * share};
  }
  __device__ static T finish(State state, Extent extent) {
    const T variance = state.squares / fmax(T(double(extent.length) - extent.parameter), T(0));
    return Root ? sqrt(variance) : variance;
  }
};

template <class T, class Peak, bool Maps>
struct Exponentials : Recipe<T, Maps> {
  struct State {
    T peak, sum;
  };
  // A piece with nothing but -inf must not spoil the rest of its sequence.
  __device__ static T shift(T peak) { return peak == -highest<T>() ? T(0) : peak; }

  template <class Team>
  __device__ static State of(const Team& team, Extent) {
    const T peak = team.template fold<Peak>(), by = shift(peak);
    return {peak, team.template fold<Add>([=](T item, int) { return exp(item - by); })};
  }
  __device__ static State merge(State a, State b) {
    const T peak = Peak::apply(a.peak, b.peak), by = shift(peak);
    return {peak, a.sum * exp(a.peak - by) + b.sum * exp(b.peak - by)};
  }
};

template <class T>
struct LogSumExp : Exponentials<T, Max, false> {
  __device__ static T finish(typename LogSumExp::State state, Extent) {
    return fabs(state.peak) < highest<T>() ? state.peak + log(state.sum) : state.peak;
  }
};

template <class T, bool Logarithm>
struct Softmax : Exponentials<T, QuickMax, true> {
  template <class Team, class Sink>
  __device__ static void map(const Team& team, Extent extent, Sink sink) {
    if constexpr (Logarithm) {
      emit(team, Softmax::of(team, extent), extent, sink);
    } else {
      const T by = Softmax::shift(team.template fold<QuickMax>());
      const auto exps = team.mapped([=](T item) { return exp(item - by); });
      const T norm = 1 / exps.template fold<Add>();
      exps.each([&](T item, int i) { sink(i, item * norm); });
    }
  }
  template <class Team, class Sink>
  __device__ static void emit(const Team& team, typename Softmax::State state, Extent, Sink sink) {
    const T by = Softmax::shift(state.peak), norm = Logarithm ? log(state.sum) : 1 / state.sum;
    team.each(
        [&](T item, int i) { sink(i, Logarithm ? (item - by) - norm : exp(item - by) * norm); });
  }
};

// Some items of a decaying sum: what they add up to, and how much an earlier sum decays over them.
struct Decayed {
  double sum, factor;
};

__device__ inline Decayed exchanged(Decayed value, int distance) {
  return {exchanged(value.sum, distance), exchanged(value.factor, distance)};
}

struct Decay {
  template <class T>
  __device__ static T identity() {
    return {0, 1};
  }
  __device__ static Decayed apply(Decayed a, Decayed b) {
    // If the factor became 0 or infinite, an infinite or zero sum would turn into NaN.
    const double factor = a.factor * b.factor, least = a.factor && b.factor ? 0x1p-1022 : 0;
    const double size = Min::apply(Max::apply(fabs(factor), least), 0x1p1023);
    return {a.sum * b.factor + b.sum, copysign(size, factor)};
  }
};

// A scan. The state of a piece is its last result, and that to emit it with is the result before.
template <class T, class Op>
struct Running : Recipe<T, true> {
  using State = T;
  template <class Team, class Sink>
  __device__ static T emit(const Team& team, T carry, Extent extent, Sink sink) {
    if constexpr (kSame<Op, Decay>) {
      const auto term = [=](T item) { return Decayed{item, extent.parameter}; };
      const auto sums = [&](int i, Decayed result) { sink(i, result.sum); };
      return team.template scan<Op>(Decayed{carry, 1}, extent.is_reversed, term, sums).sum;
    } else {
      return team.template scan<Op>(carry, extent.is_reversed, [](T item) { return item; }, sink);
    }
  }
  template <class Team, class Sink>
  __device__ static T map(const Team& team, Extent extent, Sink sink) {
    if constexpr (kSame<Op, Decay>) {
      return emit(team, 0, extent, sink);
    } else {
      return emit(team, Op::template identity<T>(), extent, sink);
    }
  }
  template <class Team>
  __device__ static T of(const Team& team, Extent extent) {
    return map(team, extent, [](int, T) {});
  }
};
