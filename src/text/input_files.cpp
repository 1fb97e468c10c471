#include "text/input_files.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <set>

#include "base/error.h"
#include "base/format.h"
#include "text/text_stream.h"

namespace triax {
namespace {

// In lower case, without the ending of a compressor.
std::string type_ending(const Path& file) {
  std::string name = file.filename();
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  const Path lower = name;
  const Path last = lower.extension();
  return last == ".gz" || last == ".zst" || last == ".zstd" ? lower.stem().extension() : last;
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
std::optional<std::string> skipped_type(const Path& file) {
  std::string ending = type_ending(file);
  if (!ending.empty() && !format_by_name(file)) return ending;
  std::error_code ignored;
  if (!exists(file, ignored)) throw InputError("{}: is a broken link", file.string());
  if (!is_regular_file(file, ignored)) return "special";
  const bool curation_statistics =
      file.filename() == "stats.json" && exists(file.parent_path() / "report.html", ignored);
  if (curation_statistics) return "stats.json";
  if (ending.empty() && is_binary_file(file)) return "binary";
  return std::nullopt;
}

// `visited` keeps links from leading round in circles.
void add_folder(const Path& folder, std::set<Path>& visited, InputFiles& found) {
  std::error_code error;
  if (!visited.insert(canonical(folder, error)).second) return;
  std::vector<Path> entries(std::filesystem::directory_iterator(folder, error), {});
  if (error) throw InputError("{}: cannot list: {}", folder.string(), error.message());
  std::ranges::sort(entries);
  for (const Path& entry : entries) {
    if (entry.filename().native().starts_with('.')) {
      ++found.skipped["hidden"];
    } else if (is_directory(entry, error)) {
      add_folder(entry, visited, found);
    } else if (const auto type = skipped_type(entry)) {
      ++found.skipped[*type];
    } else {
      found.files.push_back(entry);
    }
  }
}

}  // namespace

std::optional<TextFormat> format_by_name(const Path& file) {
  const std::string ending = type_ending(file);
  if (ending == ".jsonl" || ending == ".ndjson" || ending == ".json") return TextFormat::json;
  if (ending == ".txt" || ending == ".text" || ending == ".md") return TextFormat::plain;
  return std::nullopt;
}

InputFiles find_input_files(const std::vector<std::string>& inputs) {
  InputFiles found;
  std::error_code ignored;
  for (const std::string& input : inputs) {
    const std::vector<Path> paths = expand_glob(input);
    if (paths.empty()) throw InputError("{}: no such file or folder", input);
    const size_t before = found.files.size();
    std::set<Path> visited;
    for (const Path& path : paths) {
      if (is_directory(path, ignored)) {
        add_folder(path, visited, found);
      } else {
        found.files.push_back(path);
      }
    }
    if (found.files.size() > before) continue;
    throw InputError(
        "{}: has no JSON Lines or text files{}; name files of other types directly or by a glob",
        input, found.skipped.empty() ? "" : " (skipped " + describe_skipped(found.skipped) + ")");
  }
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

}  // namespace triax
