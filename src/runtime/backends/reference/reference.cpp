#include "runtime/backends/reference/reference.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "runtime/backends/host.h"
#include "runtime/backends/validate/validate.h"

namespace triax::runtime {
namespace {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

double get(const Tensor& tensor, int64_t row, int64_t col) { return value_at(tensor, row, col); }

double get_or_zero(const Tensor& optional, int64_t row, int64_t col) {
  return optional ? get(optional, row, col) : 0;
}

double weight_at(const Tensor& weights, const Tensor& scales, int64_t row, int64_t col) {
  return get(weights, row, col) * (scales ? get(scales, row, col / scaled_depth) : 1);
}

void set(const Tensor& tensor, int64_t row, int64_t col, double value) {
  set_value(tensor, row, col, static_cast<float>(value));
}

int64_t id_at(const Tensor& ids, int64_t index) { return ids.row<int32_t>(0)[index]; }

// Sets every element to value(row, col).
template <typename Function>
void fill(const Tensor& out, const Function& value) {
  for (int64_t row = 0; row < out.rows; ++row) {
    for (int64_t col = 0; col < out.cols; ++col) set(out, row, col, value(row, col));
  }
}

// term(0) + ... + term(count - 1)
template <typename Function>
double sum(int64_t count, const Function& term) {
  double total = 0;
  for (int64_t index = 0; index < count; ++index) total += term(index);
  return total;
}

void compute(const Zero& op) { fill_with_zeros(op.out); }

void compute(const Copy& op) {
  if (op.in.dtype != op.out.dtype) {
    fill(op.out, [&](int64_t row, int64_t col) { return get(op.in, row, col); });
    return;
  }
  for (int64_t row = 0; row < op.in.rows; ++row) {
    const Tensor in = op.in.slice_rows(row, 1);
    std::copy_n(in.data, in.bytes(), op.out.slice_rows(row, 1).data);
  }
}

// In fp32, since the order of the roundings is part of the result.
void compute(const Sum& op) {
  fill(op.out, [&](int64_t row, int64_t col) {
    auto total = static_cast<float>(get(op.terms[0], row, col));
    for (const Tensor& term : op.terms.subspan(1)) total += static_cast<float>(get(term, row, col));
    return total;
  });
}

void compute(const ScaledSum& op) {
  const double norm =
      op.a_squares ? std::max<double>(std::sqrt(get(op.a_squares, 0, 0)), ScaledSum::least_norm)
                   : 1;
  fill(op.out, [&](int64_t row, int64_t col) {
    return op.a_factor * get(op.a, row, col) / norm + op.b_factor * get_or_zero(op.b, row, col);
  });
}

void compute(const Matmul& op) {
  fill(op.out, [&](int64_t row, int64_t col) {
    const double start =
        get_or_zero(op.accumulate ? op.out : op.residual, row, col) + get_or_zero(op.bias, 0, col);
    return start + sum(op.depth(), [&](int64_t k) {
             return (op.transpose_a ? get(op.a, k, row) : get(op.a, row, k)) *
                    (op.transpose_b ? weight_at(op.b, op.b_scales, col, k) : get(op.b, k, col));
           });
  });
}

void compute(const GroupedMatmul& op) {
  for (int64_t index = 0; index < op.groups(); ++index) compute(op.group(index));
}

void compute(const SumRows& op) {
  fill(op.out, [&](int64_t, int64_t col) {
    return get(op.out, 0, col) + sum(op.in.rows, [&](int64_t row) { return get(op.in, row, col); });
  });
}

double normalized(const Tensor& in, const Tensor& statistics, int64_t row, int64_t col) {
  return (get(in, row, col) - get(statistics, row, 0)) * get(statistics, row, 1);
}

void compute(const Norm& op) {
  const int64_t cols = op.in.cols;
  for (int64_t row = 0; row < op.in.rows; ++row) {
    const double mean =
        op.bias ? sum(cols, [&](int64_t col) { return get(op.in, row, col); }) / cols : 0;
    const double squares =
        sum(cols, [&](int64_t col) { return std::pow(get(op.in, row, col) - mean, 2); });
    set(op.statistics, row, 0, mean);
    set(op.statistics, row, 1, 1 / std::sqrt(squares / cols + op.epsilon));
  }
  fill(op.out, [&](int64_t row, int64_t col) {
    return normalized(op.in, op.statistics, row, col) * get(op.gain, 0, col) +
           get_or_zero(op.bias, 0, col);
  });
}

void compute(const NormBackward& op) {
  const int64_t cols = op.in.cols;
  fill(op.d_gain, [&](int64_t, int64_t col) {
    return sum(op.in.rows, [&](int64_t row) {
      return get(op.d_out, row, col) * normalized(op.in, op.statistics, row, col);
    });
  });
  fill(op.d_bias, [&](int64_t, int64_t col) {
    return sum(op.in.rows, [&](int64_t row) { return get(op.d_out, row, col); });
  });
  for (int64_t row = 0; row < op.in.rows; ++row) {
    const auto x = [&](int64_t col) { return normalized(op.in, op.statistics, row, col); };
    const auto d_x = [&](int64_t col) { return get(op.d_out, row, col) * get(op.gain, 0, col); };
    const double mean = op.d_bias ? sum(cols, d_x) / cols : 0;
    const double along_x = sum(cols, [&](int64_t col) { return d_x(col) * x(col); }) / cols;
    for (int64_t col = 0; col < cols; ++col) {
      const double d_in = (d_x(col) - mean - x(col) * along_x) * get(op.statistics, row, 1);
      set(op.d_in, row, col, d_in + get_or_zero(op.d_residual, row, col));
    }
  }
}

constexpr double gelu_scale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double gelu_cubic = 0.044715;

// Each nonlinearity is x times a distribution function. This gives its value, and its density.
std::pair<double, double> distribution(Nonlinearity function, double x) {
  if (function == Nonlinearity::silu) {
    const double sigmoid = 1 / (1 + std::exp(-x));
    return {sigmoid, sigmoid * (1 - sigmoid)};
  }
  if (function == Nonlinearity::gelu_erf) {
    return {std::erfc(-x / std::numbers::sqrt2) / 2, gelu_scale * std::exp(-x * x / 2) / 2};
  }
  const double tanh = std::tanh(gelu_scale * (x + gelu_cubic * x * x * x));
  return {(1 + tanh) / 2, (1 - tanh * tanh) * gelu_scale * (1 + 3 * gelu_cubic * x * x) / 2};
}

void compute(const Activation& op) {
  fill(op.out, [&](int64_t row, int64_t col) {
    const double x = get(op.in, row, col);
    return x * distribution(op.function, x).first * (op.up ? get(op.up, row, col) : 1);
  });
}

void compute(const ActivationBackward& op) {
  std::vector<double> sums(op.in.cols);
  for (int64_t row = 0; row < op.in.rows; ++row) {
    for (int64_t col = 0; col < op.in.cols; ++col) {
      const double x = get(op.in, row, col);
      const double d_out = get(op.d_out, row, col);
      const auto [share, density] = distribution(op.function, x);
      const double d_in = d_out * (share + x * density) * (op.up ? get(op.up, row, col) : 1);
      sums[col] += d_in;
      set(op.d_in, row, col, d_in);
      if (op.up) set(op.d_up, row, col, d_out * x * share);
    }
  }
  fill(op.d_bias, [&](int64_t, int64_t col) { return sums[col]; });
}

// A cap of 0 is none.
double soft_cap(double x, double cap) { return cap > 0 ? cap * std::tanh(x / cap) : x; }
double soft_cap_slope(double capped, double cap) {
  return cap > 0 && !std::isinf(capped) ? 1 - std::pow(capped / cap, 2) : 1;
}

void compute(const SoftCap& op) {
  fill(op.values,
       [&](int64_t row, int64_t col) { return soft_cap(get(op.values, row, col), op.cap); });
}

void compute(const Rotary& op) {
  const int64_t half = std::ssize(op.frequencies);
  for (int64_t row = 0; row < op.values.rows; ++row) {
    const int64_t position = id_at(op.positions, row) * (op.backward ? -1 : 1);
    for (int64_t col = 0; col < op.values.cols; ++col) {
      if (col % op.head_size >= half) continue;
      const double angle = position * op.frequencies[col % op.head_size];
      const double x = op.factor * get(op.values, row, col);
      const double y = op.factor * get(op.values, row, col + half);
      set(op.values, row, col, x * std::cos(angle) - y * std::sin(angle));
      set(op.values, row, col + half, y * std::cos(angle) + x * std::sin(angle));
    }
  }
}

// A dropped value is multiplied by zero, not replaced, so that NaN gets through.
void compute(const AddBranch& op) {
  fill(op.out, [&](int64_t row, int64_t col) {
    const double factor = op.dropout.keeps(row, col) ? 1 / (1.0 - op.dropout.probability) : 0;
    return get_or_zero(op.residual, row, col) +
           (get(op.branch, row, col) + get_or_zero(op.bias, 0, col)) * factor;
  });
}

// One query of one head, and the keys that it sees.
struct Query {
  Query(const Attention& op, int64_t query_row, int64_t head)
      : row(query_row),
        col(head * op.head_size),
        kv_col(head / (op.heads() / op.kv_heads()) * op.head_size) {
    const int64_t sequence = row / op.queries();
    const int64_t index = row % op.queries();
    const int64_t last = op.last_key ? id_at(op.last_key, row) : index + op.keys() - op.queries();
    int64_t first = op.first_key ? id_at(op.first_key, row) : 0;
    if (op.window > 0) first = std::max(first, last - op.window + 1);
    first_kv_row = sequence * op.keys() + first;
    log_sum = op.log_sum.row<float>(sequence * op.heads() + head) + index;
    for (int64_t key = 0; key <= last - first; ++key) {
      const bool hidden = op.last_query && index > id_at(op.last_query, first_kv_row + key);
      scores.push_back(hidden ? minus_infinity
                              : soft_cap(dot(op.q, op.k, key, op.head_size) * op.scale(), op.cap));
    }
  }

