// Integer products of a few rows with bᵀ, as in decoding. A part of kernels.cpp.
//
// b is read once, straight from memory, and each of its rows is quantised in registers. The scales
// and the integers are those that its panels would have, so the result has the same bits.

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_AVX3_DL
HWY_BEFORE_NAMESPACE();
namespace triax::runtime::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t pair_lanes = 2 * word_lanes;

// A vector for each of word_lanes rows.
struct LaneSquare {
  HWY_INLINE void set(int64_t row, WordFloats vector) { hn::Store(vector, word_floats, rows[row]); }

  // Lane r of the result joins all lanes of row r, in their order.
  template <typename Join>
  HWY_INLINE Words reduce(const Join& join) const {
    WordFloats columns[4];
    Words total = splat_word(0);
    TRIAX_UNROLLED for (int i = 0; i < word_lanes; ++i) {
      if (i % 4 == 0) load_columns(word_floats, rows[0] + i, word_lanes, columns);
      total = i == 0 ? as_words(columns[0]) : join(total, as_words(columns[i % 4]));
    }
    return total;
  }

  alignas(cache_line) float rows[word_lanes][word_lanes];
};

template <typename T>
HWY_INLINE Words load_words(const T* from) {
  return hn::BitCast(words, load_halves(word_halves, from));
}

// The scale of each of word_lanes rows.
HWY_INLINE WordFloats scale_rows(const Tensor& b) {
  LaneSquare all_largest;
  LaneSquare all_squares;
  for (int64_t row = 0; row < word_lanes; row += 4) {
    Words largest[4];
    WordFloats squares[4];
    TRIAX_UNROLLED for (int i = 0; i < 4; ++i) {
      largest[i] = splat_word(0);
      squares[i] = splat_float(0);
    }
    for (int64_t k = 0; k < b.cols; k += pair_lanes) {
      TRIAX_UNROLLED for (int i = 0; i < 4; ++i) {
        measure_pair(load_words(b.row<Bf16>(row + i) + k), largest[i], squares[i]);
      }
    }
    TRIAX_UNROLLED for (int i = 0; i < 4; ++i) {
      all_largest.set(row + i, as_floats(largest[i]));
      all_squares.set(row + i, squares[i]);
    }
  }
  const auto add = [](Words x, Words y) TRIAX_VECTOR_LAMBDA {
    return as_words(hn::Add(as_floats(x), as_floats(y)));
  };
  return scale_for({all_largest.reduce(larger_halves), as_floats(all_squares.reduce(add))});
}

// The rows of a, quantised: for each scaled block of the depth and each row, its scale on a line of
// its own and then its pairs.
class QuantizedRows {
 public:
  static constexpr int64_t stride = panel_width + scaled_depth / 2;

  QuantizedRows(const Tensor& a, Scratch& scratch) : rows_(round_up(a.rows, 4)) {
    constexpr int64_t panel_size = words_in_panel(scaled_depth);
    auto* const panel =
        scratch.reserve<int32_t>(panel_size + ceil_div(a.cols, scaled_depth) * rows_ * stride);
    words_ = panel + panel_size;
    for (int64_t first = 0; first < a.cols; first += scaled_depth) {
      const int64_t depth = std::min(scaled_depth, a.cols - first);
      quantize_panels(a.slice_cols(first, depth), false, panel);
      for (int64_t row = 0; row < (a.rows > 2 ? rows_ : a.rows); ++row) {
        int32_t* const to = at(row, first);
        to[0] = panel[scale_line + row];
        for (int64_t pair = 0; pair < depth / 2; ++pair) {
          to[panel_width + pair] = panel[first_pair_line + pair * panel_width + row];
        }
      }
    }
  }

  int32_t* at(int64_t row, int64_t first) const {
    return words_ + (first / scaled_depth * rows_ + row) * stride;
  }

 private:
  int64_t rows_;
  int32_t* words_;
};

