// Attention within sequences, and its gradients. attention_block.h defines blocks and chunks.
//
// A thread holds the scores of one block at a time. The backward pass works them out again.
#pragma once

#include "kernels/attention_block.h"
#include "kernels/run.h"

namespace ragged {
namespace {

// The blocks [first_block, end_block) of a sequence, for all the heads that one key head serves.
struct Share {
  Index sequence, key_head, first_block, end_block;
};

// One thread's buffers, and the two passes that use them.
template <class T>
class Attender {
 public:
  explicit Attender(const Attention& call)
      : call_(call),
        width_(call.k.cols / call.key_heads),
        value_width_(call.v.cols / call.key_heads) {}

  void forward(const Share& share, const Array& out) {
    for_each_block(share, [&](const QueryBlock<T>& block) {
      const PerQuery<T> peaks = score(block);
      PerQuery<T> sums(0);
      const Rows<T> result = buffers_.result.zeros(block.size(), value_width_);
      block.for_each_chunk([&](Chunk chunk) {
        const Rows<T> weights = block.part_of(scores_, chunk);
        block.exponentiate(chunk, weights, peaks, sums);
        block.drop(chunk, weights);
        multiply<T>({transposed(weights), values_.from(chunk.first), block.size(), chunk.size,
                     value_width_},
                    Store::add, result);
      });
      const PerQuery<T> factors = block.reciprocals(sums);
      for (Index i = 0; i < block.size(); ++i) {
        for (T* place = result[i]; place < result[i + 1]; place += kLanes<T>) {
          write<Vec<T>>(place, load(place) * factors.at[i]);
        }
      }
      store_matrix(result, out, block.within(out));
    });
  }

  // The share must be a whole sequence, since all its queries add to the gradients of its keys.
  void backward(const Share& share, const Array& upstream, const AttentionGradients& out) {
    const Index key_count = length_of(call_.keys, share.sequence);
    const Rows<T> for_keys = buffers_.for_keys.zeros(key_count, width_);
    const Rows<T> for_values = buffers_.for_values.zeros(key_count, value_width_);
    for_each_block(share, [&](const QueryBlock<T>& block) {
      const Rows<T> for_queries = backward_block(block, upstream, for_keys, for_values);
      store_matrix(for_queries, out.q, block.within(out.q));
    });
    store_matrix(for_keys, out.k, keys_within(out.k, share));
    store_matrix(for_values, out.v, keys_within(out.v, share));
  }

 private:
  Block keys_within(const Array& array, const Share& share) const {
    const Index width = array.cols / call_.key_heads;
    return {call_.keys.offsets[share.sequence], length_of(call_.keys, share.sequence),
            share.key_head * width, width};
  }

  template <class F>
  void for_each_block(const Share& share, F visit) {
    keys_ = buffers_.keys.copy_of(call_.k, keys_within(call_.k, share));
    values_ = buffers_.values.copy_of(call_.v, keys_within(call_.v, share));
    const Index served = call_.heads / call_.key_heads;
    for (Index head = share.key_head * served; head < (share.key_head + 1) * served; ++head) {
      for (Index block = share.first_block; block < share.end_block; ++block) {
        visit(QueryBlock<T>(call_, share.sequence, head, block * kBlockQueries));
      }
    }
  }

  // A column for each query of the block. It is good until the next call.
  Rows<T> as_columns(const QueryBlock<T>& block, Rows<T> rows, T factor) {
    const Rows<T> columns = buffers_.columns.padded(rows.step, block.size());
    transpose(rows, block.size(), rows.step, factor, columns);
    return columns;
  }

  // Sets `queries_` and `scores_`, and returns each query's highest score.
  PerQuery<T> score(const QueryBlock<T>& block) {
    queries_ = buffers_.queries.copy_of(call_.q, block.within(call_.q));
    scores_ = buffers_.scores.padded(block.key_count(), block.size());
    return block.score(keys_, as_columns(block, queries_, T(call_.scale)), scores_);
  }

