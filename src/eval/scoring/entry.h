// What to evaluate: a task on some data. A suite file, or a run file, lists such entries.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fields.h"

namespace triax::eval {

struct EvalEntry {
  std::string task;                 // a built-in name or a file
  std::optional<std::string> name;  // in the results, in the place of the task's
  std::vector<Path> data;           // or else the task's own
  std::optional<int64_t> shots;     // or else the task's own number
  std::optional<Path> shots_from;
  std::optional<int64_t> limit;       // examples or documents
  std::optional<int64_t> max_length;  // tokens that the model is given at once
  std::optional<bool> chat;           // whether prompts go through the model's chat template
  std::optional<double> chance;       // a guess's score; the entry then counts in the suite's mean
  std::optional<std::string> metric;  // that counts there, or else the task's first

  // For `perplexity` alone.
  std::optional<int64_t> max_tokens;
  std::optional<std::string> text_field;
  std::optional<std::string> separator;

  bool operator==(const EvalEntry&) const = default;
};

// A key that the entry sets, though its kind of task has no use for it.
std::optional<std::string_view> unused_key(const EvalEntry& entry);

void fields(FieldVisitor& visit, EvalEntry& c);
void validate(const Config& table, EvalEntry& c);

// Takes a list of tables, such as [{ task = "piqa", data = "piqa" }], and refuses unknown keys. The
// paths come out absolute. It opens no file.
std::vector<EvalEntry> read_eval_entries(const Config& list);

// A suite file has such a list under `tasks`. A built-in suite's name may stand for one.
std::vector<EvalEntry> read_suite(const Path& file, const std::vector<std::string>& overrides = {});

// A TOML list, to follow "tasks = ", from which read_eval_entries gives the same entries.
std::string eval_entries_toml(std::vector<EvalEntry> entries);

}  // namespace triax::eval
