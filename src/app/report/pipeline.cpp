// The picture of a pipeline: a row for each rank, and a box for each pass.
#include <fmt/core.h>

#include "app/report/plot.h"
#include "app/report/sections.h"

namespace triax::app::report {

Figure pipeline_figure(std::string title, const Json& passes) {
  constexpr std::string_view kinds = "FBW";
  constexpr const char* names[] = {"forward", "backward", "weight gradients"};
  const auto ranks = static_cast<int>(passes.size());
  double end = 0;
  for (const Json& spans : passes) {
    for (const Json& span : spans) end = std::max<double>(end, span.at(4));
  }
  const double unit = end < 1 ? 1e3 : 1;
  Plot plot(Plot::wide, 54 + std::min(26 * std::max(ranks, 1), 420),
            {.high = end * unit, .name = end < 1 ? "milliseconds" : "seconds"},
            {.low = ranks - 0.5, .high = -0.5, .name = "pipeline rank", .counts = true});

  // Shades alternate with the micro-batch, so that one can be followed from rank to rank.
  std::string boxes[kinds.size()][2];
  for (int rank = 0; rank < ranks; ++rank) {
    for (const Json& span : passes.at(rank)) {
      const size_t kind = std::min(kinds.find(span.at(0).get<std::string>()), kinds.size() - 1);
      boxes[kind][span.at(2).get<size_t>() % 2] +=
          fmt::format("M{:.2f} {:.1f}H{:.2f}", plot.x(unit * span.at(3).get<double>()),
                      plot.y(rank), plot.x(unit * span.at(4).get<double>()));
    }
  }
  Figure figure{.title = std::move(title), .is_wide = true};
  for (size_t kind = 0; kind < kinds.size(); ++kind) {
    for (const int shade : {0, 1}) {
      plot.path(boxes[kind][shade],
                fmt::format(R"(stroke="{}" stroke-width="{:.1f}" opacity="{}")", chart_colour(kind),
                            0.85 * (plot.y(1) - plot.y(0)), shade == 0 ? 1 : 0.65),
                names[kind]);
    }
    if (!boxes[kind][0].empty()) figure.legend.push_back({names[kind], chart_colour(kind)});
  }
  figure.svg = plot.finish();
  return figure;
}

}  // namespace triax::app::report
