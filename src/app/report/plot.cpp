#include "app/report/plot.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "app/report/html.h"

namespace triax::app {
namespace {

constexpr double left_margin = 52;
constexpr double right_margin = 16;
constexpr double top_margin = 20;
constexpr double bottom_margin = 34;
constexpr int most_ticks = 6;

// A range of one value gets some room around it.
Axis with_extent(Axis axis) {
  if (axis.low <= 0 || axis.high < 10 * axis.low) axis.is_logarithmic = false;
  if (std::abs(axis.high - axis.low) > 1e-9 * std::abs(axis.high)) return axis;
  const double room = axis.counts || axis.high == 0 ? 1 : std::abs(axis.high) / 10;
  axis.low -= room;
  axis.high += room;
  return axis;
}

std::vector<double> logarithmic_ticks(double low, double high) {
  const auto first = static_cast<int>(std::floor(std::log10(low)));
  const auto last = static_cast<int>(std::floor(std::log10(high)));
  std::vector<double> ticks;
  for (int power = first; power <= last; power += 1 + (last - first) / most_ticks) {
    for (const int digit : {1, 2, 5}) {
      const double tick = digit * std::pow(10, power);
      if (tick >= low && tick <= high && (digit == 1 || last - first < 3)) ticks.push_back(tick);
    }
  }
  return ticks;
}

}  // namespace

std::string short_number(double value) {
  for (const auto& [unit, letter] : {std::pair(1e12, 'T'), {1e9, 'B'}, {1e6, 'M'}, {1e3, 'k'}}) {
    const double count = std::abs(value) / unit;
    if (count >= 1 && count < 1e3) return fmt::format("{:.4g}{}", value / unit, letter);
  }
  return fmt::format("{:.4g}", value);
}

double Axis::place(double value) const {
  return is_logarithmic ? std::log(value / low) / std::log(high / low)
                        : (value - low) / (high - low);
}

std::vector<double> Axis::ticks() const {
  const auto [least, most] = std::minmax(low, high);
  if (is_logarithmic) return logarithmic_ticks(least, most);
  const double rough = std::max((most - least) / most_ticks, counts ? 1.0 : 0.0);
  const double power = std::pow(10, std::floor(std::log10(rough)));
  double step = power;
  for (const int digit : {2, 5, 10}) {
    if (step < rough) step = digit * power;
  }
  std::vector<double> all;
  const double first = std::ceil(least / step);
  for (int i = 0; i <= most_ticks && (first + i) * step <= most + 1e-9 * step; ++i) {
    all.push_back((first + i) * step);
  }
  return all;
}

Plot::Plot(int width, int height, Axis across, Axis up)
    : width_(width),
      height_(height),
      across_(with_extent(std::move(across))),
      up_(with_extent(std::move(up))),
      svg_(fmt::format("<svg viewBox=\"0 0 {} {}\" role=\"img\">\n", width, height)) {
  std::string grid;
  for (const double tick : up_.ticks()) {
    grid += fmt::format("M{} {:.1f}H{}", left_margin, y(tick), width - right_margin);
    label(left_margin - 6, y(tick) + 4, "end", short_number(tick));
  }
  for (const double tick : across_.ticks()) {
    grid += fmt::format("M{:.1f} {}v4", x(tick), bottom());
    label(x(tick), bottom() + 16, "middle", short_number(tick));
  }
  path(grid + fmt::format("M{} {}H{}", left_margin, bottom(), width - right_margin),
       R"(stroke="#8884")");
  label((left_margin + width - right_margin) / 2, height - 3, "middle", across_.name);
  label(0, 11, "start", up_.name);
}

double Plot::x(double value) const {
  return std::lerp(left_margin, width_ - right_margin, across_.place(value));
}

double Plot::y(double value) const {
  return std::lerp(height_ - bottom_margin, top_margin, up_.place(value));
}

void Plot::path(const std::string& steps, const std::string& style, const std::string& tooltip) {
  if (steps.empty()) return;
  svg_ += fmt::format("<path d=\"{}\" {}>{}</path>\n", steps, style,
                      tooltip.empty() ? "" : "<title>" + escape_html(tooltip) + "</title>");
}

void Plot::label(double at_x, double at_y, const char* anchor, const std::string& text) {
  svg_ += fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\">{}</text>\n", at_x, at_y,
                      anchor, escape_html(text));
}

}  // namespace triax::app
