// Tensor parallelism with the bits of one rank.
//
// Where tensor ranks would each sum a part of a product's depth, they instead join both operands
// and each compute the whole sums of some tokens. All functions are collective over tensor ranks.
#pragma once

#include <cstdint>
#include <vector>

#include "model/layers/context.h"

namespace triax::model {

// The lengths of the runs that make up a split side of a whole matrix. Ranks split each run alone.
using Segments = std::vector<int64_t>;

// This rank's part of so many rows.
Range share_of(int64_t rows, const Context& context);

// Fills `whole` from each rank's rows, which are dense and may lie in their place already.
void join_rows(const Tensor& own, const Segments& segments, const Tensor& whole,
               const Context& context);
runtime::Buffer join_rows(const Tensor& own, const Segments& segments, const Context& context);

// Some `rows` of the whole. The segments divide evenly.
runtime::Buffer join_columns(const Tensor& own, const Segments& segments, Range rows,
                             const Context& context);

// a · b for all tokens, from this rank's part of the depth of each.
runtime::Buffer unsplit_product(const Tensor& a, const Tensor& b, bool transpose_b,
                                const Segments& depth, const Context& context);

}  // namespace triax::model
