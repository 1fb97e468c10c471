// Matrix products in fp32 arithmetic. A part of kernels.cpp.
//
// The result is built in microtiles that live in registers. A strip of a (micro_rows rows) stays in
// the L1 cache while it is multiplied with each panel of b (micro_cols columns) in a block that
// fills a third of the L2 cache. b is always packed; a only if it is transposed or bf16.

HWY_BEFORE_NAMESPACE();
namespace triax::runtime::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t micro_rows = 6;
constexpr int64_t vector_registers =
    HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX3_DL || HWY_ARCH_ARM_A64 ? 32 : 16;
constexpr int64_t micro_vectors = vector_registers / 8;
constexpr int64_t micro_cols = micro_vectors * lanes;
constexpr int64_t most_depth = 384;
constexpr int64_t most_packed_rows = 192 * micro_rows;

// Where the operands of a block, or of one microtile, lie. All distances are in floats.
struct Operands {
  const float* a;
  int64_t a_row;    // to the next row within a strip
  int64_t a_step;   // to the next depth
  int64_t a_strip;  // to the next strip
  const float* b;
  int64_t b_step;
  int64_t b_panel;
  const float* start;  // added to the product: null, `out`, or a bias with a stride of 0
  int64_t start_stride;
  float* out;
  int64_t out_stride;
  int64_t depth;
};

// The microtile that starts at `a`, `b`, `start` and `out`.
template <int rows, int vectors>
HWY_INLINE void multiply_microtile(const Operands& at, const float* a, const float* b,
                                   const float* start, float* out) {
  const int64_t a_row = at.a_row;
  const int64_t a_step = at.a_step;
  const int64_t b_step = at.b_step;
  Vector sums[rows][vectors];
  TRIAX_UNROLLED for (int row = 0; row < rows; ++row) {
    TRIAX_UNROLLED for (int v = 0; v < vectors; ++v) {
      sums[row][v] = splat(0);
      if (v * lanes * sizeof(float) % cache_line == 0) {
        __builtin_prefetch(out + row * at.out_stride + v * lanes, 1);
      }
    }
  }
  for (int64_t left = at.depth; left > 0; --left, a += a_step, b += b_step) {
    Vector across[vectors];
    TRIAX_UNROLLED for (int v = 0; v < vectors; ++v) across[v] = hn::LoadU(floats, b + v * lanes);
    TRIAX_UNROLLED for (int row = 0; row < rows; ++row) {
      const Vector down = splat(a[row * a_row]);
      TRIAX_UNROLLED for (int v = 0; v < vectors; ++v) {
        sums[row][v] = hn::MulAdd(down, across[v], sums[row][v]);
      }
    }
  }
  const int64_t start_stride = at.start_stride;
  const int64_t out_stride = at.out_stride;
  if (start != nullptr) {
    TRIAX_UNROLLED for (int row = 0; row < rows; ++row) {
      TRIAX_UNROLLED for (int v = 0; v < vectors; ++v) {
        const Vector before = hn::LoadU(floats, start + row * start_stride + v * lanes);
        sums[row][v] = hn::Add(sums[row][v], before);
      }
    }
  }
  TRIAX_UNROLLED for (int row = 0; row < rows; ++row) {
    TRIAX_UNROLLED for (int v = 0; v < vectors; ++v) {
      hn::StoreU(sums[row][v], floats, out + row * out_stride + v * lanes);
    }
  }
}

// The columns after a strip's last whole panel, a vector at a time through a padded microtile.
template <int rows>
HWY_NOINLINE void multiply_edge(const Operands& at, const float* b, Range cols) {
  Operands padded = at;
  padded.out_stride = lanes;
  for (int64_t col = cols.begin; col < cols.end; col += lanes, b += lanes) {
    float microtile[rows * lanes];
    multiply_microtile<rows, 1>(padded, at.a, b, nullptr, microtile);
    const int64_t count = std::min(lanes, cols.end - col);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < count; ++i) {
        const float start = at.start != nullptr ? at.start[row * at.start_stride + col + i] : 0;
        at.out[row * at.out_stride + col + i] = microtile[row * lanes + i] + start;
      }
    }
  }
}

// Prefetches a few lines of the next strip, which may come from memory, from depth `first` on.
// Gives the depth to go on from.
HWY_INLINE int64_t prefetch_next_strip(const Operands& at, int64_t first) {
  constexpr int64_t line = cache_line / sizeof(float);
  const int64_t end = std::min(at.depth, first + 4 * line);
  const int64_t apart = at.a_step == 1 ? at.a_row : at.depth;  // a packed strip is one run
  for (; first < end; first += line) {
    TRIAX_UNROLLED for (int row = 0; row < micro_rows; ++row) {
      __builtin_prefetch(at.a + at.a_strip + row * apart + first, 0, 2);
    }
  }
  return first;
}

