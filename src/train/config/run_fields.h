// Every key of a run file, declared once, and what follows from that: reading, listing and writing.
#pragma once

#include <string>
#include <vector>

#include "train/config/run_config.h"

namespace triax::train {

std::vector<std::string> run_file_keys();

// Refuses unknown keys, and reads all tables but [model], whose defaults depend on other files.
// The keys that only a job needs, such as `output`, may be absent.
RunConfig read_run_fields(const Config& file);

// The keys of [model], except `from`. `is_new` is false if `from` gives the weights.
void model_fields(FieldVisitor& visit, model::ModelConfig& c, bool is_new);

// The first line of every config.toml that triax writes.
inline constexpr std::string_view resolved_config_mark =
    "# Written by triax: this run's settings, with the defaults filled in.\n";

// A run file that gives the same run, as if it lay in the run folder.
std::string resolved_config(RunConfig config);

}  // namespace triax::train
