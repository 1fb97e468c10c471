#include "runtime/comm/host.h"

#include <cmath>
#include <cstring>
#include <exception>

#include "base/error.h"

namespace triax::runtime {
namespace {

// An outcome travels as one of these letters, then the result or the message.
constexpr char succeeded = 's';
constexpr char refused = 'r';
constexpr char failed = 'f';

std::string attempt(const std::function<std::string()>& work) {
  try {
    return succeeded + work();
  } catch (const InputError& error) {
    return refused + std::string(error.what());
  } catch (const std::exception& error) {
    return failed + std::string(error.what());
  }
}

// Rank 0's result, unless some rank threw.
std::string share_outcome(Group& group, const std::function<std::string()>& work) {
  const std::vector<std::string> outcomes = group.gather_bytes(attempt(work));
  for (const std::string& outcome : outcomes) {
    if (outcome[0] == refused) throw InputError(outcome.substr(1));
    if (outcome[0] == failed) throw Error(outcome.substr(1));
  }
  return outcomes[0].substr(1);
}

}  // namespace

std::vector<double> concatenate_over(Group& group, const std::vector<double>& values) {
  const std::string_view own(reinterpret_cast<const char*>(values.data()),
                             values.size() * sizeof(double));
  std::vector<double> all;
  for (const std::string& bytes : group.gather_bytes(own)) {
    if (bytes.empty()) continue;
    const size_t first = all.size();
    all.resize(first + bytes.size() / sizeof(double));
    std::memcpy(&all[first], bytes.data(), bytes.size());
  }
  return all;
}

std::vector<double> sum_over(Group& group, const std::vector<double>& values) {
  const std::vector<double> all = concatenate_over(group, values);
  ensure(all.size() == values.size() * group.size(), "all ranks add as many values");
  std::vector<double> sums(values.size());
  for (size_t i = 0; i < all.size(); ++i) sums[i % sums.size()] += all[i];
  return sums;
}

double on_fixed_grid(double value) { return std::ldexp(std::round(std::ldexp(value, 40)), -40); }

void together(Group& group, const std::function<void()>& work) {
  share_outcome(group, [&] {
    work();
    return std::string();
  });
}

std::string on_first_rank(Group& group, const std::function<std::string()>& work) {
  return share_outcome(group, [&] { return group.rank() == 0 ? work() : std::string(); });
}

}  // namespace triax::runtime
