// The files that a curation writes beside its sources' folders.
#pragma once

#include <array>
#include <string_view>

#include "corpus/records/input_files.h"

namespace triax::corpus::curate {

constexpr std::string_view report_file = "report.html";
constexpr std::string_view classifier_file = "quality.bin";
constexpr std::string_view damage_log = "damage.log";
constexpr std::string_view duplicates_log = "duplicates.log";
constexpr std::string_view cuts_log = "cuts.log";

inline constexpr std::array output_files = {curation_stats, report_file,    classifier_file,
                                            damage_log,     duplicates_log, cuts_log};

}  // namespace triax::corpus::curate
