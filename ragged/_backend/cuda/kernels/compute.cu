// Runs a recipe over every sequence. tables.py bins them by length.
//
//   single numbers   up to kTiny items     four lanes  } `packs`
//                    up to 32 * kChain     a warp      }
//                    up to kPiece          a block       `blocks`
//   wider items      up to kColumnPiece    a thread      `columns`, for each column
//
// A pack is a run of such short sequences, which share a block.
// Anything longer is cut into pieces, whose states `merge` joins.
#include "recipes.cuh"

constexpr int kTiny = 4 * kChain, kPiece = BLOCK_ITEMS;
constexpr int kPackSequences = PACK_SEQUENCES, kColumnPiece = COLUMN_ITEMS;

// Rows [begin, end) of a sequence. `slot` is the row of the state that they are to be emitted with,
// or -1 if they are to work it out. A pack has `slot` sequences, starting with `sequence`.
struct Piece {
  Index begin, end, sequence, slot;
};

struct Job {
  Array values, out, weights;
  Index span;  // how many columns share a weight
  const Index* offsets;
  const Piece* pieces;
  Index count;
  void* states;
  Index is_partial;  // whether to stop at the state of each piece
  double ddof;
};

// How many blocks a multiprocessor should have registers for. Wider numbers would spill.
template <class R>
__device__ constexpr int blocks_at_once(int for_floats) {
  return sizeof(typename R::State) <= 8 && kSame<typename R::T, float> ? for_floats : 1;
}

// Reads a column from row `begin` on.
template <class R, class Stored>
__device__ auto column_source(const Job& job, Index begin, Index col) {
  using T = typename R::T;
  const char* const items = job.values.at(begin, col);
  const char* const weights = R::kWeighted ? job.weights.at(begin, col / job.span) : nullptr;
  return [&job, items, weights](int i) {
    const T item = load<T, Stored>(items + i * job.values.row_stride, job.values.dtype);
    if (!R::kWeighted) return item;
    return item * load<T>(weights + i * job.weights.row_stride, job.weights.dtype);
  };
}

// Maps give the dtype that they take, unless that is Any.
template <class Stored>
__device__ auto column_sink(const Job& job, Index begin, Index col) {
  return [&job, results = job.out.at(begin, col)](int i, auto value) {
    store<Stored>(results + i * job.out.row_stride, job.out.dtype, value);
  };
}

template <class R>
__device__ void finish(const Job& job, const Piece& whole, Index col, typename R::State state) {
  const Extent extent = {whole.begin, whole.end - whole.begin, job.ddof};
  store(job.out.at(whole.sequence, col), job.out.dtype, R::finish(state, extent));
}

template <class R, class Stored, int Lanes, int Held>
__device__ void run_piece(const Job& job, const Piece& piece, Index number, Index col) {
  const auto source = column_source<R, Stored>(job, piece.begin, col);
  const Team<typename R::T, Lanes, Held, decltype(source)> team(source, piece.end - piece.begin);
  auto* const states = static_cast<typename R::State*>(job.states);
  const bool is_known = R::kMaps && !job.is_partial && piece.slot >= 0;
  const auto state =
      is_known ? states[piece.slot * job.values.cols + col] : R::of(team, piece.begin);
  if (job.is_partial) {
    if (team.lane == 0) states[number * job.values.cols + col] = state;
  } else if constexpr (R::kMaps) {
    R::emit(team, state, column_sink<Stored>(job, piece.begin, col));
  } else if (team.lane == 0) {
    finish<R>(job, piece, col, state);
  }
}

template <class R, class Stored>
__global__ void __launch_bounds__(kThreads, blocks_at_once<R>(8)) blocks(const Job job) {
  const Piece piece = job.pieces[blockIdx.x];
  run_piece<R, Stored, kThreads, kSame<Stored, Any> ? 1 : kChain>(job, piece, blockIdx.x, 0);
}

