#include "corpus/records/input_files.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <set>

#include "base/error.h"
#include "base/format.h"
#include "base/text_tools.h"
#include "corpus/records/formats.h"
#include "corpus/records/hub_data.h"

namespace triax::corpus {
namespace {

Path lower_case_name(const Path& file) { return ascii_lowered(file.filename().native()); }

bool has_compressor_ending(const Path& file) {
  const Path last = lower_case_name(file).extension();
  return last == ".gz" || last == ".zst" || last == ".zstd";
}

std::string type_ending(const Path& file) { return plain_name(file).extension(); }

// The type of a file that triax wrote beside its data, or that describes a data set.
std::optional<std::string> companion_type(const Path& file) {
  const Path name = lower_case_name(file);
  const auto has_sibling = [&](const Path& sibling) {
    std::error_code ignored;
    return exists(file.parent_path() / sibling, ignored);
  };
  if (name == "stats.json" && has_sibling("report.html")) return "stats.json";
  if (name == "tokenizer.json") return "tokenizer.json";
  if (name.extension() == ".json" && has_sibling(file.filename().replace_extension(".idx"))) {
    return "token description";
  }
  if (name == "dataset_info.json" || name == "dataset_infos.json" || name == "dataset_dict.json" ||
      (name == "state.json" && has_sibling("dataset_info.json"))) {
    return "data set description";
  }
  if (name.stem() == "readme") return "README";
  if (name.stem() == "license" || name.stem() == "licence") return "LICENSE";
  return std::nullopt;
}

bool is_binary_file(const Path& file) {
  std::string start;
  try {
    TextStream(file).append_to(start);
  } catch (const InputError&) {
    return false;  // reading it will report the cause
  }
  return looks_binary(start);
}

// The type under which a folder's file is counted, unless it is to be read.
std::optional<std::string> skipped_type(const Path& file, const InputOptions& options) {
  std::string ending = type_ending(file);
  const bool is_known =
      format_by_name(file) != nullptr || (options.takes_web && web_format_by_name(file));
  if (!ending.empty() && !is_known) return ending;
  std::error_code ignored;
  if (!exists(file, ignored)) throw InputError("{}: is a broken link", file.string());
  if (!is_regular_file(file, ignored)) return "special";
  if (auto type = companion_type(file)) return type;
  if (ending.empty() && is_binary_file(file)) return "binary";
  return std::nullopt;
}

// `visited` keeps links from leading round in circles.
void add_folder(const Path& folder, const InputOptions& options, std::set<Path>& visited,
                InputFiles& found) {
  if (!options.output.empty() && lies_within(folder, options.output)) return;
  std::error_code error;
  if (!visited.insert(canonical(folder, error)).second) return;
  std::optional<std::vector<Path>> listed = curated_parts(folder);
  if (!listed) listed = saved_data_files(folder);
  if (listed) {
    found.files.insert(found.files.end(), listed->begin(), listed->end());
    return;
  }
  std::vector<Path> entries(std::filesystem::directory_iterator(folder, error), {});
  if (error) throw InputError("{}: cannot list: {}", folder.string(), error.message());
  std::ranges::sort(entries);
  for (const Path& entry : entries) {
    const bool is_hidden = entry.filename().native().starts_with('.');
    if (!is_hidden && is_directory(entry, error)) {
      add_folder(entry, options, visited, found);
    } else if (is_hidden) {
      ++found.skipped["hidden"];
    } else if (const auto type = skipped_type(entry, options)) {
      ++found.skipped[*type];
    } else {
      found.files.push_back(entry);
    }
  }
}

// Read as prose, these would teach the model their markup.
void refuse_structured(const Path& file, const InputOptions& options) {
  if (web_format_by_name(file) && !options.takes_web) {
    throw InputError(
        "{}: {} files are not text yet; take their text out with triax curate, or name it .txt to "
        "read it as it is",
        file.string(), type_ending(file));
  }
  if (type_ending(file) != ".xml") return;
  throw InputError(
      "{}: {} files are not supported; convert it to JSON Lines, or name it .txt "
      "to read it as it is",
      file.string(), type_ending(file));
}

// Doubled documents would put trained text into the held-out part.
void drop_repeated_files(InputFiles& found) {
  std::set<Path> seen;
  std::vector<Path> kept;
  std::error_code ignored;
  for (const Path& file : found.files) {
    if (!is_regular_file(file, ignored) || seen.insert(canonical(file)).second) {
      kept.push_back(file);
    } else {
      ++found.skipped["repeated"];
    }
  }
  // a.jsonl beside a.jsonl.gz or a.parquet
  std::map<Path, Path> forms;
  for (const Path& file : kept) {
    if (!is_regular_file(file, ignored)) continue;
    Path name = has_compressor_ending(file) ? file.stem() : file.filename();
    const RecordFormat* format = format_by_name(file);
    if (format != nullptr && format != &plain_format) name.replace_extension(".records");
    const auto [twin, is_new] = forms.emplace(canonical(absolute(file).parent_path()) / name, file);
    if (is_new) continue;
    throw InputError(
        "{}: is among the inputs, and so is {}; leave one out, or their text counts twice",
        file.string(), twin->second.string());
  }
  found.files = std::move(kept);
}

}  // namespace

Path plain_name(const Path& file) {
  return has_compressor_ending(file) ? lower_case_name(file).stem() : lower_case_name(file);
}

std::optional<WebFormat> web_format_by_name(const Path& file) {
  const std::string ending = type_ending(file);
  if (ending == ".html" || ending == ".htm" || ending == ".xhtml") return WebFormat::html;
  if (ending == ".warc" || ending == ".wet") return WebFormat::warc;
  return std::nullopt;
}

InputFiles find_input_files(const std::vector<std::string>& inputs, const InputOptions& options) {
  InputFiles found;
  std::error_code ignored;
  for (const std::string& input : inputs) {
    const std::vector<Path> paths =
        names_hub_data(input) ? fetch_corpus(input) : expand_glob(input);
    if (paths.empty()) throw InputError("{}: no such file or folder", input);
    const size_t before = found.files.size();
    std::set<Path> visited;
    for (const Path& path : paths) {
      if (is_directory(path, ignored)) {
        add_folder(path, options, visited, found);
      } else if (!options.output.empty() && lies_within(path, options.output)) {
        ++found.skipped["in the output folder"];
      } else {
        refuse_structured(path, options);
        found.files.push_back(path);
      }
    }
    if (found.files.size() > before) continue;
    throw InputError(
        "{}: has no JSON Lines, table or text files{}; name text files of other types directly or "
        "by a glob",
        input, found.skipped.empty() ? "" : " (skipped " + describe_skipped(found.skipped) + ")");
  }
  drop_repeated_files(found);
  for (const Path& file : found.files) {
    if (access(file.c_str(), R_OK) != 0) {
      throw InputError("{}: cannot open: {}", file.string(), std::strerror(errno));
    }
    if (is_regular_file(file, ignored)) found.bytes += static_cast<int64_t>(file_size(file));
  }
  return found;
}

std::string describe_skipped(const std::map<std::string, int64_t>& skipped) {
  std::vector<std::string> counts;
  counts.reserve(skipped.size());
  for (const auto& [type, count] : skipped) counts.push_back(format_count(count) + " " + type);
  return format_list(counts, "and");
}

}  // namespace triax::corpus