  // Adds to the gradients of the keys and values, and returns that of the block's queries.
  Rows<T> backward_block(const QueryBlock<T>& block, const Array& all_upstream, Rows<T> for_keys,
                         Rows<T> for_values) {
    const Index size = block.size();
    const PerQuery<T> peaks = score(block);
    const Rows<T> upstream = buffers_.upstream.copy_of(all_upstream, block.within(all_upstream));
    const Rows<T> upstream_columns = as_columns(block, upstream, 1);
    // A slope is the gradient of a weight, and later that of its score.
    const Rows<T> all_slopes = buffers_.slopes.padded(block.key_count(), size);

    PerQuery<T> sums(0), weighted_slopes(0);
    block.for_each_chunk([&](Chunk chunk) {
      const Rows<T> weights = block.part_of(scores_, chunk);
      const Rows<T> slopes = block.part_of(all_slopes, chunk);
      block.exponentiate(chunk, weights, peaks, sums);
      multiply<T>(
          {as_is(values_.from(chunk.first)), upstream_columns, chunk.size, value_width_, size},
          Store::replace, slopes);
      block.drop(chunk, slopes);
      for (Index i = 0; i < size; i += kLanes<T>) {
        Vec<T> sum{};
        for (Index j = 0; j < chunk.size; ++j) sum += load(weights[j] + i) * load(slopes[j] + i);
        write<Vec<T>>(weighted_slopes.at + i, load(weighted_slopes.at + i) + sum);
      }
    });

    const PerQuery<T> factors = block.reciprocals(sums);
    const T scale = T(call_.scale);
    const Rows<T> for_queries = buffers_.result.zeros(size, width_);
    block.for_each_chunk([&](Chunk chunk) {
      const Rows<T> weights = block.part_of(scores_, chunk);
      const Rows<T> slopes = block.part_of(all_slopes, chunk);
      for (Index i = 0; i < size; i += kLanes<T>) {
        const Vec<T> factor = load(factors.at + i);
        const Vec<T> mean_slope = load(weighted_slopes.at + i) * factor;
        for (Index j = 0; j < chunk.size; ++j) {
          const Vec<T> weight = load(weights[j] + i) * factor;
          write(weights[j] + i, weight);
          write<Vec<T>>(slopes[j] + i, weight * (load(slopes[j] + i) - mean_slope) * scale);
        }
      }
      block.drop(chunk, weights);
      multiply<T>({as_is(weights), upstream, chunk.size, size, value_width_}, Store::add,
                  for_values.from(chunk.first));
      multiply<T>({as_is(slopes), queries_, chunk.size, size, width_}, Store::add,
                  for_keys.from(chunk.first));
      multiply<T>({transposed(slopes), keys_.from(chunk.first), size, chunk.size, width_},
                  Store::add, for_queries);
    });
    return for_queries;
  }

  const Attention& call_;
  const Index width_, value_width_;
  Rows<T> keys_{}, values_{};     // of the current share
  Rows<T> queries_{}, scores_{};  // of the current block
  struct {
    MatrixBuffer<T> keys, values, queries, columns, scores, result;
    MatrixBuffer<T> upstream, slopes, for_keys, for_values;
  } buffers_;
};

// The least that a thread may take of one sequence and key head.
enum class Grain { block, sequence };

// Calls work(attender, share) on shares that cover everything, in parallel. The grains are laid end
// to end, each as long as it is costly, and a task takes those that start in its part of that line.
template <class T>
void for_each_share(const Attention& call, Grain grain, Callback<Attender<T>&, const Share&> work) {
  constexpr Index kCostPerItem = 16;  // in scores that could have been worked out instead
  const auto blocks_in = [&](Index s) {
    return (length_of(call.queries, s) + kBlockQueries - 1) / kBlockQueries;
  };
  const auto grains_in = [&](Index s) { return grain == Grain::block ? blocks_in(s) : 1; };
  const auto grain_cost = [&](Index s) {
    const Index queries = length_of(call.queries, s), keys = length_of(call.keys, s);
    const Index seen = std::min(keys, call.left + call.right + kBlockQueries);
    return 1 +
           (queries * seen + kCostPerItem * (queries + keys)) / std::max<Index>(grains_in(s), 1);
  };
  std::vector<Index> starts(call.queries.count + 1);
  for (Index s = 0; s < call.queries.count; ++s) {
    starts[s + 1] = starts[s] + call.key_heads * grains_in(s) * grain_cost(s);
  }

  // The pool counts work in bytes copied. A score takes longer for wider and for shared heads.
  const Index bytes_per_score = 1 + (call.q.cols + call.v.cols) / call.key_heads / 4;
  run_parts(starts.back(), starts.back() * bytes_per_score, [&](Index begin, Index end) {
    Attender<T> attender(call);
    for (Index s = sequence_holding({starts.data(), call.queries.count}, begin); starts[s] < end;
         ++s) {
      const Index grains = grains_in(s), cost = grain_cost(s);
      const auto grains_before = [&](Index place) { return (place - starts[s] + cost - 1) / cost; };
      const Index first_grain = grains_before(begin), end_grain = grains_before(end);
      for (Index head = 0; head < call.key_heads; ++head) {
        const Index first = std::clamp<Index>(first_grain - head * grains, 0, grains);
        const Index last = std::clamp<Index>(end_grain - head * grains, 0, grains);
        if (first == last) continue;
        work(attender, {s, head, first, grain == Grain::block ? last : blocks_in(s)});
      }
    }
  });
}

void attention(const Attention& call, const Array& out) {
  with_float_type(out.dtype, [&](auto number) {
    using T = decltype(number);
    for_each_share<T>(call, Grain::block, [&](Attender<T>& attender, const Share& share) {
      attender.forward(share, out);
    });
  });
}

void attention_gradients(const Attention& call, const Array& upstream,
                         const AttentionGradients& out) {
  with_float_type(out.q.dtype, [&](auto number) {
    using T = decltype(number);
    for_each_share<T>(call, Grain::sequence, [&](Attender<T>& attender, const Share& share) {
      attender.backward(share, upstream, out);
    });
  });
}

}  // namespace
}  // namespace ragged