// With no table of pieces, this takes every sequence that is short enough to be one.
template <class R, class Stored>
__global__ void __launch_bounds__(kThreads, blocks_at_once<R>(4)) columns(const Job job) {
  const Index number = thread_number() / job.values.cols, col = thread_number() % job.values.cols;
  if (number >= job.count) return;
  const Piece piece = job.pieces ? job.pieces[number]
                                 : Piece{job.offsets[number], job.offsets[number + 1], number, -1};
  if (piece.end - piece.begin > kColumnPiece) return;
  run_piece<R, Stored, 1, kSame<Stored, Any> ? 1 : 32>(job, piece, number, col);
}

// Short sequences that lie side by side, staged so that memory is read and written in whole lines.
template <class T>
struct Pack {
  T items[kPiece];
  short starts[kPackSequences + 1];
};

template <class R, int Lanes, int Held>
__device__ void run_packed(const Job& job, const Piece& pack, int s, bool is_mine) {
  using T = typename R::T;
  Pack<T>& staged = shared_memory<Pack<T>>();
  const int start = is_mine ? staged.starts[s] : 0, end = is_mine ? staged.starts[s + 1] : 0;
  const auto source = [items = staged.items + start](int i) { return items[i]; };
  const Team<T, Lanes, Held, decltype(source)> team(source, end - start);
  const auto state = R::of(team, pack.begin + start);
  if constexpr (R::kMaps) {
    R::emit(team, state, [&](int i, T value) { staged.items[start + i] = value; });
  } else if (is_mine && team.lane == 0) {
    finish<R>(job, {pack.begin + start, pack.begin + end, pack.sequence + s, -1}, 0, state);
  }
}

template <class R, class Stored>
__global__ void __launch_bounds__(kThreads) packs(const Job job) {
  using T = typename R::T;
  Pack<T>& staged = shared_memory<Pack<T>>();
  const Piece pack = job.pieces[blockIdx.x];
  const int size = pack.end - pack.begin, count = pack.slot, thread = threadIdx.x;

  const auto source = column_source<R, Stored>(job, pack.begin, 0);
  const Team<T, kThreads, kSame<Stored, Any> ? 1 : kChain, decltype(source)> block(source, size);
  for (int s = thread; s <= count; s += kThreads) {
    staged.starts[s] = job.offsets[pack.sequence + s] - pack.begin;
  }
  block.each([&](T item, int i) { staged.items[i] = item; });
  __syncthreads();

  const auto length = [&](int s) {
    return s < count ? staged.starts[s + 1] - staged.starts[s] : -1;
  };
  for (int first = thread / 32 * 8; first < count; first += kThreads / 4) {
    const int s = first + thread % 32 / 4;
    run_packed<R, 4, 8>(job, pack, s, s < count && length(s) <= kTiny);
  }
  for (int first = thread / 32; first < count; first += kThreads) {
    unsigned waiting = __ballot_sync(kAllLanes, length(first + thread % 32 * kWarps) > kTiny);
    for (; waiting; waiting &= waiting - 1) {
      run_packed<R, 32, 3>(job, pack, first + (__ffs(waiting) - 1) * kWarps, true);
    }
  }

  if constexpr (R::kMaps) {
    __syncthreads();
    const auto sink = column_sink<Stored>(job, pack.begin, 0);
#pragma unroll 4
    for (int i = thread; i < size; i += kThreads) sink(i, staged.items[i]);
  }
}

// Joins each group of states that `job.offsets` marks out into one of `merged`. With nowhere to put
// them, they are those of the whole sequences in `job.pieces`, and are finished.
template <class R>
__global__ void __launch_bounds__(kThreads) merge(const Job job, typename R::State* merged) {
  const Index cols = job.values.cols, group = thread_number() / cols, col = thread_number() % cols;
  if (group >= job.count) return;
  const auto* const states = static_cast<const typename R::State*>(job.states) + col;
  auto state = states[job.offsets[group] * cols];
  for (Index i = job.offsets[group] + 1; i < job.offsets[group + 1]; ++i) {
    state = R::merge(state, states[i * cols]);
  }
  if (merged) {
    merged[group * cols + col] = state;
  } else if constexpr (!R::kMaps) {
    finish<R>(job, job.pieces[group], col, state);
  }
}
