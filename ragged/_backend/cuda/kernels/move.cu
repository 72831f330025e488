// Kernels that only move rows, as words of up to 16 bytes. Blocks share the items, not the
// sequences, so their lengths do not matter.
#include "team.cuh"

constexpr int kTileRows = BLOCK_ITEMS;

struct alignas(16) Word16 {
  Unsigned low, high;
};

enum Mode { repeat, take_ranges, put_ranges };

struct Move {
  Array source, out;
  Index row_lanes;  // threads to a row: a power of two
  const Index* starts;
  Index step;
  const Index* offsets;
  const Index* firsts;  // the sequence that holds each tile's first item, and then the very last
  Index tile_rows, total;
};

template <class Word>
__device__ void copy_row(const Array& source, Index from, const Array& out, Index to, int lanes) {
  for (Index col = threadIdx.x & (lanes - 1); col < out.cols; col += lanes) {
    *reinterpret_cast<Word*>(out.at(to, col)) =
        *reinterpret_cast<const Word*>(source.at(from, col));
  }
}

// For each item of a tile, how many sequences after the tile's first it is in.
struct Owners {
  // A gap after every 32 keeps threads that are kChain apart on different banks.
  int padded[kTileRows + kTileRows / 32];

  __device__ int& operator[](int item) { return padded[item + item / 32]; }

  // Marks where each sequence starts, and then carries the marks forward.
  __device__ void find(const Index* offsets, Index count, Index begin, int size) {
    Owners& self = *this;
    const int mine = threadIdx.x * kChain;
    const bool has_items = mine < size;
#pragma unroll
    for (int k = 0; k < kChain; ++k) {
      if (has_items) self[mine + k] = 0;
    }
    __syncthreads();
    for (Index s = 1 + threadIdx.x; s < count; s += kThreads) {
      const Index start = offsets[s];
      if (start < offsets[s + 1] && start - begin < size) self[start - begin] = s;
    }
    __syncthreads();
    int marks[kChain], latest = 0;
#pragma unroll
    for (int k = 0; k < kChain; ++k)
      marks[k] = latest = Max::apply(latest, has_items ? self[mine + k] : 0);
    const int before = scan_lanes<Max, kThreads>(latest).before;
#pragma unroll
    for (int k = 0; k < kChain; ++k) {
      if (has_items) self[mine + k] = Max::apply(before, marks[k]);
    }
    __syncthreads();
  }
};

template <class Word, Mode How>
__global__ void __launch_bounds__(kThreads) move(const Move job) {
  const Index begin = blockIdx.x * job.tile_rows, first = job.firsts[blockIdx.x];
  const Index count = job.firsts[blockIdx.x + 1] - first + 1;
  const int size = Min::apply(job.tile_rows, job.total - begin);
  Owners& owners = shared_memory<Owners>();
  if (count > 1) owners.find(job.offsets + first, count, begin, size);

  const auto place = [&](int i) {
    const Index s = first + (count > 1 ? owners[i] : 0);
    return How == repeat ? s : job.starts[s] + (begin + i - job.offsets[s]) * job.step;
  };
  const auto from = [&](int i) { return How == put_ranges ? begin + i : place(i); };
  const auto to = [&](int i) { return How == put_ranges ? place(i) : begin + i; };

  if (job.out.cols == 1) {
    // All of a thread's loads are under way before its first store.
    const auto word = [&](int i) {
      return *reinterpret_cast<const Word*>(job.source.at(from(i), 0));
    };
    const Team<Word, kThreads, sizeof(Word) <= 4 ? kChain : 4, decltype(word)> block(word, size);
    block.each([&](Word item, int i) { *reinterpret_cast<Word*>(job.out.at(to(i), 0)) = item; });
    return;
  }
  const int lanes = job.row_lanes;
  for (int i = threadIdx.x / lanes; i < size; i += kThreads / lanes) {
    copy_row<Word>(job.source, from(i), job.out, to(i), lanes);
  }
}

// Writes the position of each item in its sequence.
__global__ void __launch_bounds__(kThreads) number(const Move job) {
  const Index begin = Index(blockIdx.x) * kTileRows, first = job.firsts[blockIdx.x];
  const int size = Min::apply(Index(kTileRows), job.total - begin);
  Owners& owners = shared_memory<Owners>();
  owners.find(job.offsets + first, job.firsts[blockIdx.x + 1] - first + 1, begin, size);
  for (int i = threadIdx.x; i < size; i += kThreads) {
    store<Index>(job.out.at(begin + i, 0), DTYPE_INT64, begin + i - job.offsets[first + owners[i]]);
  }
}

// The last of `count` sequences that starts at or before `item`.
template <class Start, class Number>
__device__ Number owner_of(Number item, const Start* starts, Number count) {
  Number low = 0;
  for (; count > 1; count -= count / 2) low += starts[low + count / 2] <= item ? count / 2 : 0;
  return low;
}

template <class Word>
struct StagedRows {
  Word rows[kTileRows];
  short starts[kTileRows + 1];
};

// `repeat` for rows of one word, into a contiguous array that is aligned to 16 bytes.
template <class Word>
__global__ void __launch_bounds__(kThreads) spread(const Move job) {
  constexpr int kWords = sizeof(Word16) / sizeof(Word);
  const Index begin = Index(blockIdx.x) * kTileRows, first = job.firsts[blockIdx.x];
  const Index count = job.firsts[blockIdx.x + 1] - first + 1;
  const Index* const offsets = job.offsets + first;
  const int size = Min::apply(Index(kTileRows), job.total - begin);
  Word* const out = reinterpret_cast<Word*>(job.out.data) + begin;
  const auto row = [&](Index s) { return *reinterpret_cast<Word*>(job.source.at(first + s, 0)); };
  if (count > kTileRows || size < kTileRows) {
    for (int i = threadIdx.x; i < size; i += kThreads) {
      out[i] = row(owner_of(begin + i, offsets, count));
    }
    return;
  }

  StagedRows<Word>& staged = shared_memory<StagedRows<Word>>();
  for (int s = threadIdx.x; s < count; s += kThreads) {
    staged.rows[s] = row(s);
    staged.starts[s + 1] = Min::apply(offsets[s + 1] - begin, Index(kTileRows));
  }
  __syncthreads();
  for (int i = threadIdx.x * kWords; i < kTileRows; i += kThreads * kWords) {
    struct alignas(16) {
      Word words[kWords];
    } line;
    int s = owner_of(i, staged.starts, int(count));
#pragma unroll
    for (int k = 0; k < kWords; ++k) {
      while (staged.starts[s + 1] <= i + k) ++s;
      line.words[k] = staged.rows[s];
    }
    *reinterpret_cast<decltype(line)*>(out + i) = line;
  }
}

template <class Word>
__global__ void take(const Array source, const Array out, Index row_lanes, const Index* indices,
                     Index count) {
  const Index row = thread_number() >> (__ffs(row_lanes) - 1);
  if (row < count) copy_row<Word>(source, indices[row], out, row, row_lanes);
}
