#include "model/checkpoint/manifest.h"

#include <charconv>
#include <set>
#include <utility>

#include "base/hash.h"
#include "model/checkpoint/checked_json.h"

namespace triax::model {
namespace {

using checked_json::Json;
using nlohmann::ordered_json;

// The manifest's first line, which is the same in every version of the format: a reader verifies
// the rest before it believes the version.
std::string checksum_line(std::string_view rest) {
  return fmt::format("{{\"checksum\": \"{}\",\n", hash_text(rest));
}

ordered_json file_entry(const SavedFile& file) {
  ordered_json::array_t checksums;
  for (const uint64_t sum : file.checksums) checksums.emplace_back(fmt::format("{:016x}", sum));
  ordered_json slices = ordered_json::array();
  for (const auto& [matrix, region] : file.slices) {
    slices.push_back({{"matrix", matrix},
                      {"rows", {region.rows.begin, region.rows.end}},
                      {"cols", {region.cols.begin, region.cols.end}}});
  }
  return {{"name", file.name},
          {"bytes", file.bytes},
          {"checksums", checksums},
          {"pieces", std::move(slices)}};
}

Json checked_state(const std::string& state) {
  try {
    return checked_json::parse(state, checked_json::nesting_limit - 1);
  } catch (const InputError& error) {
    throw Error("the state of a checkpoint: {}", error.what());
  }
}

uint64_t parse_checksum(const Json& value) {
  const auto& digits = checked_json::as<std::string>(value, "checksums");
  const char* end = digits.data() + digits.size();
  uint64_t checksum = 0;
  if (digits.size() != 16 || std::from_chars(digits.data(), end, checksum, 16).ptr != end) {
    throw InputError("a checksum is not 16 hexadecimal digits");
  }
  return checksum;
}

Range parse_range(const Json& slice, const char* key) {
  const auto [begin, end] = checked_json::as_count_pair(checked_json::member(slice, key), key);
  return {begin, end};
}

SavedFile parse_file_entry(const Json& entry) {
  using namespace checked_json;
  SavedFile file{member_as<std::string>(entry, "name"), as_count(member(entry, "bytes"), "bytes")};
  for (const Json& checksum : member_as<Json::array_t>(entry, "checksums")) {
    file.checksums.push_back(parse_checksum(checksum));
  }
  for (const Json& slice : member_as<Json::array_t>(entry, "pieces")) {
    file.slices.push_back({member_as<std::string>(slice, "matrix"),
                           {parse_range(slice, "rows"), parse_range(slice, "cols")}});
  }
  return file;
}

Manifest parse_contents(const Json& root) {
  using namespace checked_json;
  Manifest manifest{as_count(member(root, "step"), "step"), member(root, "state").dump()};
  for (const auto& [name, shape] : member_as<Json::object_t>(root, "matrices")) {
    const auto [rows, cols] = as_count_pair(shape, name);
    manifest.matrices[name] = {rows, cols};
  }
  for (const Json& entry : member_as<Json::array_t>(root, "files")) {
    manifest.files.push_back(parse_file_entry(entry));
  }
  return manifest;
}

// A sparse two-dimensional difference array: each rectangle adds signed counts at its corners.
// Every element's count is 0 exactly when all corners have cancelled.
class Coverage {
 public:
  void add(const Region& region, int64_t times) {
    add_corner(region.rows.begin, region.cols.begin, times);
    add_corner(region.rows.begin, region.cols.end, -times);
    add_corner(region.rows.end, region.cols.begin, -times);
    add_corner(region.rows.end, region.cols.end, times);
  }

  std::string find_flaw() const {
    if (corners_.empty()) return {};
    const auto& [place, times] = *corners_.begin();
    return fmt::format("{} row {}, column {}", times < 0 ? "leave out" : "overlap at", place.first,
                       place.second);
  }

 private:
  void add_corner(int64_t row, int64_t col, int64_t times) {
    const auto corner = corners_.try_emplace({row, col}, 0).first;
    corner->second += times;
    if (corner->second == 0) corners_.erase(corner);
  }

