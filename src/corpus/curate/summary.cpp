#include "corpus/curate/summary.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace triax::corpus::curate {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DroppedExample, id, excerpt)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Account, in, kept, reasons, tallies, examples)

void to_json(nlohmann::json& json, const Accounts& accounts) {
  for (const Stage stage : all_stages) {
    json[name_of(stage)] = accounts[stage];
  }
}

void from_json(const nlohmann::json& json, Accounts& accounts) {
  for (const Stage stage : all_stages) {
    json.at(name_of(stage)).get_to(accounts[stage]);
  }
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Summary, documents, text_bytes, largest, records, is_last,
                                   accounts)

void Summary::count(const Document& document) {
  ++documents;
  text_bytes += std::ssize(document.text);
  largest = std::max(largest, std::ssize(document.text) + std::ssize(document.fields));
}

void Summary::add(const Summary& later) {
  documents += later.documents;
  text_bytes += later.text_bytes;
  largest = std::max(largest, later.largest);
  accounts.add(later.accounts);
}

void save_summary(const Summary& summary, const Path& file) {
  write_file(file, nlohmann::json(summary).dump());
}

Summary load_summary(const Path& file) {
  try {
    return nlohmann::json::parse(read_file(file)).get<Summary>();
  } catch (const nlohmann::json::exception&) {
    throw InputError("{}: is damaged; start again with --overwrite", file.string());
  }
}

}  // namespace triax::corpus::curate
