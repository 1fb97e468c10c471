#include "train/loop/comparison.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>

#include "base/error.h"

namespace triax::train {
namespace {

constexpr int64_t values_in_round = 1 << 22;  // over all ranks

// A row of a piece, beside the same values of the whole model, which may be changed.
using VisitRow = std::function<void(size_t shard, const std::vector<float>& spread, float* whole)>;

std::vector<TensorSlice> primary_pieces(const RankValues& own, int64_t most_values) {
  std::vector<TensorSlice> pieces;
  for (const Shard& shard : own.store.shards()) {
    if (!shard.primary) continue;
    for (const TensorSlice& slice : shard.slices(shard.*own.member)) {
      const int64_t step = ceil_div(most_values, slice.values.cols);
      for (int64_t row = 0; row < slice.values.rows; row += step) {
        TensorSlice& piece = pieces.emplace_back(slice);
        piece.values = slice.values.slice_rows(row, std::min(step, slice.values.rows - row));
        piece.region.rows.begin += row;
        piece.region.rows.end = piece.region.rows.begin + piece.values.rows;
      }
    }
  }
  return pieces;
}

// Its region, its values and its name.
std::string pack(const TensorSlice& piece, runtime::Stream& stream) {
  std::string bytes(sizeof(Region) + piece.values.bytes(), '\0');
  std::memcpy(bytes.data(), &piece.region, sizeof(Region));
  stream.download(piece.values, &bytes[sizeof(Region)]);
  return bytes + piece.name;
}

void unpack(const std::string& bytes, const RankValues& whole, const VisitRow& visit) {
  Region region;
  std::memcpy(&region, bytes.data(), sizeof region);
  std::vector<float> spread(region.cols.size());
  const size_t row_bytes = spread.size() * sizeof(float);
  const std::string name = bytes.substr(sizeof region + region.rows.size() * row_bytes);
  const std::vector<Shard>& shards = whole.store.shards();
  const auto shard =
      std::ranges::find(shards, name, [](const Shard& s) { return s.parameter->spec.name; });
  ensure(shard != shards.end(), "one rank has every parameter");
  const Tensor rows = ((*shard).*whole.member).slice_rows(region.rows.begin, region.rows.size());
  std::vector<float> values(rows.size());
  whole.stream.download(rows, values.data());
  for (int64_t row = 0; row < rows.rows; ++row) {
    std::memcpy(spread.data(), &bytes[sizeof region + row * row_bytes], row_bytes);
    visit(shard - shards.begin(), spread, &values[row * rows.cols + region.cols.begin]);
  }
  whole.stream.upload(values.data(), rows);
}

void visit_rows(runtime::Group& world, const RankValues& spread,
                const std::optional<RankValues>& whole, const VisitRow& visit) {
  const std::vector<TensorSlice> pieces =
      primary_pieces(spread, ceil_div(values_in_round, world.size()));
  for (size_t round = 0;; ++round) {
    const std::vector<std::string> all =
        world.gather_bytes(round < pieces.size() ? pack(pieces[round], spread.stream) : "");
    if (std::ranges::all_of(all, &std::string::empty)) return;
    for (const std::string& bytes : all) {
      if (whole && !bytes.empty()) unpack(bytes, *whole, visit);
    }
  }
}

}  // namespace

std::vector<Difference> compare(runtime::Group& world, const RankValues& spread,
                                const std::optional<RankValues>& whole) {
  std::vector<Difference> squares(whole ? whole->store.shards().size() : 0);
  std::vector<int64_t> counts(squares.size());
  visit_rows(world, spread, whole,
             [&](size_t shard, const std::vector<float>& row, const float* expected) {
               Difference& sum = squares[shard];
               sum.has_equal_bits &=
                   std::memcmp(row.data(), expected, row.size() * sizeof(float)) == 0;
               for (size_t i = 0; i < row.size(); ++i) {
                 sum.norm += std::pow(double{expected[i]}, 2);
                 sum.distance += std::pow(double{row[i]} - expected[i], 2);
               }
               counts[shard] += std::ssize(row);
             });
  std::vector<Difference> differences;
  for (size_t i = 0; whole && i < squares.size(); ++i) {
    const Shard& shard = whole->store.shards()[i];
    if (shard.frozen) continue;
    const model::ParameterSpec& spec = shard.parameter->spec;
    ensure(counts[i] == spec.rows * spec.cols, "a layout has one primary copy of each value");
    differences.push_back({spec.name, std::sqrt(squares[i].norm), std::sqrt(squares[i].distance),
                           squares[i].has_equal_bits});
  }
  return differences;
}

void copy_to_first_rank(runtime::Group& world, const RankValues& spread,
                        const std::optional<RankValues>& whole) {
  visit_rows(world, spread, whole,
             [](size_t, const std::vector<float>& row, float* to) { std::ranges::copy(row, to); });
}

}  // namespace triax::train
