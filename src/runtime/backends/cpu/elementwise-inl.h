// Kernels that treat each element on its own. A part of kernels.cpp.

HWY_BEFORE_NAMESPACE();
namespace triax::runtime::cpu::HWY_NAMESPACE {
namespace {

template <typename In, typename Out>
HWY_INLINE void copy_row(const In* from, int64_t count, Out* to) {
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) store_as(floats, load_as(floats, from + i), to + i);
  for (; i < count; ++i) put(widen(from[i]), to + i);
}

// The processor's own prefetcher does not follow rows that are short and far apart, as a head's
// are.
HWY_INLINE void prefetch_if_short(const Tensor& matrix, int64_t row) {
  const Tensor line = matrix.slice_rows(row, 1);
  if (matrix.is_dense() || line.bytes() > 8 * cache_line) return;
  for (int64_t at = 0; at < line.bytes(); at += cache_line) __builtin_prefetch(line.data + at);
}

void copy(const Tensor& in, const Tensor& out) {
  for (int64_t row = 0; row < in.rows; ++row) {
    prefetch_if_short(in, row + 8);
    prefetch_if_short(out, row + 8);
    if (in.dtype == out.dtype) {
      std::memmove(out.slice_rows(row, 1).data, in.slice_rows(row, 1).data,
                   in.cols * size_of(in.dtype));
    } else if (in.dtype == DType::bf16) {
      copy_row(in.row<Bf16>(row), in.cols, out.row<float>(row));
    } else {
      copy_row(in.row<float>(row), in.cols, out.row<Bf16>(row));
    }
  }
}

template <typename In, typename Out>
HWY_INLINE void transpose_4x4(const In* in, int64_t in_stride, Out* out, int64_t out_stride) {
#if HWY_TARGET == HWY_SCALAR
  for (int64_t row = 0; row < 4; ++row) {
    for (int64_t col = 0; col < 4; ++col) {
      put(widen(in[row * in_stride + col]), out + col * out_stride + row);
    }
  }
#else
  const hn::Full128<float> four;
  const auto row0 = load_as(four, in);
  const auto row1 = load_as(four, in + in_stride);
  const auto row2 = load_as(four, in + 2 * in_stride);
  const auto row3 = load_as(four, in + 3 * in_stride);
  const auto left02 = hn::InterleaveLower(four, row0, row2);
  const auto left13 = hn::InterleaveLower(four, row1, row3);
  const auto right02 = hn::InterleaveUpper(four, row0, row2);
  const auto right13 = hn::InterleaveUpper(four, row1, row3);
  store_as(four, hn::InterleaveLower(four, left02, left13), out);
  store_as(four, hn::InterleaveUpper(four, left02, left13), out + out_stride);
  store_as(four, hn::InterleaveLower(four, right02, right13), out + 2 * out_stride);
  store_as(four, hn::InterleaveUpper(four, right02, right13), out + 3 * out_stride);
#endif
}

template <typename In, typename Out>
void transpose_as(const Tensor in, const Tensor out) {
  for (int64_t row = 0; row < in.rows; row += 4) {
    for (int64_t col = 0; col < in.cols; col += 4) {
      transpose_4x4(in.row<In>(row) + col, in.stride, out.row<Out>(col) + row, out.stride);
    }
  }
}

void transpose(const Tensor& in, const Tensor& out) {
  with_type_of(in, [&]<typename In>(In) {
    with_type_of(out, [&]<typename Out>(Out) { transpose_as<In, Out>(in, out); });
  });
}

void add_to(const Tensor& in, const Tensor& out) {
  with_type_of(in, [&]<typename T>(T) HWY_ATTR {
    for (int64_t row = 0; row < in.rows; ++row) {
      const T* terms = in.row<T>(row);
      float* totals = out.row<float>(row);
      for_vectors({0, in.cols}, [&](auto at) TRIAX_VECTOR_LAMBDA {
        at.store(hn::Add(at.load(totals), at.load(terms)), totals);
      });
    }
  });
}

void sum(const Sum& op, Block block) {
  with_type_of(op.out, [&]<typename T>(T) HWY_ATTR {
    const std::span<const Tensor> others = op.terms.subspan(1);
    for (int64_t row = block.rows.begin; row < block.rows.end; ++row) {
      const T* first = op.terms[0].row<T>(row);
      T* out = op.out.row<T>(row);
      for_vectors(block.cols, [&](auto at) TRIAX_VECTOR_LAMBDA {
        Vector total = at.load(first);
        for (const Tensor& term : others) total = hn::Add(total, at.load(term.row<T>(row)));
        at.store(total, out);
      });
    }
  });
}

template <typename A, typename B, typename Out>
void scaled_sum_as(const ScaledSum& op, Block block) {
  const float norm =
      op.a_squares ? std::max(std::sqrt(*op.a_squares.row<float>(0)), ScaledSum::least_norm) : 1;
  const Vector a_factor = splat(op.a_factor / norm);
  const Vector b_factor = splat(op.b_factor);
  for (int64_t row = block.rows.begin; row < block.rows.end; ++row) {
    const A* a = op.a.row<A>(row);
    const B* b = op.b ? op.b.row<B>(row) : nullptr;
    Out* out = op.out.row<Out>(row);
    for_vectors(block.cols, [&](auto at) TRIAX_VECTOR_LAMBDA {
      const Vector term = hn::Mul(at.load(a), a_factor);
      at.store(b != nullptr ? hn::MulAdd(at.load(b), b_factor, term) : term, out);
    });
  }
}

void scaled_sum(const ScaledSum& op, Block block) {
  with_type_of(op.a, [&]<typename A>(A) {
    with_type_of(op.b, [&]<typename B>(B) {
      with_type_of(op.out, [&]<typename Out>(Out) { scaled_sum_as<A, B, Out>(op, block); });
    });
  });
}

constexpr hn::RebindToUnsigned<Floats> unsigneds;
using Unsigneds = hn::Vec<decltype(unsigneds)>;

HWY_INLINE Unsigneds mix32_lanes(Unsigneds x) {
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(unsigneds, 0x85ebca6bU));
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<13>(x)), hn::Set(unsigneds, 0xc2b2ae35U));
  return hn::Xor(x, hn::ShiftRight<16>(x));
}

