// Matrix products in int16 or int8 arithmetic, on quantised panels. A part of kernels.cpp.
//
// A panel's dot products are exact. They are scaled, and added in fp32 in the order of the depth,
// so an element's bits depend on its own row and column alone.

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_AVX3_DL
HWY_BEFORE_NAMESPACE();
namespace triax::runtime::cpu::HWY_NAMESPACE {
namespace {

constexpr int word_tile_rows = has_vnni ? 8 : 4;
constexpr int64_t word_tile_cols = 2 * word_lanes;

// total + sums × both scales
HWY_INLINE WordFloats add_scaled(WordFloats total, Words sums, int32_t left_scale,
                                 WordFloats right_scales) {
  const WordFloats scaled =
      hn::Mul(hn::ConvertTo(word_floats, sums), as_floats(splat_word(left_scale)));
  return hn::MulAdd(scaled, right_scales, total);
}

// A tile of the result, from the lanes at `left` and `right`.
struct WordTile {
  const int32_t* left;
  const int32_t* right;
  int64_t depth;
  int64_t next_vector;  // the distance to the right lanes of the tile's second vector
};

#if HWY_TARGET == HWY_AVX3
template <typename Integer, int vectors>
HWY_INLINE void multiply_words(const WordTile& tile, Words (&sums)[word_tile_rows][vectors]) {
  constexpr bool is_int8 = sizeof(Integer) == 1;
  TRIAX_UNROLLED for (int v = 0; v < vectors; ++v) {
    const int32_t* correction = tile.right + v * tile.next_vector + correction_line;
    TRIAX_UNROLLED for (auto& row : sums) row[v] =
        is_int8 ? hn::Load(words, correction) : splat_word(0);
  }
  const int64_t end =
      first_pair_line + round_up(tile.depth, depth_unit) * sizeof(Integer) / 4 * panel_width;
  _Pragma("GCC unroll 2") for (int64_t line = first_pair_line; line < end; line += panel_width) {
    Words across[vectors];
    TRIAX_UNROLLED for (int v = 0; v < vectors; ++v) {
      across[v] = hn::Load(words, tile.right + v * tile.next_vector + line);
    }
    TRIAX_UNROLLED for (int row = 0; row < word_tile_rows; ++row) {
      const Words down = splat_word(tile.left[line + row]);
      TRIAX_UNROLLED for (int v = 0; v < vectors; ++v) {
        (is_int8 ? add_byte_products : add_pair_products)(down, across[v], sums[row][v]);
      }
    }
  }
}
#else
// sums[v] += (a0 + b[1][v]) · (a1 + b[0][v])
HWY_INLINE void add_winograd_terms(Words a0, Words a1, const Words (&b)[2][2], Words (&sums)[2]) {
  TRIAX_UNROLLED for (int v = 0; v < 2; ++v) {
    add_pair_products(add_halves(a0, b[1][v]), add_halves(a1, b[0][v]), sums[v]);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
    asm("" : "+x"(sums[v].raw));  // GCC would regroup the additions, and run out of registers
#endif
  }
}

// It uses Winograd's inner product,
//   a0·b0 + a1·b1 = (a0 + b1)·(a1 + b0) - a0·a1 - b0·b1,
// whose last two terms are the panels' corrections. That trades half of the multiplications for
// additions, which more of a core's pipelines can do. The sums may wrap round on the way.
template <std::same_as<int16_t> Integer>
HWY_INLINE void multiply_words(const WordTile& tile, Words (&sums)[word_tile_rows][2]) {
  TRIAX_UNROLLED for (int i = 0; i < 2 * word_tile_rows; ++i) {
    sums[i / 2][i % 2] =
        hn::Add(splat_word(tile.left[correction_line + i / 2]),
                hn::Load(words, tile.right + correction_line + i % 2 * word_lanes));
  }
  const int32_t* a = tile.left + first_pair_line;
  const int32_t* const end = tile.right + words_in_panel(tile.depth);
  for (const int32_t* b = tile.right + first_pair_line; b < end;) {
    TRIAX_UNROLLED for (int step = 0; step < depth_unit / 4; ++step) {
      Words across[2][2];
      TRIAX_UNROLLED for (int i = 0; i < 4; ++i) {
        across[i / 2][i % 2] = hn::Load(words, b + i / 2 * panel_width + i % 2 * word_lanes);
      }
      TRIAX_UNROLLED for (int row = 0; row < word_tile_rows; ++row) {
        add_winograd_terms(splat_word(a[row]), splat_word(a[panel_width + row]), across, sums[row]);
      }
      a += 2 * panel_width;
      b += 2 * panel_width;
    }
  }
}
#endif

template <typename Integer, int vectors>
HWY_INLINE void write_word_tile(const WordTile& tile, float* out, int64_t stride, bool accumulate) {
  Words sums[word_tile_rows][vectors];
  multiply_words<Integer>(tile, sums);
  TRIAX_UNROLLED for (int row = 0; row < word_tile_rows; ++row) {
    TRIAX_UNROLLED for (int v = 0; v < vectors; ++v) {
      float* const to = out + row * stride + v * word_lanes;
      const Words scales = hn::Load(words, tile.right + v * tile.next_vector + scale_line);
      const WordFloats total = accumulate ? hn::LoadU(word_floats, to) : splat_float(0);
      hn::StoreU(add_scaled(total, sums[row][v], tile.left[scale_line + row], as_floats(scales)),
                 word_floats, to);
    }
  }
}

// Calls meanwhile(right panel, tile's row) before each tile.
template <typename Integer, typename Work>
HWY_NOINLINE void multiply_word_tiles(const PanelProduct& op, Work& meanwhile) {
  const int64_t size = words_in_panel(op.depth);
  const Tensor out = op.out;
  for (uint64_t col = 0; col < out.cols; col += word_tile_cols) {
    const int32_t* right = op.right + col / panel_width * size + col % panel_width;
    for (uint64_t row = 0; row < out.rows; row += word_tile_rows) {
      meanwhile(right, row);
      const WordTile tile{op.left + row / panel_width * size + row % panel_width, right, op.depth,
                          has_vnni ? size : word_lanes};
      float* const to = out.row<float>(row) + col;
      if (has_vnni && col + panel_width >= out.cols) {
        write_word_tile<Integer, has_vnni ? 1 : 2>(tile, to, out.stride, op.accumulate);
      } else {
        write_word_tile<Integer, 2>(tile, to, out.stride, op.accumulate);
      }
    }
  }
}

void multiply_panels(const PanelProduct& op) {
  const auto nothing = [](const int32_t*, int64_t) {};
  multiply_word_tiles<int16_t>(op, nothing);
}

// Adds the bias or the earlier result to finished sums, and stores them as a block of the result.
void write_sums(const Matmul& op, const Tensor& sums, Range rows, Range cols) {
  with_type_of(op.out, [&]<typename T>(T) HWY_ATTR {
    const Bf16* bias = op.bias ? op.bias.row<Bf16>(0) + cols.begin : nullptr;
    const bool accumulates = op.accumulate;
    for (int64_t row = 0; row < rows.size(); ++row) {
      const float* from = sums.row<float>(row);
      T* to = op.out.row<T>(rows.begin + row) + cols.begin;
      for_vectors({0, cols.size()}, [&](auto at) TRIAX_VECTOR_LAMBDA {
        Vector total = at.load(from);
        if (bias != nullptr) total = hn::Add(total, at.load(bias));
        at.store(accumulates ? hn::Add(total, at.load(to)) : total, to);
      });
    }
  });
}

template <typename Integer, bool is_left>
void quantize_operand(const Tensor& in, bool depth_runs_down, int32_t* panels) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (sizeof(Integer) == 1) {
    return fill_panels(in, depth_runs_down, panels, quantize_panel_to_int8<is_left>);
  }
#endif
  quantize_panels(in, depth_runs_down, panels);
}

template <typename Integer>
void prepare_left(const Matmul& op, Range rows, Range depth, int32_t* panels) {
  quantize_operand<Integer, true>(stored_block(op.a, op.transpose_a, rows, depth), op.transpose_a,
                                  panels);
}

template <typename Integer>
void prepare_right(const Matmul& op, Range depth, Range cols, int32_t* panels) {
  const Tensor b = stored_block(op.b, op.transpose_b, depth, cols);
  if (!op.b_scales) return quantize_operand<Integer, false>(b, !op.transpose_b, panels);
  widen_panels(b,
               op.b_scales.slice_rows(cols.begin, b.rows).slice_cols(depth.begin / scaled_depth, 1),
               panels);
}

// The part of `all` that starts at `first`, and has at most `most`.
Range part_from(int64_t first, int64_t most, Range all) {
  return intersect({first, first + most}, all);
}

// The words that hold `width` rows or columns for each scaled block of `depth`.
int64_t words_for(int64_t width, int64_t depth) {
  return ceil_div(width, panel_width) * ceil_div(depth, scaled_depth) *
         words_in_panel(scaled_depth);
}

// A quantised piece of b stays in the L2 and L3 caches. Two panels of a stay in the L1 cache while
// they are multiplied with each of its panels.
template <typename Integer>
class IntegerProduct {
 public:
  IntegerProduct(const Matmul& op, Scratch& scratch)
      : op_(op), blocking_(op, limits), band_rows_(op.transpose_a ? 8 * strip_rows : strip_rows) {
    const int64_t left_words = words_for(band_rows_, blocking_.depth());
    const int64_t right_words = words_for(blocking_.width(), blocking_.depth());
    const int64_t rows = blocking_.cuts_depth() ? blocking_.height() : strip_rows;
    const int64_t stride = blocking_.width() + panel_width;  // an odd number of cache lines
    left_ = scratch.reserve<int32_t>(left_words + right_words + rows * stride);
    right_ = left_ + left_words;
    sums_ = Tensor::dense(right_ + right_words, DType::fp32, rows, stride);
  }

