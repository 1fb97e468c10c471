// The MLP's nonlinearities, and the soft cap. A part of kernels.cpp.

HWY_BEFORE_NAMESPACE();
namespace triax::runtime::cpu::HWY_NAMESPACE {
namespace {

// 1 / (1 + 2^exponent)
HWY_INLINE Vector sigmoid_from(Vector exponent) {
  const Vector sigmoid = hn::Div(splat(1), hn::Add(splat(1), power_of_two(exponent)));
  return hn::IfThenZeroElse(hn::Gt(exponent, splat(60)), sigmoid);
}

// Each nonlinearity is x times a distribution function, whose value is `share`.
struct Silu {
  HWY_INLINE static Vector share(Vector x) { return sigmoid_from(hn::Mul(x, splat(-log2_e))); }
  HWY_INLINE static Vector density(Vector /*x*/, Vector share) {
    return hn::Mul(share, hn::Sub(splat(1), share));
  }
};

// sigmoid(linear · x + cubic · x³) equals the tanh form.
struct GeluTanh {
  static constexpr float linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static constexpr float cubic = linear * 0.044715;

  HWY_INLINE static Vector share(Vector x) {
    return sigmoid_from(
        hn::Mul(x, hn::MulAdd(hn::Mul(x, x), splat(-cubic * log2_e), splat(-linear * log2_e))));
  }
  HWY_INLINE static Vector density(Vector x, Vector share) {
    return hn::Mul(Silu::density(x, share),
                   hn::MulAdd(hn::Mul(x, x), splat(3 * cubic), splat(linear)));
  }
};

// The normal distribution's tail is Abramowitz and Stegun's formula 26.2.17, which errs by 8e-8.
struct GeluErf {
  HWY_INLINE static Vector share(Vector x) {
    const Vector t = hn::Div(splat(1), hn::MulAdd(hn::Abs(x), splat(0.2316419F), splat(1)));
    Vector series = hn::MulAdd(splat(1.330274429F), t, splat(-1.821255978F));
    series = hn::MulAdd(series, t, splat(1.781477937F));
    series = hn::MulAdd(series, t, splat(-0.356563782F));
    series = hn::MulAdd(series, t, splat(0.319381530F));
    const Vector tail = hn::Mul(hn::Mul(series, t), density(x, x));
    return hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail));
  }
  HWY_INLINE static Vector density(Vector x, Vector /*share*/) {
    return hn::Mul(power_of_two(hn::Mul(hn::Mul(x, x), splat(-log2_e / 2))),
                   splat(std::numbers::inv_sqrtpi / std::numbers::sqrt2));
  }
};

// Calls body(Function(), T()) with the operation's nonlinearity and the type of its elements.
template <typename Op, typename Body>
HWY_INLINE void with_function_of(const Op& op, const Body& body) {
  with_type_of(op.in, [&](auto element) {
    if (op.function == Nonlinearity::silu) return body(Silu(), element);
    if (op.function == Nonlinearity::gelu_erf) return body(GeluErf(), element);
    body(GeluTanh(), element);
  });
}

void activation(const Activation& op, Block block) {
  with_function_of(op, [&]<typename Function, typename T>(Function, T) HWY_ATTR {
    for (int64_t row = block.rows.begin; row < block.rows.end; ++row) {
      const T* in = op.in.row<T>(row);
      const T* up = op.up ? op.up.row<T>(row) : nullptr;
      T* out = op.out.row<T>(row);
      for_vectors(block.cols, [&](auto at) TRIAX_VECTOR_LAMBDA {
        const Vector x = at.load(in);
        const Vector value = hn::Mul(x, Function::share(x));
        at.store(up != nullptr ? hn::Mul(value, at.load(up)) : value, out);
      });
    }
  });
}

void activation_backward(const ActivationBackward& op, Block block) {
  with_function_of(op, [&]<typename Function, typename T>(Function, T) HWY_ATTR {
    for (int64_t row = block.rows.begin; row < block.rows.end; ++row) {
      const T* in = op.in.row<T>(row);
      const T* up = op.up ? op.up.row<T>(row) : nullptr;
      const T* d_out = op.d_out.row<T>(row);
      T* d_in = op.d_in.row<T>(row);
      T* d_up = op.up ? op.d_up.row<T>(row) : nullptr;
      for_vectors(block.cols, [&](auto at) TRIAX_VECTOR_LAMBDA {
        const Vector x = at.load(in);
        const Vector d_y = at.load(d_out);
        const Vector share = Function::share(x);
        Vector d_x = hn::Mul(d_y, hn::MulAdd(x, Function::density(x, share), share));
        if (up != nullptr) {
          d_x = hn::Mul(d_x, at.load(up));
          at.store(hn::Mul(hn::Mul(d_y, share), x), d_up);
        }
        at.store(d_x, d_in);
      });
    }
  });
}

void soft_cap(const SoftCap& op, Block block) {
  with_type_of(op.values, [&]<typename T>(T) HWY_ATTR {
    const Vector cap = splat(op.cap);
    const Vector inverse = splat(1 / op.cap);
    for (int64_t row = block.rows.begin; row < block.rows.end; ++row) {
      T* values = op.values.row<T>(row);
      for_vectors(block.cols, [&](auto at) TRIAX_VECTOR_LAMBDA {
        const Vector x = at.load(values);
        const Vector capped = hn::Mul(cap, hn::Tanh(floats, hn::Mul(x, inverse)));
        at.store(hn::IfThenElse(hn::IsNaN(x), x, capped), values);  // which Tanh loses
      });
    }
  });
}

// From a value that has had the cap. It is 0 for a masked score.
HWY_INLINE Vector soft_cap_slope(Vector capped, float cap) {
  const Vector tanh = hn::Mul(capped, splat(1 / cap));
  return hn::ZeroIfNegative(hn::NegMulAdd(tanh, tanh, splat(1)));
}

}  // namespace
}  // namespace triax::runtime::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
