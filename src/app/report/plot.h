// The frame that all charts are drawn in: two axes, their ticks, and the SVG between them.
#pragma once

#include <string>
#include <vector>

namespace triax::app {

// 0.0006, 2.5, 40k, 1.2B
std::string short_number(double value);

struct Axis {
  double low = 0;
  double high = 1;
  std::string name;
  bool is_logarithmic = false;
  bool counts = false;  // so that ticks are whole numbers

  // From 0 at `low` to 1 at `high`.
  double place(double value) const;
  std::vector<double> ticks() const;
};

class Plot {
 public:
  static constexpr int narrow = 460;
  static constexpr int wide = 944;

  // In pixels at the page's full width.
  Plot(int width, int height, Axis across, Axis up);

  double x(double value) const;
  double y(double value) const;
  double top() const { return y(up_.high); }
  double bottom() const { return y(up_.low); }

  // `steps` is SVG path data, and `style` its attributes.
  void path(const std::string& steps, const std::string& style, const std::string& tooltip = {});

  std::string finish() const { return svg_ + "</svg>\n"; }

 private:
  void label(double at_x, double at_y, const char* anchor, const std::string& text);

  int width_;
  int height_;
  Axis across_;
  Axis up_;
  std::string svg_;
};

}  // namespace triax::app
