// A plan: where a step's time goes, memory by stage, and the schedule.
#include <fmt/core.h>

#include "app/report/plot.h"
#include "app/report/sections.h"
#include "base/format.h"

namespace triax::app::report {
namespace {

Figure memory_figure(const Json& plan) {
  const Json& memory = plan.at("memory");
  const auto ranks = static_cast<int>(memory.size());
  const double peak = plan.at("peak_bytes");
  const double limit = plan.at("device_bytes");
  const bool shows_limit = limit < 4 * peak;
  const double unit = peak < 0x1p30 ? 0x1p20 : 0x1p30;
  Plot plot(Plot::wide, 240,
            {.low = -0.5, .high = ranks - 0.5, .name = "pipeline rank", .counts = true},
            {.high = std::max(peak, shows_limit ? limit : 0) / unit,
             .name = peak < 0x1p30 ? "MiB" : "GiB"});
  Figure figure{.title = "Memory of a rank", .is_wide = true};
  std::vector<double> below(ranks);
  for (const char* part : {"weights", "gradients", "optimizer", "activations"}) {
    std::string columns;
    for (int rank = 0; rank < ranks; ++rank) {
      const double start =
          std::exchange(below[rank], below[rank] + memory.at(rank).at(part).get<double>() / unit);
      columns +=
          fmt::format("M{:.1f} {:.1f}V{:.1f}", plot.x(rank), plot.y(start), plot.y(below[rank]));
    }
    const std::string colour = chart_colour(figure.legend.size());
    const double width = std::min(80.0, 0.8 * (plot.x(1) - plot.x(0)));
    plot.path(columns, fmt::format(R"(stroke="{}" stroke-width="{:.1f}")", colour, width), part);
    figure.legend.push_back({part, colour});
  }
  if (shows_limit) {
    const char* colour = red_colour;
    plot.path(fmt::format("M{} {:.1f}H{}", plot.x(-0.5), plot.y(limit / unit), plot.x(ranks - 0.5)),
              fmt::format(R"(stroke="{}" stroke-dasharray="5 3")", colour));
    figure.legend.push_back({"what a device has", colour});
  }
  figure.svg = plot.finish();
  return figure;
}

std::string layout_in_words(const Json& holder) {
  const Json& parallel = holder.at("parallel");
  const auto value = [&](const char* key) { return parallel.at(key).get<int>(); };
  return fmt::format(
      "tensor {} × pipeline {} × data {}, micro-batch {}, {}{}, ZeRO {}, recompute {}{}",
      value("tensor"), value("pipeline"), value("data"), holder.at("micro_batch").get<int>(),
      parallel.at("pipeline_schedule").get<std::string>(),
      value("chunks") > 1 ? fmt::format(" in {} chunks", value("chunks")) : "", value("zero"),
      parallel.at("recompute").get<std::string>(),
      parallel.at("sequence_parallel").get<bool>() ? ", sequence parallel" : "");
}

}  // namespace

void add_plan(const Json& plan, HtmlPage& page) {
  const auto number = [&](const std::string& key) { return number_or_nan(plan.at(key)); };
  page.paragraph(fmt::format("A prediction for {} parameters on {} devices of {}: {}.{}",
                             short_number(number("parameters")), format_count(plan.at("devices")),
                             plan.at("cluster").get<std::string>(), layout_in_words(plan),
                             plan.at("fits").get<bool>() ? "" : " It does not fit."));
  for (const Json& line : plan.value("notes", Json::array()))
    page.paragraph(line.get<std::string>());
  const auto figure = [&](const std::string& key, const auto& format) -> std::string {
    if (plan.at(key).is_null()) return "unknown";
    if (plan.value("range", Json()).is_null()) return format(number(key));
    const Json& range = plan.at("range").at(key);
    return format(number_or_nan(range.at(0))) + " to " + format(number_or_nan(range.at(1)));
  };
  page.table(
      {{"Step", "Tokens/s", "TFLOP/s a device", "MFU", "Fullest rank", "Run"},
       {figure("step_seconds", [](double seconds) { return fmt::format("{:.3g} s", seconds); }),
        figure("tokens_per_s", short_number),
        figure("tflops_per_device", [](double rate) { return fmt::format("{:.3g}", rate); }),
        figure("mfu", [](double share) { return fmt::format("{:.1f}%", 100 * share); }),
        format_bytes(plan.at("peak_bytes")),
        figure("days", [](double days) { return format_duration(days * 86'400); })}});
  std::vector<HtmlPage::Bar> parts;
  for (const std::string part : {"compute", "communication", "bubble"}) {
    parts.push_back(
        {part, number(part + "_seconds"), fmt::format("{:.3g} s", number(part + "_seconds"))});
  }
  page.bars(parts, number("step_seconds"));
  page.figures({memory_figure(plan), pipeline_figure("The schedule", plan.at("passes"))});

  if (!plan.contains("layouts")) return;
  HtmlPage::Rows rows = {{"The fastest layouts", "Fullest rank", "Step"}};
  for (const Json& ranked : plan["layouts"]) {
    rows.push_back({layout_in_words(ranked), format_bytes(ranked.at("peak_bytes")),
                    fmt::format("{:.3g} s", ranked.at("step_seconds").get<double>())});
  }
  page.table(rows);
}

}  // namespace triax::app::report