// Adds to sums [rows, word_lanes] the products of rows of a with one scaled block of word_lanes
// rows of b. `next` is prefetched at the pace at which b is read.
template <int rows, typename T>
HWY_NOINLINE void add_row_products(const int32_t* a, const Tensor b, WordFloats scales,
                                   const T* next, float* sums, int64_t stride) {
  alignas(cache_line) float inverses[word_lanes];
  hn::Store(inverse_of(scales), word_floats, inverses);
  LaneSquare products[rows];
  for (int64_t col = 0; col < word_lanes; ++col, next += b.cols) {
    const T* const weights = b.row<T>(col);
    const WordFloats inverse = splat_float(inverses[col]);
    Words totals[rows];
    TRIAX_UNROLLED for (Words& total : totals) total = splat_word(0);
    for (int64_t line = 0; line < b.cols; line += 32) {
      __builtin_prefetch(next + line, 0, 2);
      TRIAX_UNROLLED for (int64_t i = 0; i < 32; i += pair_lanes) {
        Words pairs = load_words(weights + line + i);
        if constexpr (std::is_same_v<T, Bf16>) pairs = quantize_pair(pairs, inverse);
        TRIAX_UNROLLED for (int row = 0; row < rows; ++row) {
          const int32_t* inputs = a + row * QuantizedRows::stride + panel_width + (line + i) / 2;
          add_pair_products(pairs, hn::Load(words, inputs), totals[row]);
        }
      }
    }
    TRIAX_UNROLLED for (int row = 0; row < rows; ++row) products[row].set(col,
                                                                          as_floats(totals[row]));
  }
  for (int row = 0; row < rows; ++row, sums += stride) {
    const Words total =
        products[row].reduce([](Words x, Words y) TRIAX_VECTOR_LAMBDA { return hn::Add(x, y); });
    hn::StoreU(
        add_scaled(hn::LoadU(word_floats, sums), total, a[row * QuantizedRows::stride], scales),
        word_floats, sums);
  }
}

HWY_INLINE WordFloats stored_scales(const Tensor& scales, int64_t row, int64_t first) {
  alignas(cache_line) float values[word_lanes];
  TRIAX_UNROLLED for (int i = 0; i < word_lanes; ++i) {
    values[i] = scales.row<float>(row + i)[first / scaled_depth];
  }
  return hn::Load(word_floats, values);
}

// For at most panel_width rows, columns that panel_width divides, and a depth that 32 divides.
template <typename T>
void multiply_few_rows_in_int16(const Matmul& op, Scratch& scratch) {
  const QuantizedRows a(op.a, scratch);
  const int64_t m = op.out.rows;
  constexpr int64_t width = 4 * panel_width;
  for (int64_t start = 0; start < op.out.cols; start += width) {
    const Range cols = part_from(start, width, {0, op.out.cols});
    float buffer[panel_width * width];
    const Tensor sums = Tensor::dense(buffer, DType::fp32, m, width);
    std::fill_n(buffer, round_up(m, 4) * width, 0.0F);
    for (int64_t col = cols.begin; col < cols.end; col += word_lanes) {
      for (int64_t first = 0; first < op.b.cols; first += scaled_depth) {
        const Tensor b = op.b.slice_rows(col, word_lanes)
                             .slice_cols(first, std::min(scaled_depth, op.b.cols - first));
        const WordFloats scales =
            op.b_scales ? stored_scales(op.b_scales, col, first) : scale_rows(b);
        const T* next = op.b.row<T>(col + word_lanes) + first * word_lanes;
        for (int64_t row = 0; row < m; row += 8) {
          const auto add = m == 1         ? add_row_products<1, T>
                           : m == 2       ? add_row_products<2, T>
                           : m - row <= 4 ? add_row_products<4, T>
                                          : add_row_products<8, T>;
          add(a.at(row, first), b, scales, next, sums.row<float>(row) + col - start, width);
        }
      }
    }
    write_sums(op, sums, {0, m}, cols);
  }
}

void multiply_in_int16(const Matmul& op, Scratch& scratch) {
  const bool is_thin =
      op.out.rows <= panel_width && op.transpose_b && !op.transpose_a && op.depth() % 32 == 0;
  const Range rows{0, op.out.rows};
  const int64_t streamed = is_thin ? op.out.cols / panel_width * panel_width : 0;
  if (streamed > 0) {
    const auto run =
        op.b_scales ? multiply_few_rows_in_int16<int8_t> : multiply_few_rows_in_int16<Bf16>;
    run(restricted(op, {rows, {0, streamed}}), scratch);
  }
  if (streamed == op.out.cols) return;
  IntegerProduct<int16_t>(restricted(op, {rows, {streamed, op.out.cols}}), scratch).run();
}

constexpr IntegerKernels integer_table = {
    quantize_panels, multiply_panels, multiply_in_int16,
#if HWY_TARGET == HWY_AVX3
    [](const Matmul& op, Scratch& scratch) { IntegerProduct<int8_t>(op, scratch).run(); }
#else
    nullptr
#endif
};

}  // namespace
}  // namespace triax::runtime::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