  // This query's row of `like_q` times a key's row of `like_k`.
  double dot(const Tensor& like_q, const Tensor& like_k, int64_t key, int64_t head_size) const {
    return sum(head_size, [&](int64_t i) {
      return get(like_q, row, col + i) * get(like_k, first_kv_row + key, kv_col + i);
    });
  }

  // Sets this query's row of `like_q` to the weighted sum of the keys' rows of `like_k`.
  void mix(const Tensor& like_q, const std::vector<double>& weights, const Tensor& like_k,
           int64_t head_size) const {
    for (int64_t i = 0; i < head_size; ++i) {
      set(like_q, row, col + i, sum(weights.size(), [&](int64_t key) {
            return weights[key] * get(like_k, first_kv_row + key, kv_col + i);
          }));
    }
  }

  double log_denominator() const {
    const double largest = *std::max_element(scores.begin(), scores.end());
    return largest + std::log(sum(scores.size(),
                                  [&](int64_t key) { return std::exp(scores[key] - largest); }));
  }

  std::vector<double> probabilities() const {
    const double shift = log_denominator();
    std::vector<double> result = scores;
    for (double& value : result) value = std::exp(value - shift);
    return result;
  }

  int64_t row;
  int64_t col;
  int64_t kv_col;
  int64_t first_kv_row;
  float* log_sum;
  std::vector<double> scores;
};

void compute(const Attention& op) {
  for (int64_t row = 0; row < op.q.rows; ++row) {
    for (int64_t head = 0; head < op.heads(); ++head) {
      const Query query(op, row, head);
      *query.log_sum = static_cast<float>(query.log_denominator());
      query.mix(op.out, query.probabilities(), op.v, op.head_size);
    }
  }
}

void compute(const AttentionBackward& op) {
  const Attention& forward = op.forward;
  const int64_t head_size = forward.head_size;
  std::vector<double> d_k(op.d_k.size());
  std::vector<double> d_v(op.d_v.size());
  for (int64_t row = 0; row < forward.q.rows; ++row) {
    for (int64_t head = 0; head < forward.heads(); ++head) {
      const Query query(forward, row, head);
      const std::vector<double> p = query.probabilities();
      const auto d_p = [&](int64_t key) { return query.dot(op.d_out, forward.v, key, head_size); };
      const double mean_d_p = sum(p.size(), [&](int64_t key) { return p[key] * d_p(key); });
      std::vector<double> d_scores(p.size());
      for (int64_t key = 0; key < p.size(); ++key) {
        d_scores[key] = p[key] * (d_p(key) - mean_d_p) * forward.scale() *
                        soft_cap_slope(query.scores[key], forward.cap);
        const int64_t start = (query.first_kv_row + key) * op.d_k.cols + query.kv_col;
        for (int64_t i = 0; i < head_size; ++i) {
          d_k[start + i] += d_scores[key] * get(forward.q, row, query.col + i);
          d_v[start + i] += p[key] * get(op.d_out, row, query.col + i);
        }
      }
      query.mix(op.d_q, d_scores, forward.k, head_size);
    }
  }
  fill(op.d_k, [&](int64_t row, int64_t col) { return d_k[row * op.d_k.cols + col]; });
  fill(op.d_v, [&](int64_t row, int64_t col) { return d_v[row * op.d_v.cols + col]; });
}

void compute(const Embedding& op) {
  fill(op.out, [&](int64_t row, int64_t col) {
    const int64_t id = id_at(op.ids, row) - op.first_id;
    const double before = op.accumulate ? get(op.out, row, col) : 0;
    if (!Range{0, op.table.rows}.contains(id)) return before;
    const double weight = weight_at(op.table, op.table_scales, id, col);
    if (!op.table_columns) return before + weight;
    return weight * get(op.table_columns, 0, col) + get(op.table_columns, 1, col);
  });
}

void compute(const EmbeddingBackward& op) {
  for (int64_t row = 0; row < op.d_out.rows; ++row) {
    const int64_t id = id_at(op.ids, row) - op.first_id;
    if (!Range{0, op.d_table.rows}.contains(id)) continue;
    for (int64_t col = 0; col < op.d_out.cols; ++col) {
      set(op.d_table, id, col, get(op.d_table, id, col) + get(op.d_out, row, col));
    }
  }
}

double log_sum_of_row(const Tensor& logits, int64_t row) {
  double largest = minus_infinity;
  for (int64_t col = 0; col < logits.cols; ++col)
    largest = std::max(largest, get(logits, row, col));
  return largest + std::log(sum(logits.cols, [&](int64_t col) {
           return std::exp(get(logits, row, col) - largest);
         }));
}

void compute(const Route& op) {
  for (int64_t row = 0; row < op.logits.rows; ++row) {
    std::vector<int32_t> order(op.logits.cols);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](int32_t expert) {
      return std::max(minus_infinity, get(op.logits, row, expert));
    });
    const double log_sum = log_sum_of_row(op.logits, row);
    const auto chance = [&](int64_t j) {
      return std::exp(get(op.logits, row, order[j]) - log_sum);
    };
    for (int64_t j = 0; j < op.picks.cols; ++j) {
      op.picks.row<int32_t>(row)[j] = order[j];
      set(op.weights, row, j, chance(j) / (op.normalises ? sum(op.picks.cols, chance) : 1));
    }
  }
}

