// The parts of attention that lie between its products. A part of kernels.cpp.

HWY_BEFORE_NAMESPACE();
namespace triax::runtime::cpu::HWY_NAMESPACE {
namespace {

// Sets to -infinity the scores of keys that their query does not see.
void apply_mask(const ScoreTile tile) {
  for (int64_t col = 0; col < tile.scores.cols; col += lanes) {
    const auto first = hn::LoadU(integers, tile.first_key + col);
    const auto last = hn::LoadU(integers, tile.last_key + col);
    for (int32_t row = 0; row < tile.scores.rows; ++row) {
      const auto key = hn::Set(integers, tile.key + row);
      const auto hidden = hn::RebindMask(floats, hn::Or(hn::Lt(key, first), hn::Gt(key, last)));
      float* scores = tile.scores.row<float>(row);
      const Whole at{col};
      at.store(hn::IfThenElse(hidden, splat(-infinity), at.load(scores)), scores);
    }
  }
}

void scale_columns(const Tensor& tile, const float* factors) {
  const Tensor local = tile;  // which the stores cannot change
  for (int64_t row = 0; row < local.rows; ++row) {
    float* values = local.row<float>(row);
    for (Whole at{0}; at.index < local.cols; at.index += lanes) {
      at.store(hn::Mul(at.load(values), at.load(factors)), values);
    }
  }
}

void softmax_tile(const ScoreTile tile, const RunningSoftmax running) {
  if (tile.masked) apply_mask(tile);
  const Vector to_exponent = splat(tile.scale * log2_e);
  for (Whole at{0}; at.index < tile.scores.cols; at.index += lanes) {
    const Vector before = at.load(running.largest);
    Vector largest = before;
    for (int64_t row = 0; row < tile.scores.rows; row += 2) {
      largest = hn::Max(largest, hn::Max(at.load(tile.scores.row<float>(row)),
                                         at.load(tile.scores.row<float>(row + 1))));
    }
    Vector total = splat(0);
    for (int64_t row = 0; row < tile.scores.rows; ++row) {
      const Vector score = at.load(tile.scores.row<float>(row));
      const Vector weight = power_of_two(hn::Mul(hn::Sub(score, largest), to_exponent));
      total = hn::Add(total, weight);
      at.store(weight, tile.scores.row<float>(row));
    }
    const Vector factor = power_of_two(hn::Mul(hn::Sub(before, largest), to_exponent));
    at.store(factor, running.factor);
    at.store(largest, running.largest);
    at.store(hn::MulAdd(at.load(running.sum), factor, total), running.sum);
  }
  scale_columns(running.out, running.factor);
}

void softmax_tile_backward(const ScoreTile tile, const SoftmaxGradient gradient) {
  if (tile.masked) apply_mask(tile);
  const Vector scale = splat(tile.scale);
  for (int64_t row = 0; row < tile.scores.rows; ++row) {
    float* scores = tile.scores.row<float>(row);
    float* d_weights = gradient.d_weights.row<float>(row);
    for (Whole at{0}; at.index < tile.scores.cols; at.index += lanes) {
      const Vector score = at.load(scores);
      const Vector log_weight = hn::MulSub(score, scale, at.load(gradient.log_sum));
      const Vector weight = power_of_two(hn::Mul(log_weight, splat(log2_e)));
      Vector excess = hn::Mul(hn::Sub(at.load(d_weights), at.load(gradient.mean)), scale);
      if (tile.cap > 0) excess = hn::Mul(excess, soft_cap_slope(score, tile.cap));
      at.store(weight, scores);
      at.store(hn::Mul(weight, excess), d_weights);
    }
  }
}

void dot_rows(const Tensor& a, const Tensor& b, float* out) {
  with_type_of(a, [&]<typename T>(T) HWY_ATTR {
    for (int64_t row = 0; row < a.rows; ++row) {
      out[row] = sum_over({0, a.cols}, [&](auto at) TRIAX_VECTOR_LAMBDA {
        return hn::Mul(at.load(a.row<T>(row)), at.load(b.row<T>(row)));
      });
    }
  });
}

// out[row] = the fp32 `query` · that row of k
template <typename T>
void score_keys(const float* query, const Tensor k, float* out) {
  for (int64_t row = 0; row < k.rows; ++row) {
    const T* key = k.row<T>(row);
    Vector total = splat(0);
    for_vectors({0, k.cols}, [&](auto at) TRIAX_VECTOR_LAMBDA {
      __builtin_prefetch(key + 8 * k.stride + at.index);
      total = hn::MulAdd(at.load(query), at.load(key), total);
    });
    out[row] = sum_of_lanes(total);
  }
}

float attend_one(const Attention& op, float* scratch) {
  const Tensor& k = op.k;
  const Tensor& v = op.v;
  const Range keys{0, k.rows};
  const Range cols{0, v.cols};
  float* const weights = scratch;
  float* const mixed = scratch + keys.size();
  const auto scale = static_cast<float>(op.scale());
  copy(op.q, Tensor::dense(mixed, DType::fp32, 1, cols.size()));
  with_type_of(k, [&]<typename T>(T) { score_keys<T>(mixed, k, weights); });
  if (op.cap > 0)
    soft_cap({Tensor::dense(weights, DType::fp32, 1, keys.size()), op.cap / scale}, {{0, 1}, keys});
  const float largest = largest_of(weights, keys);
  const float total = sum_over(keys, [&](auto at) TRIAX_VECTOR_LAMBDA {
    const Vector below = hn::Sub(at.load(weights), splat(largest));
    const Vector weight = power_of_two(hn::Mul(below, splat(scale * log2_e)));
    at.store(weight, weights);
    return weight;
  });
  std::fill_n(mixed, cols.size(), 0.0F);
  with_type_of(v, [&]<typename T>(T) HWY_ATTR {
    for (int64_t key = 0; key < keys.end; ++key) {
      const Vector weight = splat(weights[key] / total);
      const T* values = v.row<T>(key);
      const T* ahead = values + 8 * v.stride;
      for_vectors(cols, [&](auto at) TRIAX_VECTOR_LAMBDA {
        __builtin_prefetch(ahead + at.index);
        at.store(hn::MulAdd(weight, at.load(values), at.load(mixed)), mixed);
      });
    }
  });
  copy(Tensor::dense(mixed, DType::fp32, 1, cols.size()), op.out);
  return largest * scale + std::log(total);
}

}  // namespace
}  // namespace triax::runtime::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