template <int rows>
HWY_NOINLINE void multiply_strip(const Operands& at, int64_t cols) {
  const float* b = at.b;
  int64_t prefetched = 0;
  int64_t col = 0;
  for (; col + micro_cols <= cols; col += micro_cols, b += at.b_panel) {
    const float* start = at.start != nullptr ? at.start + col : nullptr;
    prefetched = prefetch_next_strip(at, prefetched);
    multiply_microtile<rows, micro_vectors>(at, at.a, b, start, at.out + col);
  }
  if (col < cols) multiply_edge<rows>(at, b, {col, cols});
}

void multiply_block(Operands at, int64_t rows, int64_t cols) {
  static constexpr void (*by_rows[micro_rows])(const Operands&, int64_t) = {
      multiply_strip<1>, multiply_strip<2>, multiply_strip<3>,
      multiply_strip<4>, multiply_strip<5>, multiply_strip<6>};
  for (int64_t row = 0; row < rows; row += micro_rows) {
    by_rows[std::min(micro_rows, rows - row) - 1](at, cols);
    at.a += at.a_strip;
    at.out += micro_rows * at.out_stride;
    if (at.start != nullptr) at.start += micro_rows * at.start_stride;
  }
}

void read_a_in_place(const Tensor& a, bool transposed, Operands& at) {
  at.a = a.row<float>(0);
  at.a_row = transposed ? 1 : a.stride;
  at.a_step = transposed ? a.stride : 1;
  at.a_strip = micro_rows * at.a_row;
}

void write_to(const Tensor& out, bool accumulate, Operands& at) {
  at.out = out.row<float>(0);
  at.out_stride = out.stride;
  at.start = accumulate ? at.out : nullptr;
  at.start_stride = out.stride;
}

void start_from_bias(const float* bias, Operands& at) {
  at.start = bias;
  at.start_stride = 0;
}

void multiply_tiles(const Matmul& op) {
  Operands at{
      .b = op.b.row<float>(0), .b_step = op.b.stride, .b_panel = micro_cols, .depth = op.b.rows};
  read_a_in_place(op.a, op.transpose_a, at);
  write_to(op.out, op.accumulate, at);
  multiply_block(at, op.out.rows, op.out.cols);
}

// Cuts `in` into panels of `width` columns, each stored [in.rows, width], the last padded by zeros.
template <int64_t width, typename T>
void pack_columns(const Tensor in, float* packed) {
  // Vectors that overlap cover a width that is no power of two.
  const hn::CappedTag<float, width == micro_rows ? 4 : lanes> tag;
  constexpr int64_t step = hn::MaxLanes(tag);
  constexpr int64_t rows_at_once = 8;  // few enough streams to prefetch, yet whole lines to write
  for (int64_t first = 0; first < in.rows; first += rows_at_once) {
    const int64_t end = std::min(in.rows, first + rows_at_once);
    for (int64_t col = 0; col < in.cols; col += width) {
      const int64_t count = in.cols - col;
      for (int64_t row = first; row < end; ++row) {
        const T* from = in.row<T>(row) + col;
        float* to = packed + col * in.rows + row * width;
        __builtin_prefetch(from + rows_at_once * in.stride);
        if (count < width) {
          for (int64_t i = 0; i < width; ++i) to[i] = i < count ? widen(from[i]) : 0;
          continue;
        }
        TRIAX_UNROLLED for (int64_t i = 0; i < width; i += step) {
          const int64_t offset = std::min(i, width - step);
          store_as(tag, load_as(tag, from + offset), to + offset);
        }
      }
    }
  }
}

// As pack_columns<micro_cols> of the transpose of `in`.
template <typename T>
void pack_rows(const Tensor in, float* packed) {
  for (int64_t row = 0; row < round_up(in.rows, micro_cols); row += 4) {
    float* to = packed + row / micro_cols * micro_cols * in.cols + row % micro_cols;
    int64_t col = 0;
    if (micro_cols % 4 == 0 && row + 4 <= in.rows) {
      for (const T* from = in.row<T>(row); col + 4 <= in.cols; col += 4) {
        __builtin_prefetch(from + (4 + col / 4 % 4) * in.stride + col);
        transpose_4x4(from + col, in.stride, to + col * micro_cols, micro_cols);
      }
    }
    for (int64_t r = row; r < std::min(row + 4, round_up(in.rows, micro_cols)); ++r) {
      float* lane = packed + r / micro_cols * micro_cols * in.cols + r % micro_cols;
      for (int64_t c = col; c < in.cols; ++c) {
        lane[c * micro_cols] = r < in.rows ? widen(in.row<T>(r)[c]) : 0;
      }
    }
  }
}

