// One self-contained HTML page for any results that triax has written.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace triax::app {

// Runs are overlaid, and other results follow one another. Throws InputError for a folder that has
// none, or a damaged file.
std::string report_page(const std::vector<Path>& folders);

std::string curation_page(const std::string& stats_json);

}  // namespace triax::app
