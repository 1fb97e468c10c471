// Conveniences over a group's host channel.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runtime/comm/group.h"

namespace triax::runtime {

// All ranks' values, one rank after another.
std::vector<double> concatenate_over(Group& group, const std::vector<double>& values);

// The element-wise sum of all ranks' values, added in rank order.
std::vector<double> sum_over(Group& group, const std::vector<double>& values);

// The nearest multiple of 2^-40. Sums of those are exact up to 8,192, whatever their order.
double on_fixed_grid(double value);

// Runs `work`, which must not communicate, on every rank. If it throws on any, all ranks throw the
// error of the first such rank, so none is left waiting and the user gets one message.
void together(Group& group, const std::function<void()>& work);

// As `together`, with only rank 0 working. Every rank gets its result.
std::string on_first_rank(Group& group, const std::function<std::string()>& work);

}  // namespace triax::runtime