// By way of the probabilities' gradient.
void compute(const RouteBackward& op) {
  const Tensor& logits = op.forward.logits;
  const Tensor& picks = op.forward.picks;
  for (int64_t row = 0; row < logits.rows; ++row) {
    const int32_t* picked = picks.row<int32_t>(row);
    const double log_sum = log_sum_of_row(logits, row);
    std::vector<double> p(logits.cols);
    for (int64_t e = 0; e < logits.cols; ++e) p[e] = std::exp(get(logits, row, e) - log_sum);
    const int64_t load_row = id_at(op.load_rows, row);
    const auto load = [&](int64_t e) { return load_row < 0 ? 0 : get(op.loads, load_row, e); };
    const auto d_weight = [&](int64_t j) { return get(op.d_weights, row, j); };
    const double total = sum(picks.cols, [&](int64_t j) { return p[picked[j]]; });
    const double mean = sum(picks.cols, [&](int64_t j) { return p[picked[j]] * d_weight(j); });
    std::vector<double> d_p(logits.cols);
    for (int64_t j = 0; j < picks.cols; ++j) {
      d_p[picked[j]] = op.forward.normalises ? (d_weight(j) - mean / total) / total : d_weight(j);
    }
    for (int64_t e = 0; e < logits.cols; ++e) d_p[e] += op.balance_scale * load(e);
    const double mean_d_p = sum(logits.cols, [&](int64_t e) { return p[e] * d_p[e]; });
    const double z = load_row < 0 ? 0 : log_sum;
    for (int64_t e = 0; e < logits.cols; ++e) {
      set(op.d_logits, row, e, p[e] * (d_p[e] - mean_d_p + 2 * op.z_scale * z));
    }
    set(op.losses, row, 0, sum(logits.cols, [&](int64_t e) { return p[e] * load(e); }));
    set(op.losses, row, 1, z * z);
  }
}

