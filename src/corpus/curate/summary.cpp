#include "corpus/curate/summary.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace triax::corpus::curate {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DroppedExample, id, excerpt)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StageStats, in, kept, reasons, tallies, examples)

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Summary, documents, text_bytes, largest, records, is_last)

void Summary::count(const Document& document) {
  ++documents;
  text_bytes += std::ssize(document.text);
  largest = std::max(largest, std::ssize(document.text) + std::ssize(document.fields));
}

void Summary::add(const Summary& later) {
  documents += later.documents;
  text_bytes += later.text_bytes;
  largest = std::max(largest, later.largest);
  for (const auto& [name, stats] : later.stages) stages[name].add(stats);
}

void save_summary(const Summary& summary, const Path& file) {
  nlohmann::json json = summary;
  json["accounts"] = summary.stages;
  write_file(file, json.dump());
}

Summary load_summary(const Path& file) {
  try {
    const auto json = nlohmann::json::parse(read_file(file));
    auto summary = json.get<Summary>();
    json.at("accounts").get_to(summary.stages);
    return summary;
  } catch (const nlohmann::json::exception&) {
    throw InputError("{}: is damaged; start again with --overwrite", file.string());
  }
}

}  // namespace triax::corpus::curate
