#include "eval/scoring/entry.h"

#include <algorithm>

#include "base/embedded.h"
#include "corpus/tasks/task.h"

namespace triax::eval {

std::span<const EmbeddedFile> built_in_suite_files();  // tasks/suites/*.toml

void fields(FieldVisitor& visit, EvalEntry& c) {
  visit("task", c.task, required());
  visit("name", c.name);
  visit("data", c.data);
  visit("shots", c.shots, at_least(0));
  visit("shots_from", c.shots_from);
  visit("limit", c.limit, at_least(1));
  visit("max_length", c.max_length, at_least(1));
  visit("chat", c.chat);
  visit("chance", c.chance, below_one());
  visit("metric", c.metric);
  visit("max_tokens", c.max_tokens, at_least(1));
  visit("text_field", c.text_field);
  visit("separator", c.separator);
}

void validate(const Config& table, EvalEntry& c) {
  c.task = corpus::read_task_key(table["task"]);
  if (c.task == corpus::perplexity_task && c.data.empty())
    table["data"].list();  // refuses it as required
  if (c.metric && !c.chance)
    table["metric"].refuse_value("chooses what the mean takes, and so needs `chance`");
  if (c.name && !corpus::is_fit_name(*c.name)) {
    table["name"].refuse_value("must be a few plain words, without /");
  }
  if (const std::optional<std::string_view> key = unused_key(c)) {
    table[*key].refuse_value("has no meaning for this task; remove it");
  }
}

std::optional<std::string_view> unused_key(const EvalEntry& entry) {
  if (entry.task == corpus::perplexity_task) {
    if (entry.shots > 0) return "shots";
    if (entry.shots_from) return "shots_from";
    if (entry.chat == true) return "chat";
  } else {
    if (entry.max_tokens) return "max_tokens";
    if (entry.text_field) return "text_field";
    if (entry.separator) return "separator";
  }
  return std::nullopt;
}

std::vector<EvalEntry> read_eval_entries(const Config& list) {
  std::vector<EvalEntry> entries;
  for (const Config& table : list.list()) {
    EvalEntry& entry = entries.emplace_back();
    table.allow_only(list_keys(fields_of(entry)), {{"num_fewshot", "shots"}, {"path", "data"}});
    read_table(table, entry);
  }
  return entries;
}

std::vector<EvalEntry> read_suite(const Path& file, const std::vector<std::string>& overrides) {
  const auto built_in =
      std::ranges::find(built_in_suite_files(), file.native() + ".toml", &EmbeddedFile::name);
  std::error_code ignored;
  const Config suite = built_in == built_in_suite_files().end() || is_regular_file(file, ignored)
                           ? Config::load(file, overrides)
                           : Config::parse(built_in->text, built_in->name, overrides);
  suite.allow_only({"tasks"});
  return read_eval_entries(suite["tasks"]);
}

std::string eval_entries_toml(std::vector<EvalEntry> entries) {
  return list_settings([&](FieldVisitor& visit) { visit("tasks", entries); }).at(0).value;
}

}  // namespace triax::eval
