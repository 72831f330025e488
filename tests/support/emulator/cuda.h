// Enough of CUDA to run a kernel on the CPU: one block at a time, and one fiber for each thread.
//
// A warp runs as far ahead of the others as the barriers let it, in an order that changes from
// block to block, so that a missing barrier shows up as a wrong result.
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#else
#define __sanitizer_start_switch_fiber(...) (void)0
#define __sanitizer_finish_switch_fiber(...) (void)0
#endif

#define __global__
#define __device__
#define __launch_bounds__(...)

using std::copysign, std::exp, std::fabs, std::floor, std::fmax, std::fmod, std::frexp, std::ldexp,
    std::log, std::sqrt;

static struct {
  unsigned x;
} threadIdx, blockIdx;

namespace emulator {
namespace {

constexpr int kBlockSize = 256, kStackSize = 128 << 10;

enum class Waiting { no, for_warp, for_block, finished };

struct Fiber {
  void* context[5];
  const void* stack;
  std::size_t stack_size = kStackSize;
  Waiting waiting;
  unsigned long long offered[2];
  int exchanges;
};

Fiber fibers[kBlockSize], scheduler;
std::function<void()> kernel;
std::vector<std::pair<void**, void*>> shared_objects;
const char* failure;

// ASan takes a jump to abandon the frames on the stack, and spends most of a run in clearing their
// marks. A fiber comes back to its frames, so ASan is kept out of the switch.
__attribute__((noipa, no_sanitize_address)) void resume(Fiber& fiber) {
  __builtin_longjmp(fiber.context, 1);
}

__attribute__((noipa, no_sanitize_address)) void switch_fibers(Fiber& from, Fiber& to) {
  if (!__builtin_setjmp(from.context)) {
    __sanitizer_start_switch_fiber(nullptr, to.stack, to.stack_size);
    resume(to);
  }
  __sanitizer_finish_switch_fiber(nullptr, &to == &scheduler ? &scheduler.stack : nullptr,
                                  &to == &scheduler ? &scheduler.stack_size : nullptr);
}

void wait(Waiting reason) {
  Fiber& me = fibers[threadIdx.x];
  me.waiting = reason;
  switch_fibers(me, scheduler);
}

void fiber_main() {
  __sanitizer_finish_switch_fiber(nullptr, &scheduler.stack, &scheduler.stack_size);
  for (;;) {
    wait(Waiting::finished);
    kernel();
  }
}

__attribute__((noipa)) void start_fiber(Fiber& fiber) {
  static ucontext_t context;
  getcontext(&context);
  fiber.stack = context.uc_stack.ss_sp = std::malloc(kStackSize);
  context.uc_stack.ss_size = kStackSize;
  makecontext(&context, fiber_main, 0);
  if (!__builtin_setjmp(scheduler.context)) {
    __sanitizer_start_switch_fiber(nullptr, fiber.stack, kStackSize);
    setcontext(&context);
  }
  __sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
}

// Gives this thread's value to its warp, and returns where in `offered` all their values are.
__attribute__((noinline)) int exchange(unsigned mask, unsigned long long value) {
  if (mask != 0xffffffff) failure = "only whole warps are modelled";
  Fiber& me = fibers[threadIdx.x];
  // A quick lane can offer its next value before a slow one has read this, so there are two places.
  const int place = me.exchanges++ % 2;
  me.offered[place] = value;
  wait(Waiting::for_warp);
  return place;
}

// Runs a warp until it reaches a barrier or finishes, and says which.
Waiting run_warp(int warp, const std::vector<int>& lanes) {
  for (;;) {
    for (int lane : lanes) {
      threadIdx.x = warp * 32 + lane;
      switch_fibers(scheduler, fibers[threadIdx.x]);
    }
    const Fiber* const first = fibers + warp * 32;
    const auto agrees = [&](const Fiber& fiber) { return fiber.waiting == first->waiting; };
    if (!std::all_of(first, first + 32, agrees))
      failure = "some lanes skipped a shuffle or barrier";
    if (failure || first->waiting != Waiting::for_warp) return first->waiting;
  }
}

std::vector<int> some_order(int size, unsigned turn) {
  std::vector<int> order(size);
  std::iota(order.begin(), order.end(), 0);
  if (turn % 3 == 1) std::reverse(order.begin(), order.end());
  if (turn % 3 == 2) std::shuffle(order.begin(), order.end(), std::minstd_rand(turn));
  return order;
}

void run_block(unsigned turn) {
  const std::vector<int> warps = some_order(kBlockSize / 32, turn), lanes = some_order(32, turn);
  for (Fiber& fiber : fibers) fiber.exchanges = 0;
  for (std::size_t finished = 0; finished == 0 && !failure;) {
    for (int warp : warps) finished += run_warp(warp, lanes) == Waiting::finished;
    if (finished && finished < warps.size()) failure = "some warps skipped a barrier";
  }
  for (auto [slot, memory] : shared_objects) *slot = nullptr, std::free(memory);
  shared_objects.clear();
}

const char* run_grid(unsigned blocks, unsigned turn) {
  // After a failure the fibers are in the middle of a kernel, so they start afresh.
  if (!fibers[0].stack || std::exchange(failure, nullptr)) {
    for (threadIdx.x = 0; threadIdx.x < kBlockSize; ++threadIdx.x) start_fiber(fibers[threadIdx.x]);
  }
  for (int block : some_order(blocks, turn)) {
    blockIdx.x = block;
    if (!failure) run_block(turn + block);
  }
  return failure;
}

template <class T>
T argument(void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <class... Args, std::size_t... I>
void prepare(void (*function)(Args...), void** arguments, std::index_sequence<I...>) {
  kernel = [=] { function(argument<Args>(arguments[I])...); };
}

// Returns what went wrong, or null. The driver would check nothing about the arguments.
template <class... Args>
const char* launch(void (*function)(Args...), unsigned blocks, unsigned turn, void** arguments,
                   const std::size_t* sizes, std::size_t count) {
  const std::size_t expected[] = {sizeof(Args)...};
  if (!std::equal(expected, expected + sizeof...(Args), sizes, sizes + count)) {
    return "the arguments do not match the kernel's signature";
  }
  prepare(function, arguments, std::index_sequence_for<Args...>());
  return run_grid(blocks, turn);
}

}  // namespace
}  // namespace emulator

// On the heap, so that AddressSanitizer guards it, and full of NaNs rather than helpful zeros.
template <class T>
static T& shared_memory() {
  static void* slot;
  if (!slot) {
    slot = std::memset(std::malloc(sizeof(T)), 0xff, sizeof(T));
    emulator::shared_objects.emplace_back(&slot, slot);
  }
  return *static_cast<T*>(slot);
}

static inline void __syncthreads() { emulator::wait(emulator::Waiting::for_block); }

template <class T>
static T __shfl_xor_sync(unsigned mask, T value, int distance) {
  unsigned long long bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  const int place = emulator::exchange(mask, bits);
  return emulator::argument<T>(&emulator::fibers[threadIdx.x ^ distance].offered[place]);
}

static inline unsigned __ballot_sync(unsigned mask, bool vote) {
  const int place = emulator::exchange(mask, vote);
  unsigned votes = 0;
  for (int lane = 0; lane < 32; ++lane) {
    votes |= emulator::fibers[threadIdx.x / 32 * 32 + lane].offered[place] << lane;
  }
  return votes;
}

static inline int __ffs(int bits) { return __builtin_ffs(bits); }
static inline float __uint_as_float(unsigned bits) { return emulator::argument<float>(&bits); }
static inline unsigned __float_as_uint(float value) { return emulator::argument<unsigned>(&value); }
static inline float half_to_float(unsigned short bits) {
  return emulator::argument<_Float16>(&bits);
}
static inline unsigned short float_to_half(float value) {
  _Float16 half = value;
  return emulator::argument<unsigned short>(&half);
}
