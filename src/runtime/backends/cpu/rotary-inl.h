// Rotary positions. A part of kernels.cpp.

HWY_BEFORE_NAMESPACE();
namespace triax::runtime::cpu::HWY_NAMESPACE {
namespace {

// The angles of the pairs from `first` on. Whole turns are taken off before they become floats.
HWY_INLINE Vector angles_at(int32_t position, std::span<const double> frequencies, int64_t first) {
  constexpr double turn = 2 * std::numbers::pi;
  float angles[lanes] = {};
  for (int64_t lane = 0; lane < std::min(lanes, std::ssize(frequencies) - first); ++lane) {
    const double turns = position * frequencies[first + lane] * (1 / turn);
    angles[lane] = static_cast<float>((turns - static_cast<int64_t>(turns)) * turn);
  }
  return hn::LoadU(floats, angles);
}

void rotary(const Rotary& op, Range rows) {
  with_type_of(op.values, [&]<typename T>(T) HWY_ATTR {
    const int64_t half = std::ssize(op.frequencies);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int32_t position = op.positions.row<int32_t>(0)[row] * (op.backward ? -1 : 1);
      T* const values = op.values.row<T>(row);
      for_vectors({0, half}, [&](auto at) TRIAX_VECTOR_LAMBDA {
        const Vector angles = angles_at(position, op.frequencies, at.index);
        const Vector cos = hn::Mul(hn::Cos(floats, angles), splat(op.factor));
        const Vector sin = hn::Mul(hn::Sin(floats, angles), splat(op.factor));
        for (T* head = values; head < values + op.values.cols; head += op.head_size) {
          const Vector x = at.load(head);
          const Vector y = at.load(head + half);
          at.store(hn::NegMulAdd(y, sin, hn::Mul(x, cos)), head);
          at.store(hn::MulAdd(x, sin, hn::Mul(y, cos)), head + half);
        }
      });
    }
  });
}

}  // namespace
}  // namespace triax::runtime::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
