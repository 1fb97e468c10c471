#include "train/optim/muon.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace triax::train {
namespace {

// In the model's precision. A tall matrix is treated as its transpose.
void orthogonalise(const Tensor& x, const model::Context& context) {
  constexpr int iterations = 5;
  constexpr float linear = 3.4445F;
  constexpr float cubic = -4.7750F;
  constexpr float quintic = 2.0315F;
  runtime::Stream& stream = context.stream;
  const bool tall = x.rows > x.cols;
  const int64_t side = std::min(x.rows, x.cols);
  const runtime::Buffer gram = context.take(side, side);
  const runtime::Buffer sums = context.arena.take(DType::fp32, x.rows, x.cols);
  const runtime::Buffer squares = context.arena.take(DType::fp32, 1, 1);
  const Tensor gram_squared = sums->reshape(side, side);

  stream.run(runtime::Copy{.in = x, .out = *sums});
  stream.run(runtime::SumOfSquares{.in = sums->flat(), .out = *squares});
  stream.run(runtime::ScaledSum{.a = x, .out = x, .a_squares = *squares});
  for (int iteration = 0; iteration < iterations; ++iteration) {
    stream.run(
        runtime::Matmul{.a = x, .b = x, .out = *gram, .transpose_a = tall, .transpose_b = !tall});
    stream.run(runtime::Matmul{.a = *gram, .b = *gram, .out = gram_squared});
    stream.run(runtime::ScaledSum{*gram, gram_squared, *gram, cubic, quintic});
    stream.run(runtime::Matmul{.a = tall ? x : *gram, .b = tall ? *gram : x, .out = *sums});
    stream.run(runtime::ScaledSum{x, *sums, x, linear, 1});
  }
}

}  // namespace

Tensor Muon::Matrix::piece_of(const Tensor& like_shard) const {
  const Range own = intersect(rows, shard->rows);
  return like_shard.slice_rows(own.empty() ? 0 : own.begin - shard->rows.begin, own.size());
}

Muon::Muon(const ZeroStore& store, const runtime::FlatBuffer& momenta,
           const model::Context& context, runtime::Mesh& mesh, runtime::AxisSet replicas)
    : store_(store),
      context_(context),
      ranks_(mesh.group(replicas.with(runtime::Axis::tensor))),
      tensor_degree_(mesh.layout.tensor) {
  for (size_t i = 0; i < store.shards().size(); ++i) {
    const model::Parameter& parameter = *store.shards()[i].parameter;
    if (parameter.spec.role != model::Role::matrix || parameter.spec.replicas() != replicas)
      continue;
    Range rows;
    for (size_t segment = 0; segment < parameter.regions.size(); ++segment) {
      rows = {rows.end, rows.end + parameter.regions[segment].rows.size()};
      matrices_.push_back({&store.shards()[i], momenta[i], rows, parameter.spec.segments[segment],
                           parameter.spec.cols});
    }
  }
  std::ranges::stable_sort(matrices_, std::greater(), [](const Matrix& matrix) {
    const auto [side, length] = std::minmax(matrix.whole_rows, matrix.whole_cols);
    return static_cast<double>(side) * side * (side + 2 * length);
  });
}

void Muon::update(const Step& step) const {
  for (std::span<const Matrix> left = matrices_; !left.empty();) {
    Round round{left.first(std::min<size_t>(left.size(), ranks_.size()))};
    left = left.subspan(round.matrices.size());
    for (const Matrix& matrix : round.matrices)
      round.pieces.push_back(advance_momentum(matrix, step));
    const Matrix* own =
        ranks_.rank() < std::ssize(round.matrices) ? &round.matrices[ranks_.rank()] : nullptr;
    if (own != nullptr)
      round.stacked = context_.take(tensor_degree_ * own->rows.size(), own->momentum.cols);
    move_pieces(round, Direction::to_owners);
    if (own != nullptr) orthogonalise_stacked(*own, *round.stacked);
    move_pieces(round, Direction::from_owners);
    for (size_t i = 0; i < round.pieces.size(); ++i)
      apply(round.matrices[i], *round.pieces[i], step);
  }
}

