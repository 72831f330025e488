// Runs a recipe over every sequence. tables.py bins them by length.
//
//   single numbers   up to kFew items      a thread    }
//                    up to kTiny           four lanes  } `packs`
//                    up to 32 * kChain     a warp      }
//                    up to kPiece          a block       `blocks`
//   wider items      up to kColumnPiece    a thread      `columns`, for each column
//
// A pack is a run of such short sequences, which share a block.
// Anything longer is cut into pieces, whose states `merge` joins.
#include "recipes.cuh"

constexpr int kFew = 8, kTiny = 4 * kChain;
constexpr int kPackSequences = PACK_SEQUENCES, kColumnPiece = COLUMN_ITEMS;

struct Job {
  Array values, out, weights;
  Index span;  // how many columns share a weight
  double parameter;
  Index is_reversed;
  const Index* offsets;
  const Piece* pieces;
  Index count;
  void* states;      // a piece is emitted with the row of these in its `slot`, unless that is -1
  Index is_partial;  // whether to stop at the state of each piece

  __device__ Extent extent(Index begin, Index end) const {
    return {begin, end - begin, parameter, is_reversed != 0};
  }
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
  const auto result = R::finish(state, job.extent(whole.begin, whole.end));
  store(job.out.at(whole.sequence, col), job.out.dtype, result);
}

template <class R, class Stored, int Lanes, int Held>
__device__ void run_piece(const Job& job, const Piece& piece, Index number, Index col) {
  const auto source = column_source<R, Stored>(job, piece.begin, col);
  const Team<typename R::T, Lanes, Held, decltype(source)> team(source, piece.end - piece.begin);
  const Extent extent = job.extent(piece.begin, piece.end);
  auto* const states = static_cast<typename R::State*>(job.states);
  if constexpr (R::kMaps) {
    if (!job.is_partial) {
      const auto sink = column_sink<Stored>(job, piece.begin, col);
      if (piece.slot < 0) {
        R::map(team, extent, sink);
      } else {
        R::emit(team, states[piece.slot * job.values.cols + col], extent, sink);
      }
      return;
    }
  }
  const auto state = R::of(team, extent);
  if (team.lane != 0) return;
  if (job.is_partial) {
    states[number * job.values.cols + col] = state;
  } else if constexpr (!R::kMaps) {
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
  constexpr int kHeld = R::kMaps ? 24 : 32;  // as many as there are registers for
  run_piece<R, Stored, 1, kSame<Stored, Any> ? 1 : kHeld>(job, piece, number, col);
}

// Short sequences that lie side by side, staged so that memory is read and written in whole lines.
template <class T>
struct Pack {
  T items[BLOCK_ITEMS];
  short starts[kPackSequences + 1];
};

template <class R, int Lanes, int Held>
__device__ void run_packed(const Job& job, const Piece& pack, int s, bool is_mine) {
  using T = typename R::T;
  Pack<T>& staged = shared_memory<Pack<T>>();
  const int start = is_mine ? staged.starts[s] : 0, end = is_mine ? staged.starts[s + 1] : 0;
  const auto source = [items = staged.items + start](int i) { return items[i]; };
  const Team<T, Lanes, Held, decltype(source)> team(source, end - start);
  const Piece whole = {pack.begin + start, pack.begin + end, pack.sequence + s, -1};
  const Extent extent = job.extent(whole.begin, whole.end);
  if constexpr (R::kMaps) {
    R::map(team, extent, [&](int i, T value) { staged.items[start + i] = value; });
  } else {
    const auto state = R::of(team, extent);
    if (is_mine && team.lane == 0) finish<R>(job, whole, 0, state);
  }
}

template <class R, class Stored>
__global__ void __launch_bounds__(kThreads, blocks_at_once<R>(6)) packs(const Job job) {
  using T = typename R::T;
  Pack<T>& staged = shared_memory<Pack<T>>();
  const Piece pack = job.pieces[blockIdx.x];
  const int size = pack.end - pack.begin, count = pack.slot, thread = threadIdx.x;

  const auto source = column_source<R, Stored>(job, pack.begin, 0);
  const Team<T, kThreads, kSame<Stored, Any> ? 1 : kChain, decltype(source)> block(source, size);
  // Only the low bits of the offsets matter, and a team has all its loads under way at once.
  const auto start = [&](int s) { return int(job.offsets[pack.sequence + s]); };
  const Team<int, kThreads, kPackSequences / kThreads, decltype(start)> starts(start, count);
  block.each([&](T item, int i) { staged.items[i] = item; });
  starts.each([&](unsigned offset, int s) { staged.starts[s] = offset - unsigned(pack.begin); });
  if (thread == 0) staged.starts[count] = size;
  __syncthreads();

  const auto length = [&](int s) {
    return s < count ? staged.starts[s + 1] - staged.starts[s] : -1;
  };
  // The warps take turns at eight sequences, and each looks at four of its turns at once. So the
  // lanes of the first warp have sequences 0 to 7, 64 to 71, 128 to 135 and 192 to 199.
  constexpr int kTurn = 8 * kWarps;
  for (int first = thread / 32 * 8; first < count; first += kThreads) {
    const int s = first + thread % 32 / 8 * kTurn + thread % 8, items = length(s);
    if (0 <= items && items <= kFew) run_packed<R, 1, 4>(job, pack, s, true);
    unsigned waiting = __ballot_sync(kAllLanes, kFew < items && items <= kTiny);
    for (int turn = first; waiting; turn += kTurn, waiting >>= 8) {
      const int which = thread % 32 / 4;
      if (waiting & 0xff) run_packed<R, 4, 8>(job, pack, turn + which, waiting >> which & 1);
    }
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
