// A stable merge sort within each sequence, column by column. Each element works out where it goes
// by itself, so every length fills the device.
#include "operators.cuh"

constexpr int kFirstRun = FIRST_RUN;

struct alignas(16) Entry {
  Index key, position;
};

// An integer that sorts ascending as the value should: NaN last, and the two zeros tied.
__device__ Index sort_key(const char* address, Index dtype, bool descending) {
  const Index direction = descending ? -1 : 0;
  const Index top_bit = dtype == DTYPE_UINT64 ? ~highest<Index>() : 0;
  if (dtype < DTYPE_FLOAT16) return load<Index>(address, dtype) ^ top_bit ^ direction;
  // From the bits, because arithmetic would flush subnormals to zero.
  const bool is_64 = dtype == DTYPE_FLOAT64, is_32 = dtype == DTYPE_FLOAT32;
  const Index bits = load<Index>(address, is_64 ? DTYPE_INT64 : is_32 ? DTYPE_INT32 : DTYPE_INT16);
  const Index size = bits & (is_64 ? highest<Index>() : is_32 ? 0x7fffffff : 0x7fff);
  const Index short_infinity = dtype == DTYPE_FLOAT16 ? 0x7c00 : 0x7f80;
  const Index infinity = is_64 ? 0x7ffLL << 52 : is_32 ? 0xff << 23 : short_infinity;
  return size > infinity ? highest<Index>() : (bits < 0 ? -size : size) ^ direction;
}

struct Sort {
  Array values;
  const Index *offsets, *owners;
  Index elements;
};

// A thread's element, and the sequence that it is in.
struct Place {
  Index col, begin, length, position;

  __device__ explicit Place(const Sort& job) {
    const Index row = thread_number() / job.values.cols, owner = job.owners[row];
    col = thread_number() % job.values.cols;
    begin = job.offsets[owner];
    length = job.offsets[owner + 1] - begin;
    position = row - begin;
  }
  __device__ Index element(const Sort& job, Index at) const {
    return (begin + at) * job.values.cols + col;
  }
};

// Sorts runs of kFirstRun items, by counting those that go before each.
__global__ void sort_runs(const Sort job, Index descending, Entry* out) {
  if (thread_number() >= job.elements) return;
  const Place me(job);
  const auto key_at = [&](Index position) {
    return sort_key(job.values.at(me.begin + position, me.col), job.values.dtype, descending);
  };
  const Index first = me.position / kFirstRun * kFirstRun, key = key_at(me.position);
  Index rank = first;
  for (Index i = first; i < Min::apply(first + kFirstRun, me.length); ++i) {
    rank += i < me.position ? key_at(i) <= key : key_at(i) < key;
  }
  out[me.element(job, rank)] = {key, me.position};
}

// Merges pairs of sorted runs of `width` items, which is a power of two.
__global__ void merge_runs(const Sort job, Index width, const Entry* entries, Entry* out) {
  if (thread_number() >= job.elements) return;
  const Place me(job);
  const Entry mine = entries[thread_number()];
  const Index own = me.position & -width, other = own ^ width;
  Index low = other, high = Min::apply(other + width, me.length);
  while (low < high) {
    const Index middle = low + (high - low) / 2, key = entries[me.element(job, middle)].key;
    if (other < own ? key <= mine.key : key < mine.key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  out[me.element(job, Min::apply(own, other) + (me.position - own) + (low - other))] = mine;
}