void prepare_a(const Tensor& a, bool transposed, float* packed, Operands& at) {
  if (transposed) {
    with_type_of(a, [&]<typename T>(T) { pack_columns<micro_rows, T>(a, packed); });
    read_a_in_place(Tensor::dense(packed, DType::fp32, a.rows, micro_rows), true, at);
    at.a_strip = micro_rows * a.rows;
  } else if (a.dtype == DType::bf16) {
    const Tensor widened = Tensor::dense(packed, DType::fp32, a.rows, a.cols);
    copy(a, widened);
    read_a_in_place(widened, false, at);
  } else {
    read_a_in_place(a, false, at);
  }
}

void prepare_b(const Tensor& b, bool transposed, float* packed, Operands& at) {
  with_type_of(b, [&]<typename T>(T) {
    if (transposed) {
      pack_rows<T>(b, packed);
    } else {
      pack_columns<micro_cols, T>(b, packed);
    }
  });
  at.b = packed;
  at.b_step = micro_cols;
  at.b_panel = micro_cols * at.depth;
}

// The size of the fewest equal pieces of at most `most` that cover `total`, rounded up.
int64_t piece_size(int64_t total, int64_t most, int64_t multiple) {
  if (total == 0) return multiple;
  return round_up(ceil_div(total, ceil_div(total, most)), multiple);
}

int64_t floats_in_block_of_b() {
  static const int64_t l2_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);  // 0 or less if unknown
  return (l2_bytes > 0 ? std::clamp<int64_t>(l2_bytes, 256 << 10, 2 << 20) : 512 << 10) / 3 /
         sizeof(float);
}

void multiply_packed(const Matmul& op, Scratch& panels) {
  const int64_t m = op.out.rows;
  const int64_t n = op.out.cols;
  const int64_t k = op.depth();
  const bool packs_a = op.transpose_a || op.a.dtype == DType::bf16;
  const int64_t depth = piece_size(k, most_depth, widest_vector);
  const int64_t height = packs_a ? piece_size(m, most_packed_rows, micro_rows) : m;
  const int64_t width = piece_size(n, floats_in_block_of_b() / depth, micro_cols);
  float* const packed_b =
      panels.reserve<float>((depth + 1) * width + (packs_a ? height * depth : 0));
  float* const packed_a = packed_b + depth * width;
  float* const bias = packed_a + (packs_a ? height * depth : 0);

  Operands at{};
  for (int64_t row = 0; row < m; row += height) {
    const Range rows{row, std::min(m, row + height)};
    for (int64_t first = 0; first == 0 || first < k; first += depth) {
      const Range inner{first, std::min(k, first + depth)};
      at.depth = inner.size();
      prepare_a(stored_block(op.a, op.transpose_a, rows, inner), op.transpose_a, packed_a, at);
      for (int64_t col = 0; col < n; col += width) {
        const Range cols{col, std::min(n, col + width)};
        prepare_b(stored_block(op.b, op.transpose_b, inner, cols), op.transpose_b, packed_b, at);
        write_to(stored_block(op.out, false, rows, cols), op.accumulate || first > 0, at);
        if (op.bias && first == 0) {
          copy(op.bias.slice_cols(col, cols.size()),
               Tensor::dense(bias, DType::fp32, 1, cols.size()));
          start_from_bias(bias, at);
        }
        multiply_block(at, rows.size(), cols.size());
      }
    }
  }
}

// Reading more rows of b at once than this slows the processor's prefetcher by a quarter.
constexpr hn::CappedTag<float, 8> streams;
using Streams = hn::Vec<decltype(streams)>;
constexpr int64_t streamed_cols = hn::MaxLanes(streams);

// The columns that 16 bytes of a row hold.
template <typename T>
constexpr int column_run = HWY_TARGET == HWY_SCALAR ? 4 : 16 / sizeof(T);

