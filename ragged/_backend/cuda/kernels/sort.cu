// A stable merge sort within each sequence, column by column.
//
// A block sorts a pack or a piece in shared memory. The pieces of a longer sequence are then merged
// in pairs, in global memory.
#include "team.cuh"

constexpr int kPiece = BLOCK_ITEMS;

struct alignas(16) Entry {
  Unsigned key;
  Index position;
};

struct Sort {
  Array values, items, positions;  // the last two are the results, and either may be absent
  Index descending;
  const Index* offsets;  // only for packs
  const Piece* pieces;
  const Piece* wholes;  // only for the pieces of longer sequences, whose `slot` is a row of this
  Entry* entries;       // kPiece for each of those pieces in turn, and all that for each column
  Index count;
};

// An integer that sorts ascending as the item should: NaN last, and the two zeros tied. It comes
// from the bits, because arithmetic would flush subnormals to zero.
template <class Word>
__device__ Word sort_key(const Sort& job, Index row, Index col) {
  constexpr Word kTop = Word(1) << (8 * sizeof(Word) - 1);
  const Word bits = *reinterpret_cast<const Word*>(job.values.at(row, col));
  const Word direction = job.descending ? ~Word(0) : 0;
  const int dtype = job.values.dtype;
  if (sizeof(Word) == 1 && dtype == DTYPE_BOOL) return Word(bits != 0) ^ direction;
  if (dtype < DTYPE_FLOAT16) return bits ^ (dtype < DTYPE_UINT8 ? kTop : 0) ^ direction;
  const int exponent_bits = sizeof(Word) == 8 ? 11 : dtype == DTYPE_FLOAT16 ? 5 : 8;
  const Word size = bits & ~kTop, infinity = kTop - (kTop >> exponent_bits);
  return size > infinity ? ~Word(0) : Word(bits & kTop ? kTop - size : kTop + size) ^ direction;
}

// Puts the item at `position` of the sequence that starts at row `start` in that `row`.
template <class Word>
__device__ void put_result(const Sort& job, Index row, Index col, Index start, Index position) {
  if (job.positions.data) *reinterpret_cast<Index*>(job.positions.at(row, col)) = position;
  if (job.items.data) {
    *reinterpret_cast<Word*>(job.items.at(row, col)) =
        *reinterpret_cast<const Word*>(job.values.at(start + position, col));
  }
}

// What a block sorts: where an item's sequence starts, then 32 bits of its key, then its place. No
// two are equal, so one sort of them all is a stable sort of each sequence.
constexpr int kPlaceBits = 12, kStartShift = 32 + kPlaceBits;
static_assert(kPiece == 1 << kPlaceBits);

struct Tags {
  // A gap after every kChain keeps threads that are kChain apart on different banks.
  Unsigned padded[kPiece + kThreads];

  __device__ Unsigned& operator[](unsigned place) { return padded[place + place / kChain]; }
};

// A bitonic network, since every index into registers has to be known when compiling.
__device__ inline void sort_held(Unsigned (&held)[kChain]) {
  static_assert(kChain == 1 << 4);
#pragma unroll
  for (int stage = 0; stage < 4; ++stage) {
#pragma unroll
    for (int step = 3; step >= 0; --step) {
#pragma unroll
      for (int k = 0; k < kChain; ++k) {
        const int other = k ^ (step == stage ? (2 << step) - 1 : 1 << step);
        if (step > stage || other < k) continue;
        const Unsigned a = held[k], b = held[other];
        held[k] = a < b ? a : b, held[other] = a < b ? b : a;
      }
    }
  }
}

// Takes places `mine` onwards of the merge of the runs of `width` on either side of `middle`.
__device__ inline void merge_held(Tags& tags, int middle, int width, int mine,
                                  Unsigned (&held)[kChain]) {
  const int begin = middle - width, end = middle + width;
  int left = Max::apply(begin, mine - width), high = Min::apply(mine, middle);
  while (left < high) {
    const int probe = (left + high) / 2;
    if (tags[probe] < tags[middle + mine - probe - 1]) {
      left = probe + 1;
    } else {
      high = probe;
    }
  }
  int right = middle + mine - left;
  Unsigned a = left < middle ? tags[left] : ~0ULL, b = right < end ? tags[right] : ~0ULL;
#pragma unroll
  for (int k = 0; k < kChain; ++k) {
    const bool is_left = a < b;
    held[k] = is_left ? a : b;
    const int next = is_left ? ++left : ++right;
    const Unsigned tag = next < (is_left ? middle : end) ? tags[next] : ~0ULL;
    a = is_left ? tag : a, b = is_left ? b : tag;
  }
}

