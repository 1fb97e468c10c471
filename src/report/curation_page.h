// A curation's report: each source's funnel, distributions, and examples of what was dropped.
#pragma once

#include <string>

namespace triax {

std::string curation_page(const std::string& stats_json);

}  // namespace triax
