#include "eval/scoring/entry.h"

#include <algorithm>

#include "base/error.h"
#include "corpus/tasks/task.h"

namespace triax::eval {
namespace {

std::optional<int64_t> optional_count(const Config& value) {
  return value ? std::optional(value.integer(1)) : std::nullopt;
}

std::optional<std::string> optional_text(const Config& value) {
  return value ? std::optional(value.text()) : std::nullopt;
}

std::string read_task_key(const Config& task) {
  if (corpus::names_task_file(task.text())) return task.path();
  const std::vector<std::string> names = corpus::built_in_task_names();
  return names[task.choice(names)];
}

EvalEntry read_entry(const Config& table) {
  table.allow_only(eval_entry_keys(), {{"num_fewshot", "shots"}, {"path", "data"}});
  EvalEntry entry{.task = read_task_key(table["task"]),
                  .name = optional_text(table["name"]),
                  .limit = optional_count(table["limit"]),
                  .max_length = optional_count(table["max_length"]),
                  .max_tokens = optional_count(table["max_tokens"]),
                  .text_field = optional_text(table["text_field"]),
                  .separator = optional_text(table["separator"])};
  if (!table["data"]) table["data"].path();  // refuses it as required
  for (const Config& path : table["data"].list()) entry.data.push_back(path.path());
  if (table["shots"]) entry.shots = table["shots"].integer(0);
  if (table["shots_from"]) entry.shots_from = table["shots_from"].path();
  if (entry.name && !corpus::is_fit_name(*entry.name)) {
    table["name"].refuse_value("must be a few plain words, without /");
  }
  if (const std::optional<std::string_view> key = unused_key(entry)) {
    table[*key].refuse_value("has no meaning for this task; remove it");
  }
  return entry;
}

std::string entry_toml(const EvalEntry& entry) {
  std::string text = "{ task = " + toml_string(entry.task);
  const auto add_text = [&](std::string_view key, const std::optional<std::string>& value) {
    if (value) text += fmt::format(", {} = {}", key, toml_string(*value));
  };
  const auto add_count = [&](std::string_view key, std::optional<int64_t> value) {
    if (value) text += fmt::format(", {} = {}", key, *value);
  };
  add_text("name", entry.name);
  text += ", data = [";
  for (size_t i = 0; i < entry.data.size(); ++i) {
    text.append(i > 0 ? ", " : "").append(toml_string(entry.data[i].native()));
  }
  text += "]";
  if (entry.shots > 0) add_count("shots", entry.shots);
  if (entry.shots_from) add_text("shots_from", entry.shots_from->native());
  add_count("limit", entry.limit);
  add_count("max_length", entry.max_length);
  add_count("max_tokens", entry.max_tokens);
  add_text("text_field", entry.text_field);
  add_text("separator", entry.separator);
  return text + " }";
}

}  // namespace

std::optional<std::string_view> unused_key(const EvalEntry& entry) {
  if (entry.task == corpus::perplexity_task) {
    if (entry.shots > 0) return "shots";
    if (entry.shots_from) return "shots_from";
  } else {
    if (entry.max_tokens) return "max_tokens";
    if (entry.text_field) return "text_field";
    if (entry.separator) return "separator";
  }
  return std::nullopt;
}

std::vector<std::string> eval_entry_keys() {
  return {"task",  "name",       "data",       "shots",      "shots_from",
          "limit", "max_length", "max_tokens", "text_field", "separator"};
}

std::vector<EvalEntry> read_eval_entries(const Config& list) {
  std::vector<EvalEntry> entries;
  for (const Config& table : list.list()) entries.push_back(read_entry(table));
  return entries;
}

std::vector<EvalEntry> read_suite(const Path& file, const std::vector<std::string>& overrides) {
  const Config suite = Config::load(file, overrides);
  suite.allow_only({"tasks"});
  return read_eval_entries(suite["tasks"]);
}

std::string eval_entries_toml(std::span<const EvalEntry> entries) {
  std::string text = "[\n";
  for (const EvalEntry& entry : entries) text += fmt::format("  {},\n", entry_toml(entry));
  return text + "]";
}

}  // namespace triax::eval
