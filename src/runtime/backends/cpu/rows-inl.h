// Kernels that take whole rows: the norm, the mixing of experts' outputs, the loss and the sum of
// squares. A part of kernels.cpp.

HWY_BEFORE_NAMESPACE();
namespace triax::runtime::cpu::HWY_NAMESPACE {
namespace {

// Long sums are taken in fp32 within a run, which also stays in the L1 cache, and in double across.
constexpr int64_t run_length = 128 * lanes;

// The sum of term(at) over the vectors of the columns.
template <typename Term>
HWY_INLINE float sum_over(Range cols, const Term& term) {
  Vector total = splat(0);
  for_vectors(cols, [&](auto at) TRIAX_VECTOR_LAMBDA {
    total = hn::Add(total, at.keep(term(at), splat(0)));
  });
  return sum_of_lanes(total);
}

// It may miss a NaN, which the exponentials that follow do not.
float largest_of(const float* values, Range cols) {
  const Vector lowest = splat(-infinity);
  Vector largest = lowest;
  for_vectors(cols, [&](auto at) TRIAX_VECTOR_LAMBDA {
    largest = hn::Max(largest, at.keep(at.load(values), lowest));
  });
  return hn::GetLane(hn::MaxOfLanes(floats, largest));
}

// exp(x - largest)
HWY_INLINE Vector relative_exp(Vector x, float largest) {
  return power_of_two(hn::Mul(hn::Sub(x, splat(largest)), splat(log2_e)));
}

void norm(const Norm& op, Range rows) {
  with_type_of(op.in, [&]<typename T>(T) HWY_ATTR {
    const Range cols{0, op.in.cols};
    const T* gain = op.gain.row<T>(0);
    const T* bias = op.bias.row<T>(0);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const T* in = op.in.row<T>(row);
      T* out = op.out.row<T>(row);
      const auto value = [&](auto at) TRIAX_VECTOR_LAMBDA { return at.load(in); };
      const float mean = bias != nullptr ? sum_over(cols, value) / cols.size() : 0;
      const float squares = sum_over(cols, [&](auto at) TRIAX_VECTOR_LAMBDA {
        const Vector centered = hn::Sub(at.load(in), splat(mean));
        return hn::Mul(centered, centered);
      });
      const float scale = 1 / std::sqrt(squares / cols.size() + op.epsilon);
      op.statistics.row<float>(row)[0] = mean;
      op.statistics.row<float>(row)[1] = scale;
      for_vectors(cols, [&](auto at) TRIAX_VECTOR_LAMBDA {
        const Vector x = hn::Mul(hn::Sub(at.load(in), splat(mean)), splat(scale));
        at.store(hn::MulAdd(x, at.load(gain), bias != nullptr ? at.load(bias) : splat(0)), out);
      });
    }
  });
}

void norm_backward(const NormBackward& op, Range rows, const Tensor& sums) {
  with_type_of(op.in, [&]<typename T>(T) HWY_ATTR {
    const Range cols{0, op.in.cols};
    const T* gain = op.gain.row<T>(0);
    float* d_gain = sums.row<float>(0);
    float* d_bias = sums.row<float>(1);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const T* in = op.in.row<T>(row);
      const T* d_out = op.d_out.row<T>(row);
      const T* d_residual = op.d_residual ? op.d_residual.row<T>(row) : nullptr;
      T* d_in = op.d_in.row<T>(row);
      const Vector mean = splat(op.statistics.row<float>(row)[0]);
      const Vector scale = splat(op.statistics.row<float>(row)[1]);

      Vector d_x_sum = splat(0);
      Vector along_x_sum = splat(0);
      for_vectors(cols, [&](auto at) TRIAX_VECTOR_LAMBDA {
        const Vector x = hn::Mul(hn::Sub(at.load(in), mean), scale);
        const Vector d_y = at.load(d_out);
        const Vector d_x = hn::Mul(d_y, at.load(gain));
        d_x_sum = hn::Add(d_x_sum, d_x);
        along_x_sum = hn::MulAdd(d_x, x, along_x_sum);
        at.store(hn::MulAdd(d_y, x, at.load(d_gain)), d_gain);
        at.store(hn::Add(d_y, at.load(d_bias)), d_bias);
      });

      const Vector d_x_mean = splat(op.d_bias ? sum_of_lanes(d_x_sum) / cols.size() : 0);
      const Vector along_x = splat(sum_of_lanes(along_x_sum) / cols.size());
      for_vectors(cols, [&](auto at) TRIAX_VECTOR_LAMBDA {
        const Vector x = hn::Mul(hn::Sub(at.load(in), mean), scale);
        const Vector d_x = hn::Sub(hn::Mul(at.load(d_out), at.load(gain)), d_x_mean);
        const Vector result = hn::Mul(hn::NegMulAdd(x, along_x, d_x), scale);
        at.store(d_residual != nullptr ? hn::Add(result, at.load(d_residual)) : result, d_in);
      });
    }
  });
}

void mix_rows(const MixRows& op, Range rows) {
  with_type_of(op.out, [&]<typename T>(T) HWY_ATTR {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int32_t* picks = op.picks.row<int32_t>(row);
      const float* weights = op.weights ? op.weights.row<float>(row) : nullptr;
      T* out = op.out.row<T>(row);
      for_vectors({0, op.out.cols}, [&](auto at) TRIAX_VECTOR_LAMBDA {
        Vector total = splat(0);
        for (int64_t j = 0; j < op.picks.cols; ++j) {
          total = hn::MulAdd(at.load(op.in.row<T>(picks[j])),
                             splat(weights != nullptr ? weights[j] : 1), total);
        }
        at.store(total, out);
      });
    }
  });
}