void compute(const MixRows& op) {
  fill(op.out, [&](int64_t row, int64_t col) {
    return sum(op.picks.cols, [&](int64_t j) {
      return (op.weights ? get(op.weights, row, j) : 1) *
             get(op.in, op.picks.row<int32_t>(row)[j], col);
    });
  });
}

void compute(const MixRowsBackward& op) {
  const auto picked = [&](int64_t row, int64_t j) { return op.picks.row<int32_t>(row)[j]; };
  fill(op.d_weights, [&](int64_t row, int64_t j) {
    return sum(op.in.cols, [&](int64_t col) {
      return get(op.in, picked(row, j), col) * get(op.d_out, row, col);
    });
  });
  for (int64_t row = 0; row < op.picks.rows; ++row) {
    for (int64_t j = 0; j < op.picks.cols; ++j) {
      fill(op.d_in.slice_rows(picked(row, j), 1),
           [&](int64_t, int64_t col) { return get(op.weights, row, j) * get(op.d_out, row, col); });
    }
  }
}

void compute(const LossStatistics& op) {
  const Range ids{0, op.logits.cols};
  for (int64_t row = 0; row < op.logits.rows; ++row) {
    const auto logit = [&](int64_t id) { return get(op.logits, row, id); };
    double largest = minus_infinity;
    for (int64_t id = 0; id < ids.end; ++id) largest = std::max(largest, logit(id));
    const int64_t target = id_at(op.targets, row) - op.first_id;
    set(op.statistics, row, 0, largest);
    set(op.statistics, row, 1,
        sum(ids.end, [&](int64_t id) { return std::exp(logit(id) - largest); }));
    set(op.statistics, row, 2, ids.contains(target) ? logit(target) : 0);
  }
}