  void run() {
    for (int64_t index = 0; index < blocking_.pieces(); ++index) {
      const bool is_last = index + 1 == blocking_.pieces();
      run_piece(blocking_.piece(index), is_last ? Piece() : blocking_.piece(index + 1));
    }
  }

  HWY_INLINE void operator()(const int32_t* right, int64_t row) {
    constexpr int64_t share = words_in_panel(scaled_depth) / strip_rows;
    const int32_t* next = right + panel_size_ + row * share;
    TRIAX_UNROLLED for (int64_t at = 0; at < word_tile_rows * share && !has_vnni;
                        at += panel_width) {
      __builtin_prefetch(next + at);
    }
    next_a_.advance();
    next_b_.advance();
    out_.advance();
  }

 private:
  static constexpr int64_t strip_rows = 2 * panel_width;
  static constexpr BlockLimits limits = {4 * scaled_depth, 768 << 10,   scaled_depth, 768,
                                         strip_rows,       scaled_depth};

  static int64_t tiles_in(Range rows, Range cols, Range depth) {
    return ceil_div(rows.size(), word_tile_rows) * ceil_div(cols.size(), word_tile_cols) *
           ceil_div(depth.size(), scaled_depth);
  }

  void run_piece(const Piece& piece, const Piece& next) {
    const auto& [rows, cols, depth] = piece;
    for (int64_t first = depth.begin; first < depth.end; first += scaled_depth) {
      prepare_right<Integer>(op_, part_from(first, scaled_depth, depth), cols,
                             right_ + words_for(cols.size(), first - depth.begin));
    }
    for (int64_t row = rows.begin; row < rows.end; row += band_rows_) {
      const Range band = part_from(row, band_rows_, rows);
      for (int64_t first = depth.begin; first < depth.end; first += scaled_depth) {
        prepare_left<Integer>(op_, band, part_from(first, scaled_depth, depth),
                              left_ + words_for(band_rows_, first - depth.begin));
      }
      const bool is_last = band.end == rows.end;
      const Range next_band = is_last ? part_from(next.rows.begin, band_rows_, next.rows)
                                      : part_from(band.end, band_rows_, rows);
      const int64_t tiles = tiles_in(band, cols, depth);
      next_a_ = {stored_block(op_.a, op_.transpose_a, next_band, is_last ? next.depth : depth),
                 tiles};
      if (is_last) next_b_ = {stored_block(op_.b, op_.transpose_b, next.depth, next.cols), tiles};
      for (int64_t first = band.begin; first < band.end; first += strip_rows) {
        run_strip(piece, part_from(first, strip_rows, band), (first - band.begin) / panel_width);
      }
    }
  }

