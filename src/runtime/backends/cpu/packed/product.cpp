// A cache-blocked bf16 product. A packed piece of b stays in the L2 cache while each strip of 32
// rows of a is multiplied with it. If the depth takes several pieces, the partial sums stay in that
// cache too. AMX is fast enough to be bound by memory, so the next operands are prefetched between
// the microkernel's steps.
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/arithmetic.h"
#include "base/tensor.h"
#include "runtime/backends/cpu/blocking.h"
#include "runtime/backends/cpu/packed/block.h"
#include "runtime/backends/cpu/packed/few_rows.h"
#include "runtime/backends/cpu/packed/microkernel.h"
#include "runtime/backends/cpu/packed/tile_writer.h"

namespace triax::runtime::cpu::packed {
namespace {

// Every processor with AMX has an L2 cache of 2 MiB, and the others have 1 MiB.
constexpr BlockLimits tile_limits = {1024, 600 << 10, 256, 512, side, side};
constexpr BlockLimits vector_limits = {1024, 300 << 10, 256, 384, side, side};

// Between AMX instructions, prefetches the next operands and writes out finished rows.
struct InterleavedWork {
  TRIAX_BF16_INLINE void operator()() {
    next_a.advance();
    next_b.advance();
    out.advance();
    writer.write(rows_per_step);
  }

  TileWriter writer;
  int64_t rows_per_step = side;
  Prefetcher next_a;
  Prefetcher next_b;
  Prefetcher out;
};

class BlockedProduct {
 public:
  BlockedProduct(Unit unit, const Matmul& op, Scratch& scratch)
      : unit_(unit), op_(op), blocking_(op, unit == Unit::tiles ? tile_limits : vector_limits) {
    const int64_t steps = blocking_.depth() / side;
    const int64_t panels = blocking_.width() / side;
    const int64_t blocks = steps + steps * panels;
    const int64_t tiles = 2 + (blocking_.cuts_depth() ? blocking_.height() / side * panels : 0);
    static_assert(sizeof(AccumulatorTile) == 2 * sizeof(PackedBlock));
    a_strip_ = scratch.reserve<PackedBlock>(blocks + 2 * tiles);
    b_piece_ = a_strip_ + steps;
    finished_ = reinterpret_cast<AccumulatorTile*>(a_strip_ + blocks);
    partial_sums_ = finished_ + 2;
  }

  TRIAX_BF16 void run() const {
    const TileScope scope(unit_);
    InterleavedWork between_steps{.writer = {op_, finished_}};
    for (int64_t index = 0; index < blocking_.pieces(); ++index) {
      const bool is_last = index + 1 == blocking_.pieces();
      run_piece(blocking_.piece(index), is_last ? Piece() : blocking_.piece(index + 1),
                between_steps);
    }
    between_steps.writer.write(side);
  }

 private:
  static Range strip_from(int64_t first, Range all) {
    return intersect({first, first + side}, all);
  }

  Tensor of_a(Range rows, Range depth) const {
    return stored_block(op_.a, op_.transpose_a, rows, depth);
  }

  Tensor of_b(const Piece& piece) const {
    return stored_block(op_.b, op_.transpose_b, piece.depth, piece.cols);
  }

  TRIAX_BF16_INLINE void run_piece(const Piece& piece, const Piece& next,
                                   InterleavedWork& between_steps) const {
    const int64_t steps = ceil_div(piece.depth.size(), side);
    const int64_t calls = std::max<int64_t>(1, steps - 1);
    const int64_t strip_calls = calls * ceil_div(piece.cols.size(), side);
    const bool finishes = piece.depth.end == blocking_.whole_depth();
    pack_right(of_b(piece), op_.transpose_b, b_piece_);
    between_steps.rows_per_step = ceil_div(side, calls);
    // A piece of b that has the whole depth fills the cache, so the next is not prefetched.
    if (blocking_.cuts_depth()) {
      between_steps.next_b = {of_b(next), strip_calls * ceil_div(piece.rows.size(), side)};
    }
    AccumulatorTile* sums = partial_sums_;
    for (int64_t row = piece.rows.begin; row < piece.rows.end; row += side) {
      const Range rows = strip_from(row, piece.rows);
      pack_left(of_a(rows, piece.depth), op_.transpose_a, a_strip_);
      between_steps.next_a = {rows.end < piece.rows.end
                                  ? of_a(strip_from(rows.end, piece.rows), piece.depth)
                                  : of_a(strip_from(next.rows.begin, next.rows), next.depth),
                              strip_calls};
      const PackedBlock* panel = b_piece_;
      for (int64_t col = piece.cols.begin; col < piece.cols.end; col += side, panel += steps) {
        if (finishes) {
          between_steps.out = {stored_block(op_.out, false, rows, strip_from(col, piece.cols)),
                               calls};
        }
        if (steps == 1) between_steps();
        multiply_blocks(unit_, a_strip_, panel, steps, piece.depth.begin > 0 ? sums : nullptr,
                        finishes ? between_steps.writer.spare() : *sums, between_steps);
        if (finishes) between_steps.writer.start(row, col);
        if (blocking_.cuts_depth()) ++sums;
      }
    }
  }

  Unit unit_;
  const Matmul& op_;
  Blocking blocking_;
  PackedBlock* a_strip_;
  PackedBlock* b_piece_;
  AccumulatorTile* finished_;
  AccumulatorTile* partial_sums_;
};

}  // namespace

bool claim_tiles() {
  constexpr int request_permission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int tile_data = 18;               // XFEATURE_XTILEDATA
  constexpr unsigned amx_bf16 = 1 << 22;
  unsigned words[4] = {};
  __get_cpuid_count(7, 0, &words[0], &words[1], &words[2], &words[3]);
  return (words[3] & amx_bf16) != 0 && syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
}

void multiply(Unit unit, const Matmul& op, Scratch& scratch) {
  const Range rows{0, op.out.rows};
  const int64_t streamed = has_few_rows(unit, op) ? op.out.cols / side * side : 0;
  if (streamed > 0) multiply_few_rows(unit, restricted(op, {rows, {0, streamed}}), scratch);
  if (streamed == op.out.cols) return;
  BlockedProduct(unit, restricted(op, {rows, {streamed, op.out.cols}}), scratch).run();
}

}  // namespace triax::runtime::cpu::packed