void compute(const Loss& op) {
  const int64_t rows = op.logits.rows;
  std::vector<float> own(op.statistics ? 0 : 3 * rows);
  const Tensor statistics =
      op.statistics ? op.statistics : Tensor::dense(own.data(), DType::fp32, rows, 3);
  if (!op.statistics) compute(LossStatistics{op.logits, op.targets, statistics, op.first_id});
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t shards = statistics.rows / rows;
    const auto of = [&](int64_t shard, int64_t col) {
      return get(statistics, shard * rows + row, col);
    };
    double largest = minus_infinity;
    for (int64_t shard = 0; shard < shards; ++shard) largest = std::max(largest, of(shard, 0));
    const double log_sum = largest + std::log(sum(shards, [&](int64_t shard) {
                             return of(shard, 1) * std::exp(of(shard, 0) - largest);
                           }));
    const int64_t target = id_at(op.targets, row);
    const double target_logit = sum(shards, [&](int64_t shard) { return of(shard, 2); });
    set(op.losses, 0, row, target < 0 ? 0 : log_sum - target_logit);
    if (op.z_losses) set(op.z_losses, 0, row, target < 0 ? 0 : op.z_weight * log_sum * log_sum);
    for (int64_t col = 0; col < op.d_logits.cols; ++col) {
      const double one_hot = col + op.first_id == target ? 1 : 0;
      const double logit = get(op.logits, row, col);
      const double d_logit = std::exp(logit - log_sum) * (1 + 2 * op.z_weight * log_sum) - one_hot;
      set(op.d_logits, row, col,
          target < 0 ? 0 : op.scale * d_logit * soft_cap_slope(logit, op.cap));
    }
  }
}

