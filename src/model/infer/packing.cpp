#include "model/infer/packing.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace triax::model {
namespace {

// What goes through the model: all but the last token.
std::span<const int32_t> inputs_of(const ScoreRequest& request) {
  return {request.tokens.data(), request.tokens.size() - 1};
}

int64_t common_start(std::span<const int32_t> a, std::span<const int32_t> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

// Whether a request with `shared` rows already in the pack, and `added` more, should start another.
bool is_full(const Pack& pack, int64_t shared, int64_t added, int64_t usual_rows) {
  // The next pack computes the shared rows again, and this keeps that to a few percent.
  constexpr int64_t rows_per_repeated_row = 32;
  const int64_t row_limit = std::min(4 * usual_rows, usual_rows + rows_per_repeated_row * shared);
  // Scored tokens take memory too, and many may share their rows.
  return (added > 0 && std::ssize(pack.ids) + added > row_limit) ||
         std::ssize(pack.targets) >= 4 * usual_rows;
}

// `path` has the rows of the request's shared prefix, and gets those of the rest.
void add_request(const ScoreRequest& request, int64_t index, std::vector<int32_t>& path,
                 Pack& pack) {
  const std::span<const int32_t> inputs = inputs_of(request);
  for (size_t position = path.size(); position < inputs.size(); ++position) {
    path.push_back(static_cast<int32_t>(pack.ids.size()));
    pack.ids.push_back(inputs[position]);
    pack.positions.push_back(static_cast<int32_t>(position));
    pack.roots.push_back(path.front());
  }
  pack.last_descendants.resize(pack.ids.size());
  for (const int32_t row : path) pack.last_descendants[row] = path.back();
  for (size_t position = inputs.size() - request.scored; position < inputs.size(); ++position) {
    pack.scoring_rows.push_back(path[position]);
    pack.targets.push_back(request.tokens[position + 1]);
    pack.requests.push_back(index);
  }
}

}  // namespace

std::vector<Pack> pack_requests(std::span<const ScoreRequest> requests, int64_t usual_rows) {
  for (const ScoreRequest& request : requests) {
    ensure(request.scored >= 0 && request.scored < std::ssize(request.tokens),
           "a token comes before those that are scored");
  }
  // In lexicographic order, a request shares its longest prefix with the one before it.
  std::vector<int64_t> order(requests.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](int64_t index) { return requests[index].scored == 0; });
  std::ranges::stable_sort(order, std::ranges::lexicographical_compare,
                           [&](int64_t index) { return inputs_of(requests[index]); });

  std::vector<Pack> packs;
  std::span<const int32_t> previous;
  std::vector<int32_t> path;
  for (const int64_t index : order) {
    const std::span<const int32_t> inputs = inputs_of(requests[index]);
    int64_t shared = common_start(inputs, previous);
    if (packs.empty() || is_full(packs.back(), shared, std::ssize(inputs) - shared, usual_rows)) {
      packs.emplace_back();
      shared = 0;
    }
    path.resize(shared);
    add_request(requests[index], index, path, packs.back());
    previous = inputs;
  }
  return packs;
}

}  // namespace triax::model
