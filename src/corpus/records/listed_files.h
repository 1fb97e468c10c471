// Folders that say which of their files hold the data: curated corpora and saved data sets.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace triax::corpus {

// The file that marks a folder as a curation's output, and the one that it gets last.
constexpr std::string_view curation_mark = ".triax-curation";
constexpr std::string_view curation_stats = "stats.json";

// The bytes of each part in a source's folder, by name.
std::map<std::string, uintmax_t> part_sizes(const Path& source);

// The parts of a finished curation, or of one of its sources, that its stats.json accounts for.
// Nothing for any other folder. Throws an InputError that names what is missing.
std::optional<std::vector<Path>> curated_parts(const Path& folder);

// Likewise, the files in the state.json that `save_to_disk` of Hugging Face's `datasets` writes.
std::optional<std::vector<Path>> saved_data_files(const Path& folder);

}  // namespace triax::corpus