void mix_rows_backward(const MixRowsBackward& op, Range rows) {
  with_type_of(op.in, [&]<typename T>(T) HWY_ATTR {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const T* d_out = op.d_out.row<T>(row);
      for (int64_t j = 0; j < op.picks.cols; ++j) {
        const T* in = op.in.row<T>(op.picks.row<int32_t>(row)[j]);
        T* d_in = op.d_in.row<T>(op.picks.row<int32_t>(row)[j]);
        const Vector weight = splat(op.weights.row<float>(row)[j]);
        op.d_weights.row<float>(row)[j] =
            sum_over({0, op.in.cols}, [&](auto at) TRIAX_VECTOR_LAMBDA {
              const Vector term = hn::Mul(at.load(in), at.load(d_out));
              at.store(hn::Mul(at.load(d_out), weight), d_in);
              return term;
            });
      }
    }
  });
}

// One pass over memory: each run is fetched while the one before it is summed.
void loss_statistics(const LossStatistics& op, Range rows) {
  const Range ids{0, op.logits.cols};
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float* logits = op.logits.row<float>(row);
    float largest = -infinity;
    double total = 0;
    for (int64_t first = 0; first < ids.end; first += run_length) {
      const Range run = intersect(ids, {first, first + run_length});
      const float run_largest = largest_of(logits, run);
      if (run_largest > largest) {
        total *= std::exp(static_cast<double>(largest) - run_largest);
        largest = run_largest;
      }
      const float shift = std::max(largest, std::numeric_limits<float>::lowest());
      total += sum_over(run, [&](auto at) TRIAX_VECTOR_LAMBDA {
        __builtin_prefetch(logits + at.index + run_length);
        return relative_exp(at.load(logits), shift);
      });
    }
    const int64_t target = op.targets.row<int32_t>(0)[row] - op.first_id;
    float* statistics = op.statistics.row<float>(row);
    statistics[0] = largest;
    statistics[1] = static_cast<float>(total);
    statistics[2] = ids.contains(target) ? logits[target] : 0;
  }
}

// A row's statistics over the whole vocabulary.
struct JoinedStatistics {
  float largest = -infinity;
  double total = 0;
  double target_logit = 0;
};

JoinedStatistics join_shards(const Loss& op, int64_t row) {
  JoinedStatistics joined;
  for (int64_t at = row; at < op.statistics.rows; at += op.logits.rows) {
    joined.largest = std::max(joined.largest, op.statistics.row<float>(at)[0]);
  }
  for (int64_t at = row; at < op.statistics.rows; at += op.logits.rows) {
    const float* shard = op.statistics.row<float>(at);
    joined.total += shard[1] * std::exp(static_cast<double>(shard[0]) - joined.largest);
    joined.target_logit += shard[2];
  }
  return joined;
}

// Gives the cross-entropy and the z-loss of a row that is no padding.
template <typename T>
std::pair<double, double> loss_of_row(const Loss& op, int64_t row, int32_t target) {
  const Range ids{0, op.d_logits.cols};  // none if there is no gradient to give
  const float* logits = op.logits.row<float>(row);
  T* d_logits = op.d_logits.row<T>(row);
  const JoinedStatistics joined = join_shards(op, row);
  const double surprise = joined.largest - joined.target_logit + std::log(joined.total);
  const double log_sum = joined.largest + std::log(joined.total);
  const double z_slope = 2 * op.z_weight * log_sum;
  const Vector factor = splat(op.scale * (1 + z_slope) / joined.total);
  const float cap = op.cap;
  for_vectors(ids, [&](auto at) TRIAX_VECTOR_LAMBDA {
    const Vector logit = at.load(logits);
    const Vector d_logit = hn::Mul(relative_exp(logit, joined.largest), factor);
    at.store(cap > 0 ? hn::Mul(d_logit, soft_cap_slope(logit, cap)) : d_logit, d_logits);
  });
  if (const int64_t col = target - op.first_id; ids.contains(col)) {
    const double slope = cap > 0 ? 1 - std::pow(joined.target_logit / cap, 2) : 1;
    put(op.scale * slope * (std::expm1(-surprise) + z_slope * std::exp(-surprise)), d_logits + col);
  }
  return {surprise, op.z_weight * log_sum * log_sum};
}

void loss(const Loss& op, Range rows) {
  with_type_of(op.d_logits, [&]<typename T>(T) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int32_t target = op.targets.row<int32_t>(0)[row];
      if (target < 0) std::fill_n(op.d_logits.row<T>(row), op.d_logits.cols, T{});
      const auto [surprise, z_loss] =
          target < 0 ? std::pair(0.0, 0.0) : loss_of_row<T>(op, row, target);
      op.losses.row<float>(0)[row] = static_cast<float>(surprise);
      if (op.z_losses) op.z_losses.row<float>(0)[row] = static_cast<float>(z_loss);
    }
  });
}

void arg_max(const ArgMax& op, Range rows) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float* values = op.in.row<float>(row);
    const float largest = largest_of(values, {0, op.in.cols});
    const float* found = std::find(values, values + op.in.cols - 1, largest);
    // Highway's emulated MaxOfLanes never goes below the lowest finite float.
    op.out.row<int32_t>(0)[row] = *found == -infinity ? 0 : found - values;
  }
}

double sum_of_squares(const float* values, int64_t count) {
  double total = 0;
  for (int64_t first = 0; first < count; first += run_length) {
    const Range run{first, std::min(count, first + run_length)};
    total += sum_over(run, [&](auto at) TRIAX_VECTOR_LAMBDA {
      const Vector x = at.load(values);
      return hn::Mul(x, x);
    });
  }
  return total;
}

}  // namespace
}  // namespace triax::runtime::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
