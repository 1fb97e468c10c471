// Curves on shared axes. A figure's size does not grow with the number of points.
#pragma once

#include <string>
#include <vector>

#include "app/report/html.h"

namespace triax::app {

struct LineChart {
  struct Point {
    double x;
    double y;          // left out unless it is finite
    double error = 0;  // the standard error of y, drawn as an upright stroke
  };
  struct Line {
    std::string name;           // for the legend, unless it is empty
    std::vector<Point> points;  // by rising x
    size_t colour = 0;
  };
  // Events of one kind, as upright dashes.
  struct Marks {
    std::string name;
    std::vector<double> places;
    std::string colour;
  };

  std::string title;
  std::string across;  // the name of what x counts
  std::vector<Line> lines;
  std::vector<Marks> marks;
  bool starts_at_zero = false;
  bool is_logarithmic = false;

  bool has_points() const;
  Figure draw() const;
};

}  // namespace triax::app
