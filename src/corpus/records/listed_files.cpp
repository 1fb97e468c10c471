#include "corpus/records/listed_files.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/format.h"
#include "base/text_tools.h"
#include "corpus/records/byte_source.h"
#include "corpus/records/input_files.h"

namespace triax::corpus {
namespace {

using PartFiles = std::multimap<int64_t, Path>;  // by number

bool has_entry(const Path& folder, const Path& name) {
  std::error_code ignored;
  return exists(folder / name, ignored);
}

nlohmann::json parse_listing(const Path& file) {
  return nlohmann::json::parse(read_text_file(file), nullptr, /*allow_exceptions=*/false);
}

std::string part_file_name(int64_t number) { return fmt::format("part-{:06}.jsonl", number); }

PartFiles find_parts(const Path& source) {
  PartFiles parts;
  for (const Path& file : expand_glob(source / "part-*")) {
    const Path name = plain_name(file);
    const std::optional<int64_t> number = parse_whole_number(name.stem().native().substr(5));
    if (number && name == part_file_name(*number)) parts.emplace(*number, file);
  }
  return parts;
}

// Nothing if a part is damaged, which reading it will report.
std::optional<int64_t> count_documents(const PartFiles& parts) {
  int64_t lines = 0;
  try {
    for (const auto& [number, file] : parts) {
      ByteSource source(file);
      for (std::string_view block; !(block = source.next_block()).empty();) {
        for (size_t at = 0; (at = block.find('\n', at) + 1) > 0;) ++lines;
      }
    }
  } catch (const DamageError&) {
    return std::nullopt;
  }
  return lines;
}

// A part that kept no document was never written, so a gap in the numbers proves nothing by itself.
std::string guess_missing_parts(const PartFiles& parts) {
  constexpr size_t most_named = 5;
  std::vector<std::string> names;
  const int64_t last = parts.empty() ? -1 : parts.rbegin()->first;
  for (int64_t number = 0; number < last && names.size() < most_named; ++number) {
    if (!parts.contains(number)) names.push_back(part_file_name(number));
  }
  return names.empty() ? part_file_name(last + 1) : format_list(names, "or");
}

// `stats` are the source's. Where they list no parts, as in 0.1.0, or other sizes, the documents
// are counted.
void add_parts(const Path& source, const nlohmann::json& stats, std::vector<Path>& files) {
  constexpr std::string_view advice =
      "restore the corpus, run triax curate with --overwrite, or name the parts by a glob to read "
      "them as they are";
  const PartFiles parts = find_parts(source);
  for (const auto& [number, file] : parts) files.push_back(file);
  const std::map<std::string, uintmax_t> sizes = part_sizes(source);
  const auto listed = stats.value("parts", std::map<std::string, uintmax_t>());
  if (stats.contains("parts") && listed == sizes) return;
  for (const auto& [name, size] : listed) {
    const auto is_it = [wanted = plain_name(name)](const auto& part) {
      return plain_name(part.second) == wanted;
    };
    if (std::ranges::any_of(parts, is_it)) continue;
    throw InputError("{}: is missing from the corpus; {}", (source / name).string(), advice);
  }
  const int64_t wanted = stats.at("documents");
  const int64_t found = count_documents(parts).value_or(wanted);
  if (found == wanted) return;
  std::string cause = "a part has been added or changed";
  if (found < wanted && listed.empty())
    cause = guess_missing_parts(parts) + " is missing, or a part has been changed";
  throw InputError("{}: has {} documents, but {} counts {}, so {}; {}", source.string(),
                   format_count(found), curation_stats, format_count(wanted), cause, advice);
}

}  // namespace

std::map<std::string, uintmax_t> part_sizes(const Path& source) {
  std::map<std::string, uintmax_t> sizes;
  std::error_code ignored;
  for (const auto& [number, file] : find_parts(source))
    sizes[file.filename()] = file_size(file, ignored);
  return sizes;
}

std::optional<std::vector<Path>> curated_parts(const Path& folder) {
  std::error_code ignored;
  const Path real = canonical(folder, ignored);
  const bool is_whole = has_entry(folder, curation_mark);
  const Path root = is_whole ? folder : real.parent_path();
  if (!has_entry(root, curation_mark)) return std::nullopt;
  if (!has_entry(root, curation_stats)) {
    if (!is_whole && find_parts(folder).empty()) return std::nullopt;
    throw InputError("{}: the curation is unfinished; run triax curate again to finish it",
                     root.string());
  }
  std::vector<Path> files;
  try {
    const nlohmann::json sources = parse_listing(root / curation_stats).at("sources");
    if (!is_whole && !sources.contains(real.filename().native())) return std::nullopt;
    for (const auto& [name, stats] : sources.items()) {
      if (is_whole || name == real.filename())
        add_parts(is_whole ? folder / name : folder, stats, files);
    }
  } catch (const nlohmann::json::exception&) {
    throw InputError("{}: is not as a curation writes it", (root / curation_stats).string());
  }
  return files;
}

std::optional<std::vector<Path>> saved_data_files(const Path& folder) {
  const Path listing = folder / "state.json";
  if (!has_entry(folder, "state.json")) return std::nullopt;
  const nlohmann::json state = parse_listing(listing);
  if (!state.contains("_data_files") &&
      !(state.is_discarded() && has_entry(folder, "dataset_info.json")))
    return std::nullopt;
  std::vector<Path> files;
  try {
    for (const nlohmann::json& entry : state.at("_data_files")) {
      const std::string name = entry.at("filename");
      files.push_back(folder / name);
      if (has_entry(folder, name)) continue;
      throw InputError("{}: is missing, though state.json lists it; save the data set again",
                       files.back().string());
    }
  } catch (const nlohmann::json::exception&) {
    throw InputError("{}: is not as `datasets` writes it; save the data set again",
                     listing.string());
  }
  return files;
}

}  // namespace triax::corpus