  // `left_panel` counts within the band.
  void run_strip(const Piece& piece, Range rows, int64_t left_panel) {
    const Range cols = piece.cols;
    const bool finishes = piece.depth.end == blocking_.whole_depth();
    if (finishes) {
      out_ = {stored_block(op_.out, false, rows, cols), tiles_in(rows, cols, piece.depth)};
    }
    const int64_t first_row = blocking_.cuts_depth() ? rows.begin - piece.rows.begin : 0;
    const Tensor sums = sums_.slice_rows(first_row, rows.size()).slice_cols(0, cols.size());
    for (int64_t done = 0; done < piece.depth.size(); done += scaled_depth) {
      const int64_t depth = std::min(scaled_depth, piece.depth.size() - done);
      panel_size_ = words_in_panel(depth);
      multiply_word_tiles<Integer>(
          {.left = left_ + words_for(band_rows_, done) + left_panel * panel_size_,
           .right = right_ + words_for(cols.size(), done),
           .depth = depth,
           .out = sums,
           .accumulate = piece.depth.begin + done > 0},
          *this);
    }
    if (finishes) write_sums(op_, sums, rows, cols);
  }

  const Matmul& op_;
  Blocking blocking_;
  int64_t band_rows_;  // of a that are quantised at once; a transposed a is read in long runs
  int32_t* left_;
  int32_t* right_;
  Tensor sums_;
  int64_t panel_size_ = 0;
  Prefetcher next_a_;
  Prefetcher next_b_;
  Prefetcher out_;
};

}  // namespace
}  // namespace triax::runtime::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
