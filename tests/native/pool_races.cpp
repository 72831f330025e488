// Drives the pool through every kernel that shares its work, from several threads at once.
// `.ci/sanitize` runs it under ThreadSanitizer, which Python itself is not built for.
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <stdexcept>
#include <thread>
#include <vector>

#include "pool.h"

namespace ragged {
extern const Kernels baseline_kernels;
}

using namespace ragged;

namespace {

Array view(std::vector<float>& values) {
  return {reinterpret_cast<char*>(values.data()), Index(values.size()), 1, 4, 4, 4, Dtype::float32};
}

std::vector<float> results(const std::vector<Index>& offsets) {
  const Kernels& kernels = baseline_kernels;
  const Segments all{offsets.data(), Index(offsets.size()) - 1};
  std::vector<float> items(offsets.back()), copy(items), ranks(items), rows(all.count);
  for (std::size_t i = 0; i < items.size(); ++i) items[i] = float(i % 13);
  kernels.softmax(view(items), all, false, view(items));
  kernels.scan(view(items), all, {Reduction::sum, true, false, 1}, view(copy));
  const Array sorted = view(items);
  kernels.sort(view(copy), all, true, all, &sorted, nullptr, nullptr, std::atomic<bool>(false));
  std::vector<Index> places(items.size());
  const Array found{
      reinterpret_cast<char*>(places.data()), Index(places.size()), 1, 8, 8, 8, Dtype::int64};
  kernels.search(view(ranks), all, sorted, all, false, found);
  kernels.copy_ranges(view(items), all.offsets, 1, all, all.offsets, view(copy));
  kernels.count_ranges(all.offsets, 1, all, places.data());
  kernels.shift(view(copy), all, 2, view(rows), view(ranks));
  kernels.reduce(Reduction::var, view(copy), nullptr, all, 0, view(rows));
  kernels.repeat(view(rows), all, 0, view(items));
  const std::vector<std::uint8_t> mask(items.size(), 1);
  kernels.compress(view(items), mask.data(), view(copy));
  return copy;
}

std::vector<float> attended() {
  const std::vector<Index> offsets{0, 30, 730, 731, 900};
  const Segments all{offsets.data(), 4};
  std::vector<float> items(900), result(items), for_q(items), for_k(items), for_v(items);
  for (std::size_t i = 0; i < items.size(); ++i) items[i] = float(i % 3);
  const Array x = view(items);
  const Attention call{x, x, x, all, all, 1, 1, 900, 900, 1, 0, nullptr};
  baseline_kernels.attention(call, view(result));
  baseline_kernels.attention_gradients(call, view(result), {view(for_q), view(for_k), view(for_v)});
  return for_k;
}

bool passes_on_an_exception() {
  try {
    run_tasks(16, [](Index i) {
      if (i % 5 == 4) throw std::out_of_range("a task failed");
    });
  } catch (const std::out_of_range&) {
    return true;
  }
  return false;
}

}  // namespace

int main() {
  std::vector<Index> offsets{0};
  for (Index s = 0; s < 8000; ++s)
    offsets.push_back(offsets.back() + (s == 99 ? 150000 : 1 + s % 40));
  const std::vector<float> expected = results(offsets), gradients = attended();

  std::atomic<int> failures{0};
  const auto call = [&](int rounds) {
    for (int round = 0; round < rounds; ++round) {
      set_thread_count(2 + round % 4);
      failures += results(offsets) != expected || !passes_on_an_exception();
      failures += round == 0 && attended() != gradients;
    }
  };
  call(4);
  std::vector<std::thread> callers;
  for (int i = 0; i < 3; ++i) callers.emplace_back(call, 6);
  for (std::thread& caller : callers) caller.join();
  std::printf("pool: %d failures\n", failures.load());
  return failures != 0;
}