// Gives the piece of Nesterov's direction.
runtime::Buffer Muon::advance_momentum(const Matrix& matrix, const Step& step) const {
  const Tensor gradient = matrix.piece_of(matrix.shard->gradient);
  const Tensor momentum = matrix.piece_of(matrix.momentum);
  runtime::Buffer direction = context_.take(momentum.rows, momentum.cols);
  for (const Tensor& out : {momentum, *direction}) {
    context_.stream.run(runtime::ScaledSum{
        .a = gradient,
        .b = momentum,
        .out = out,
        .a_factor = static_cast<float>((1 - step.momentum) * step.gradient_scale),
        .b_factor = static_cast<float>(step.momentum)});
  }
  return direction;
}

// Where a rank's piece of this rank's own matrix lies.
Tensor Muon::place_of(int rank, const Round& round) const {
  const Matrix& matrix = round.matrices[ranks_.rank()];
  const Range rows =
      intersect(matrix.rows, store_.shard_rows(*matrix.shard->parameter, rank / tensor_degree_));
  const int64_t first = rank % tensor_degree_ * matrix.rows.size() + rows.begin - matrix.rows.begin;
  return round.stacked->slice_rows(rows.empty() ? 0 : first, rows.size());
}

void Muon::move_pieces(const Round& round, Direction direction) const {
  using enum runtime::Message::Direction;
  const bool gathers = direction == Direction::to_owners;
  const int own = ranks_.rank();
  std::vector<runtime::Message> messages;
  const auto add = [&](bool sends, int peer, const Tensor& piece) {
    // Without ZeRO all replicas have the same pieces, so an owner gathers only from its own.
    const bool is_copy = !store_.is_sharded() && peer / tensor_degree_ != own / tensor_degree_;
    if (peer == own || piece.rows == 0 || (gathers && is_copy)) return;
    messages.push_back({sends ? send : receive, peer, piece});
  };
  for (int owner = 0; owner < std::ssize(round.pieces); ++owner)
    add(gathers, owner, *round.pieces[owner]);
  if (round.stacked) {
    for (int peer = 0; peer < ranks_.size(); ++peer) add(!gathers, peer, place_of(peer, round));
    runtime::Copy copy{.in = *round.pieces[own], .out = place_of(own, round)};
    if (!gathers) std::swap(copy.in, copy.out);
    context_.stream.run(copy);
  }
  if (!messages.empty()) ranks_.exchange(std::move(messages), context_.stream).wait();
}

// Parts that were split by columns go side by side first.
void Muon::orthogonalise_stacked(const Matrix& matrix, const Tensor& stacked) const {
  if (stacked.cols == matrix.whole_cols) return orthogonalise(stacked, context_);
  const runtime::Buffer whole = context_.take(matrix.whole_rows, matrix.whole_cols);
  const auto copy_in = [&](int part) {
    return runtime::Copy{.in = stacked.slice_rows(part * whole->rows, whole->rows),
                         .out = whole->slice_cols(part * stacked.cols, stacked.cols)};
  };
  for (int part = 0; part < tensor_degree_; ++part) context_.stream.run(copy_in(part));
  orthogonalise(*whole, context_);
  for (int part = 0; part < tensor_degree_; ++part) {
    context_.stream.run(runtime::Copy{.in = copy_in(part).out, .out = copy_in(part).in});
  }
}

// The factor gives the update AdamW's usual root mean square of 0.2.
void Muon::apply(const Matrix& matrix, const Tensor& direction, const Step& step) const {
  const double factor = 0.2 * std::sqrt(std::max(matrix.whole_rows, matrix.whole_cols));
  const Tensor master = matrix.piece_of(matrix.shard->master);
  context_.stream.run(
      runtime::ScaledSum{.a = master,
                         .b = direction,
                         .out = master,
                         .a_factor = static_cast<float>(1 - step.lr * step.weight_decay),
                         .b_factor = static_cast<float>(-step.lr * factor)});
  if (matrix.shard->weight.dtype == DType::fp32) return;
  context_.stream.run(runtime::Copy{.in = master, .out = matrix.piece_of(matrix.shard->weight)});
}

}  // namespace triax::train
