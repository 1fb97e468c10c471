// Route and its gradient for one row, which the CPU and a GPU thread compute alike. A router has so
// few outputs that plain loops serve.
#pragma once

#include <cmath>

#include "runtime/device/operations.h"

#ifdef __CUDACC__
#define TRIAX_ON_ANY_DEVICE __host__ __device__ inline
#else
#define TRIAX_ON_ANY_DEVICE inline
#endif

namespace triax::runtime {

template <typename T>
TRIAX_ON_ANY_DEVICE T* row_of(const Tensor& matrix, int64_t row) {
  return reinterpret_cast<T*>(matrix.data) + row * matrix.stride;
}

// The sum of exp(logit - largest).
TRIAX_ON_ANY_DEVICE float sum_of_exponentials(const float* logits, int64_t count, float largest) {
  float total = 0;
  for (int64_t i = 0; i < count; ++i) total += expf(logits[i] - largest);
  return total;
}

// The expert that ranks next after `last`, or the best if that is -1.
TRIAX_ON_ANY_DEVICE int32_t next_pick(const float* logits, int64_t experts, int32_t last) {
  const float bound = last < 0 ? INFINITY : fmaxf(logits[last], -INFINITY);
  int32_t best = -1;
  float largest = 0;
  for (int32_t expert = 0; expert < experts; ++expert) {
    const float logit = logits[expert] > -INFINITY ? logits[expert] : -INFINITY;
    const bool is_left = logit < bound || (logit == bound && expert > last);
    if (!is_left || (best >= 0 && logit <= largest)) continue;
    best = expert;
    largest = logit;
  }
  return best;
}

TRIAX_ON_ANY_DEVICE void route_row(const Route& op, int64_t row) {
  const float* logits = row_of<float>(op.logits, row);
  auto* picks = row_of<int32_t>(op.picks, row);
  auto* weights = row_of<float>(op.weights, row);
  float picked = 0;
  for (int64_t j = 0; j < op.picks.cols; ++j) {
    picks[j] = next_pick(logits, op.logits.cols, j > 0 ? picks[j - 1] : -1);
    picked += weights[j] = expf(logits[picks[j]] - logits[picks[0]]);
  }
  const float total = sum_of_exponentials(logits, op.logits.cols, logits[picks[0]]);
  const float divisor = op.normalises ? picked + 0 * total : total;  // keeps any NaN
  for (int64_t j = 0; j < op.picks.cols; ++j) weights[j] /= divisor;
}

TRIAX_ON_ANY_DEVICE void route_row_backward(const RouteBackward& op, int64_t row) {
  const Route& route = op.forward;
  const int64_t experts = route.logits.cols;
  const float* logits = row_of<float>(route.logits, row);
  const int32_t* picks = row_of<int32_t>(route.picks, row);
  const float* weights = row_of<float>(route.weights, row);
  const float* d_weights = row_of<float>(op.d_weights, row);
  const int32_t load_row = row_of<int32_t>(op.load_rows, 0)[row];
  const float* loads = load_row < 0 ? nullptr : row_of<float>(op.loads, load_row);
  auto* d_logits = row_of<float>(op.d_logits, row);

  const float total = sum_of_exponentials(logits, experts, logits[picks[0]]);
  const float log_sum = loads != nullptr ? logits[picks[0]] + logf(total) : 0;
  float balance = 0;
  for (int64_t e = 0; e < experts; ++e) {
    d_logits[e] = expf(logits[e] - logits[picks[0]]) / total;
    balance += loads != nullptr ? d_logits[e] * loads[e] : 0;
  }
  float mean = 0;
  for (int64_t j = 0; j < route.picks.cols; ++j) mean += weights[j] * d_weights[j];
  const float common = 2 * op.z_scale * log_sum - (route.normalises ? 0 : mean);
  for (int64_t e = 0; e < experts; ++e) {
    d_logits[e] *= common + (loads != nullptr ? op.balance_scale * (loads[e] - balance) : 0);
  }
  for (int64_t j = 0; j < route.picks.cols; ++j) {
    d_logits[picks[j]] += weights[j] * (d_weights[j] - (route.normalises ? mean : 0));
  }
  row_of<float>(op.losses, row)[0] = balance;
  row_of<float>(op.losses, row)[1] = log_sum * log_sum;
}

}  // namespace triax::runtime
