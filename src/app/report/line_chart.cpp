#include "app/report/line_chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "app/report/plot.h"

namespace triax::app {
namespace {

constexpr size_t most_dots = 40;

// The points that fall in one column of pixels.
struct PixelColumn {
  double x_sum = 0;
  double y_sum = 0;
  double count = 0;
  double least = INFINITY;
  double most = -INFINITY;
  double error = 0;  // the largest
};

// The line goes through each column's mean, and a pale stroke spans its range, so no spike is lost.
void draw_line(const LineChart::Line& line, Plot& plot) {
  std::map<long, PixelColumn> columns;
  for (const auto [x, y, error] : line.points) {
    if (!std::isfinite(y)) continue;
    PixelColumn& column = columns[std::lround(plot.x(x))];
    column = {column.x_sum + x,          column.y_sum + y,         column.count + 1,
              std::min(column.least, y), std::max(column.most, y), std::fmax(column.error, error)};
  }
  std::string curve;
  std::string ranges;
  std::string dots;
  std::string errors;
  for (const auto& [pixel, column] : columns) {
    const std::string point = fmt::format("{:.1f} {:.1f}", plot.x(column.x_sum / column.count),
                                          plot.y(column.y_sum / column.count));
    curve += (curve.empty() ? "M" : "L") + point;
    if (columns.size() <= most_dots) dots += "M" + point + "h0";
    if (const double mean = column.y_sum / column.count; column.error > 0) {
      errors += fmt::format("M{} {:.1f}V{:.1f}", pixel, plot.y(mean - column.error),
                            plot.y(mean + column.error));
    }
    if (column.most == column.least) continue;
    ranges += fmt::format("M{} {:.1f}V{:.1f}", pixel, plot.y(column.least), plot.y(column.most));
  }
  const std::string stroke = fmt::format(R"(fill="none" stroke="{}" )", chart_colour(line.colour));
  plot.path(ranges, stroke + R"(opacity=".4")");
  plot.path(errors, stroke + R"(class="error")", "standard error");
  plot.path(curve, stroke + R"(stroke-width="1.4" stroke-linejoin="round")", line.name);
  plot.path(dots, stroke + R"(stroke-width="5" stroke-linecap="round")", line.name);
}

void draw_marks(const LineChart::Marks& marks, Plot& plot) {
  std::set<long> pixels;
  for (const double place : marks.places) pixels.insert(std::lround(plot.x(place)));
  std::string dashes;
  for (const long pixel : pixels)
    dashes += fmt::format("M{} {}V{}", pixel, plot.top(), plot.bottom());
  plot.path(dashes, fmt::format(R"(stroke="{}" stroke-dasharray="3 3")", marks.colour), marks.name);
}

void include(double value, Axis& axis) {
  axis.low = std::min(axis.low, value);
  axis.high = std::max(axis.high, value);
}

}  // namespace

bool LineChart::has_points() const {
  return std::ranges::any_of(lines, [](const Line& line) {
    return std::ranges::any_of(line.points, [](Point point) { return std::isfinite(point.y); });
  });
}

Figure LineChart::draw() const {
  Axis horizontal{.low = 0, .high = 1, .name = across, .counts = true};
  Axis vertical{.low = INFINITY, .high = -INFINITY, .is_logarithmic = is_logarithmic};
  for (const Line& line : lines) {
    for (const auto [x, y, error] : line.points) {
      include(x, horizontal);
      if (!std::isfinite(y)) continue;
      include(y - std::fmax(error, 0), vertical);
      include(y + std::fmax(error, 0), vertical);
    }
  }
  for (const Marks& kind : marks) {
    for (const double place : kind.places) include(place, horizontal);
  }
  if (starts_at_zero || !has_points()) include(0, vertical);

  Plot plot(Plot::narrow, 220, horizontal, vertical);
  Figure figure{.title = title};
  for (const Line& line : lines) {
    draw_line(line, plot);
    if (!line.name.empty()) figure.legend.push_back({line.name, chart_colour(line.colour)});
  }
  for (const Marks& kind : marks) {
    if (kind.places.empty()) continue;
    draw_marks(kind, plot);
    figure.legend.push_back({kind.name, kind.colour});
  }
  figure.svg = plot.finish();
  return figure;
}

}  // namespace triax::app