// Where Dropout::keeps is false, from column `col` on.
HWY_INLINE auto dropped_lanes(uint64_t row_key, int64_t col, uint32_t threshold) {
  const auto first = static_cast<uint32_t>(row_key + col);
  const Unsigneds counters = hn::Add(hn::Iota(unsigneds, 0), hn::Set(unsigneds, first));
  const Unsigneds upper_key = hn::Set(unsigneds, static_cast<uint32_t>(row_key >> 32));
  const Unsigneds draws = hn::ShiftRight<8>(mix32_lanes(hn::Xor(mix32_lanes(counters), upper_key)));
  const auto limit = hn::Set(integers, static_cast<int32_t>(threshold));
  return hn::RebindMask(floats, hn::Lt(hn::BitCast(integers, draws), limit));
}

void add_branch(const AddBranch& op, Block block) {
  with_type_of(op.out, [&]<typename T>(T) HWY_ATTR {
    const bool drops = op.dropout.probability > 0;
    const uint32_t threshold = op.dropout.threshold();
    const Vector kept = splat(1 / (1 - op.dropout.probability));
    const T* bias = op.bias.row<T>(0);
    for (int64_t row = block.rows.begin; row < block.rows.end; ++row) {
      const uint64_t row_key = op.dropout.row_key(row);
      const T* branch = op.branch.row<T>(row);
      const T* residual = op.residual ? op.residual.row<T>(row) : nullptr;
      T* out = op.out.row<T>(row);
      for_vectors(block.cols, [&](auto at) TRIAX_VECTOR_LAMBDA {
        Vector x = at.load(branch);
        if (bias != nullptr) x = hn::Add(x, at.load(bias));
        // A product with zero, so that a dropped NaN still shows.
        if (drops) {
          x = hn::Mul(x, hn::IfThenZeroElse(dropped_lanes(row_key, at.index, threshold), kept));
        }
        if (residual != nullptr) x = hn::Add(x, at.load(residual));
        at.store(x, out);
      });
    }
  });
}

void adamw(const AdamW& op, Range cols) {
  const Vector scale = splat(op.gradient_scale);
  const Vector beta1 = splat(op.beta1);
  const Vector beta2 = splat(op.beta2);
  const Vector rest1 = splat(1 - op.beta1);
  const Vector rest2 = splat(1 - op.beta2);
  const Vector decay = splat(1 - op.lr * op.weight_decay);
  const Vector step = splat(op.lr / (1 - std::pow(op.beta1, op.step)));
  const Vector correction = splat(1 / std::sqrt(1 - std::pow(op.beta2, op.step)));
  const Vector epsilon = splat(op.epsilon);
  const float* gradients = op.gradient.row<float>(0);
  float* masters = op.master.row<float>(0);
  float* moments1 = op.moment1.row<float>(0);
  float* moments2 = op.moment2.row<float>(0);
  Bf16* rounded = op.rounded.row<Bf16>(0);
  for_vectors(cols, [&](auto at) TRIAX_VECTOR_LAMBDA {
    const Vector gradient = hn::Mul(at.load(gradients), scale);
    const Vector moment1 = hn::MulAdd(at.load(moments1), beta1, hn::Mul(gradient, rest1));
    const Vector moment2 =
        hn::MulAdd(at.load(moments2), beta2, hn::Mul(hn::Mul(gradient, rest2), gradient));
    const Vector direction = hn::Div(moment1, hn::MulAdd(hn::Sqrt(moment2), correction, epsilon));
    const Vector master = hn::NegMulAdd(step, direction, hn::Mul(at.load(masters), decay));
    at.store(moment1, moments1);
    at.store(moment2, moments2);
    at.store(master, masters);
    if (rounded != nullptr) at.store(master, rounded);
  });
}

}  // namespace
}  // namespace triax::runtime::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