  std::map<std::pair<int64_t, int64_t>, int64_t> corners_;
};

std::string find_tiling_flaw(const Manifest& manifest) {
  std::map<std::string_view, Coverage> coverage;
  for (const auto& [name, shape] : manifest.matrices) {
    constexpr int64_t element_limit = int64_t{1} << 60;  // so that offsets in bytes cannot overflow
    if (shape.rows < 1 || shape.cols < 1 || shape.rows > element_limit / shape.cols) {
      return fmt::format("\"{}\" has the impossible shape {}×{}", name, shape.rows, shape.cols);
    }
    coverage[name].add({{0, shape.rows}, {0, shape.cols}}, -1);
  }
  for (const SavedFile& file : manifest.files) {
    for (const SavedSlice& slice : file.slices) {
      const auto matrix = manifest.matrices.find(slice.matrix);
      const auto& [rows, cols] = slice.region;
      if (matrix == manifest.matrices.end() || rows.empty() || cols.empty() ||
          !matrix->second.holds(slice.region)) {
        return fmt::format("the piece {} is not part of a matrix", slice.tensor_name());
      }
      coverage[slice.matrix].add(slice.region, 1);
    }
  }
  for (const auto& [name, matrix] : coverage) {
    const std::string flaw = matrix.find_flaw();
    if (!flaw.empty()) return fmt::format("the pieces of \"{}\" {}", name, flaw);
  }
  return {};
}

}  // namespace

std::string SavedSlice::tensor_name() const {
  return fmt::format("{}[{}:{},{}:{}]", matrix, region.rows.begin, region.rows.end,
                     region.cols.begin, region.cols.end);
}

std::string format_manifest(const Manifest& manifest) {
  Json matrices = Json::object();
  for (const auto& [name, shape] : manifest.matrices) matrices[name] = {shape.rows, shape.cols};
  ordered_json files = ordered_json::array();
  for (const SavedFile& file : manifest.files) files.push_back(file_entry(file));
  const ordered_json root = {{"format_version", checkpoint_format_version},
                             {"step", manifest.step},
                             {"state", ordered_json(checked_state(manifest.state))},
                             {"matrices", ordered_json(matrices)},
                             {"files", std::move(files)}};
  const std::string rest = root.dump(1).substr(2) + "\n";  // the checksum's line opens the object
  return checksum_line(rest) + rest;
}

Manifest parse_manifest(std::string_view bytes, const Path& source) {
  if (!bytes.starts_with(checksum_line(bytes.substr(bytes.find('\n') + 1)))) {
    throw DamagedCheckpoint(source, "it does not match the checksum on its first line");
  }
  int64_t version = 0;
  try {
    const Json root = checked_json::parse(bytes);
    version =
        checked_json::as_count(checked_json::member(root, "format_version"), "format_version");
    if (version == 0) throw InputError("there is no format version 0");
    if (version <= checkpoint_format_version) return parse_contents(root);
  } catch (const InputError& error) {
    throw DamagedCheckpoint(source, error.what());
  }
  throw InputError(
      "{}: has format version {}, and this triax reads up to version {}; use a newer release",
      source.string(), version, checkpoint_format_version);
}

std::string find_flaw(const Manifest& manifest) {
  std::set<std::string_view> names;
  for (const SavedFile& file : manifest.files) {
    if (!is_plain_file_name(file.name)) return fmt::format("\"{}\" cannot name a file", file.name);
    if (!names.insert(file.name).second) return fmt::format("{} is listed twice", file.name);
    const int64_t blocks = file.bytes == 0 ? 0 : (file.bytes - 1) / checksum_block_bytes + 1;
    if (std::ssize(file.checksums) != blocks) {
      return fmt::format("{} has {} checksums for {} blocks", file.name, file.checksums.size(),
                         blocks);
    }
  }
  return find_tiling_flaw(manifest);
}

}  // namespace triax::model