void compute(const ArgMax& op) {
  for (int64_t row = 0; row < op.in.rows; ++row) {
    int32_t best = 0;
    for (int32_t col = 1; col < op.in.cols; ++col) {
      if (get(op.in, row, col) > get(op.in, row, best)) best = col;
    }
    op.out.row<int32_t>(0)[row] = best;
  }
}

void compute(const SumOfSquares& op) {
  if (op.counters) return count_squares(op.in, op.counters.row<uint64_t>(0));
  set(op.out, 0, 0, sum(op.in.cols, [&](int64_t i) { return std::pow(get(op.in, 0, i), 2); }));
}

void compute(const AdamW& op) {
  for (int64_t i = 0; i < op.master.cols; ++i) {
    const double gradient = get(op.gradient, 0, i) * op.gradient_scale;
    const double moment1 = op.beta1 * get(op.moment1, 0, i) + (1 - op.beta1) * gradient;
    const double moment2 = op.beta2 * get(op.moment2, 0, i) + (1 - op.beta2) * gradient * gradient;
    const double mean = moment1 / (1 - std::pow(op.beta1, op.step));
    const double size = std::sqrt(moment2 / (1 - std::pow(op.beta2, op.step)));
    const double decayed = get(op.master, 0, i) * (1 - op.lr * op.weight_decay);
    set(op.moment1, 0, i, moment1);
    set(op.moment2, 0, i, moment2);
    set(op.master, 0, i, decayed - op.lr * mean / (size + op.epsilon));
    if (op.rounded) set(op.rounded, 0, i, get(op.master, 0, i));
  }
}

class ReferenceStream final : public HostStream {
 public:
  void run(const Operation& operation) override {
    validate(operation);
    std::visit([](const auto& op) { compute(op); }, operation);
  }
};

class ReferenceDevice final : public Device {
 public:
  Memory allocate(int64_t bytes) override { return allocate_from_heap(bytes); }

  std::unique_ptr<Stream> open_stream(int) override { return std::make_unique<ReferenceStream>(); }

  bool takes_int8() const override { return true; }
  bool prefers_bf16() const override { return false; }
};

}  // namespace

float value_at(const Tensor& tensor, int64_t row, int64_t col) {
  if (tensor.dtype == DType::int32) return static_cast<float>(tensor.row<int32_t>(row)[col]);
  if (tensor.dtype == DType::int8) return tensor.row<int8_t>(row)[col];
  if (tensor.dtype == DType::bf16) return to_float(tensor.row<Bf16>(row)[col]);
  return tensor.row<float>(row)[col];
}

void set_value(const Tensor& tensor, int64_t row, int64_t col, float value) {
  if (tensor.dtype == DType::bf16) {
    tensor.row<Bf16>(row)[col] = to_bf16(value);
  } else if (tensor.dtype == DType::int8) {
    tensor.row<int8_t>(row)[col] = static_cast<int8_t>(std::lrint(value));
  } else {
    tensor.row<float>(row)[col] = value;
  }
}

std::unique_ptr<Device> make_reference_device() { return std::make_unique<ReferenceDevice>(); }

}  // namespace triax::runtime