// Calls visit(k, column k of a matrix, with a row in each lane) for the first column_run columns.
template <typename T, typename Visit>
HWY_INLINE void for_columns(const T* from, int64_t stride, const Visit& visit) {
  Streams columns[4];
#if HWY_TARGET != HWY_SCALAR
  if constexpr (std::is_same_v<T, Bf16>) {
    const hn::RebindToSigned<decltype(streams)> bits;
    load_pairs(streams, from, stride, columns);
    TRIAX_UNROLLED for (int i = 0; i < 4; ++i) {
      const auto pair = hn::BitCast(bits, columns[i]);
      visit(2 * i, hn::BitCast(streams, hn::ShiftLeft<16>(pair)));
      visit(2 * i + 1, hn::BitCast(streams, hn::And(pair, hn::Set(bits, -0x10000))));
    }
    return;
  }
#endif
  load_columns(streams, from, stride, columns);
  TRIAX_UNROLLED for (int k = 0; k < 4; ++k) visit(k, columns[k]);
}

// A microtile of a · bᵀ over a part of the depth, with b transposed in registers. `next` is
// prefetched at the pace at which b is read.
template <int rows, typename T>
HWY_INLINE void multiply_streamed(const Operands& at, const T* b, const T* next, int64_t col) {
  constexpr int run = column_run<T>;
  const float* a = at.a;
  Streams sums[rows];
  TRIAX_UNROLLED for (Streams& sum : sums) sum = hn::Zero(streams);
  for (const T* const end = b + at.depth; b < end; b += run, a += run * rows) {
    TRIAX_UNROLLED for (int64_t i = 0; i < run * streamed_cols; i += cache_line / sizeof(T)) {
      __builtin_prefetch(next + i, 0, 2);
    }
    next += run * streamed_cols;
    for_columns(b, at.b_step, [&](int k, Streams column) TRIAX_VECTOR_LAMBDA {
      TRIAX_UNROLLED for (int row = 0; row < rows; ++row) {
        sums[row] = hn::MulAdd(hn::Set(streams, a[k * rows + row]), column, sums[row]);
      }
    });
  }
  TRIAX_UNROLLED for (int row = 0; row < rows; ++row) {
    if (at.start != nullptr) {
      sums[row] = hn::Add(sums[row], hn::LoadU(streams, at.start + row * at.start_stride + col));
    }
    hn::StoreU(sums[row], streams, at.out + row * at.out_stride + col);
  }
}

// a · bᵀ with b read once, straight from memory, for whole microtiles and a depth that 16 divides.
// It adds the same terms in the same order as multiply_packed.
template <int rows, typename T>
void multiply_few_rows(const Matmul& op, Scratch& scratch) {
  const int64_t k = op.a.cols;
  auto* const a = scratch.reserve<float>(k * rows + op.out.cols);  // transposed
  for (int64_t i = 0; i < k * rows; ++i) a[i] = widen(op.a.row<T>(i % rows)[i / rows]);
  float* const bias = a + k * rows;
  if (op.bias) copy(op.bias, Tensor::dense(bias, DType::fp32, 1, op.out.cols));
  const int64_t depth = piece_size(k, most_depth, widest_vector);
  for (int64_t col = 0; col < op.out.cols; col += streamed_cols) {
    const T* const next = op.b.row<T>(col + streamed_cols);
    for (int64_t first = 0; first < k; first += depth) {
      Operands at{
          .a = a + first * rows, .b_step = op.b.stride, .depth = std::min(depth, k - first)};
      write_to(op.out, op.accumulate || first > 0, at);
      if (op.bias && first == 0) start_from_bias(bias, at);
      multiply_streamed<rows>(at, op.b.row<T>(col) + first, next + first * streamed_cols, col);
    }
  }
}

void multiply(const Matmul& op, Scratch& panels) {
  const bool is_thin = op.out.rows <= few_rows && op.transpose_b && !op.transpose_a &&
                       op.depth() > 0 && op.depth() % 16 == 0;
  const Range rows{0, op.out.rows};
  const int64_t streamed = is_thin ? op.out.cols / streamed_cols * streamed_cols : 0;
  if (streamed > 0) {
    with_type_of(op.b, [&]<typename T>(T) {
      static constexpr void (*by_rows[few_rows])(const Matmul&, Scratch&) = {
          multiply_few_rows<1, T>, multiply_few_rows<2, T>, multiply_few_rows<3, T>,
          multiply_few_rows<4, T>, multiply_few_rows<5, T>, multiply_few_rows<6, T>,
          multiply_few_rows<7, T>, multiply_few_rows<8, T>};
      by_rows[rows.end - 1](restricted(op, {rows, {0, streamed}}), panels);
    });
  }
  if (streamed < op.out.cols)
    multiply_packed(restricted(op, {rows, {streamed, op.out.cols}}), panels);
}

}  // namespace
}  // namespace triax::runtime::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