// Sorts the first `size` tags. The others must be as large as can be.
__device__ inline void sort_tags(Tags& tags, int size) {
  const int mine = threadIdx.x * kChain;
  Unsigned held[kChain];
  bool has_moved = mine < size;
  if (has_moved) {
#pragma unroll
    for (int k = 0; k < kChain; ++k) held[k] = tags[mine + k];
    sort_held(held);
  }
  for (int width = kChain;; width *= 2) {
#pragma unroll
    for (int k = 0; k < kChain; ++k) {
      if (has_moved) tags[mine + k] = held[k];
    }
    __syncthreads();
    if (width >= size) return;
    // A merge moves only the sequence that lies across its middle.
    const int middle = (mine & -width) | width;
    const Unsigned across = tags[middle] >> kStartShift;
    has_moved = mine < size && across < middle && tags[mine] >> kStartShift <= across &&
                across <= tags[mine + kChain - 1] >> kStartShift;
    if (has_moved) merge_held(tags, middle, width, mine, held);
    __syncthreads();
  }
}

// Leaves in each tag only where its sequence starts, or all ones past the last item.
__device__ inline void mark_sequences(Tags& tags, const Index* offsets, const Piece& piece) {
  const int size = piece.end - piece.begin, mine = threadIdx.x * kChain;
  for (int k = 0; k < kChain; ++k) tags[mine + k] = mine + k < size ? 0 : ~0ULL;
  __syncthreads();
  if (!offsets) return;
#pragma unroll 4
  for (int s = threadIdx.x; s < piece.slot; s += kThreads) {
    const Index start = offsets[piece.sequence + s] - piece.begin;
    if (start < size) tags[start] = Unsigned(start) << kStartShift;
  }
  __syncthreads();
  int starts[kChain], latest = 0;
#pragma unroll
  for (int k = 0; k < kChain; ++k) {
    starts[k] = latest = Max::apply(latest, int(tags[mine + k] >> kStartShift));
  }
  const int before = scan_lanes<Max, kThreads>(latest).before;
#pragma unroll
  for (int k = 0; k < kChain; ++k) {
    if (mine + k < size) tags[mine + k] = Unsigned(Max::apply(before, starts[k])) << kStartShift;
  }
  __syncthreads();
}

template <class Word>
struct Origins {
  short rows[kPiece];
};

// Keys of 64 bits take two sorts, the first by their low halves.
template <class Word>
__global__ void __launch_bounds__(kThreads, 4) sort_pieces(const Sort job) {
  constexpr bool kIsLong = sizeof(Word) == 8;
  const Index number = blockIdx.x / unsigned(job.values.cols);
  const Index col = blockIdx.x - number * job.values.cols;
  const Piece piece = job.pieces[number];
  const int size = piece.end - piece.begin;
  Tags& tags = shared_memory<Tags>();

  const auto key = [&](int i) { return sort_key<Word>(job, piece.begin + i, col); };
  const auto low_half = [&](int i) { return unsigned(key(i)); };
  const Team<unsigned, kThreads, kChain, decltype(low_half)> block(low_half, size);
  mark_sequences(tags, job.offsets, piece);
  block.each([&](Unsigned bits, int i) { tags[i] |= (bits << kPlaceBits) | i; });
  __syncthreads();
  sort_tags(tags, size);

  short* origins = nullptr;
  if constexpr (kIsLong) {
    origins = shared_memory<Origins<Word>>().rows;
    for (int i = threadIdx.x; i < size; i += kThreads) {
      origins[i] = tags[i] % kPiece;
      const Unsigned start = tags[i] >> kStartShift, high_half = key(origins[i]) >> 32;
      tags[i] = (start << kStartShift) | (high_half << kPlaceBits) | i;
    }
    __syncthreads();
    sort_tags(tags, size);
  }

#pragma unroll 4
  for (int i = threadIdx.x; i < size; i += kThreads) {
    const int start = tags[i] >> kStartShift, place = tags[i] % kPiece;
    const int origin = kIsLong ? origins[place] : place;
    if (job.wholes) {
      const Index position = piece.begin + origin - job.wholes[piece.slot].begin;
      job.entries[(col * job.count + number) * kPiece + i] = Entry{key(origin), position};
    } else {
      put_result<Word>(job, piece.begin + i, col, piece.begin + start, origin - start);
    }
  }
}

// Merges pairs of sorted runs of `width` entries, a power of two. Each entry finds its own place.
// With no `merged`, this is the last merge, and gives the results.
template <class Word>
__global__ void merge_runs(const Sort job, Index width, Entry* merged) {
  const Index slot = thread_number(), col = slot / kPiece / job.count;
  const Piece piece = job.pieces[slot / kPiece - col * job.count], whole = job.wholes[piece.slot];
  const Index place = piece.begin + slot % kPiece - whole.begin, length = whole.end - whole.begin;
  if (place >= length) return;
  const Entry* const entries = job.entries + (slot - place);
  const Entry mine = entries[place];
  const Index own = place & -width, other = own ^ width;
  Index low = other, high = Min::apply(other + width, length);
  while (low < high) {
    const Index middle = low + (high - low) / 2;
    if (other < own ? entries[middle].key <= mine.key : entries[middle].key < mine.key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const Index rank = Min::apply(own, other) + (place - own) + (low - other);
  if (merged) {
    merged[slot - place + rank] = mine;
  } else {
    put_result<Word>(job, whole.begin + rank, col, whole.begin, mine.position);
  }
}
