#include "corpus/tasks/task.h"

#include <algorithm>
#include <array>

#include "base/embedded.h"
#include "base/error.h"
#include "base/fields.h"
#include "base/format.h"
#include "base/text_tools.h"
#include "corpus/tasks/answers.h"
#include "corpus/tasks/readers.h"

namespace triax::corpus {

// tasks/*.toml, sorted by name.
std::span<const EmbeddedFile> built_in_task_files();

void fields(FieldVisitor& visit, AnswerPattern& c) {
  visit("metric", c.metric);
  visit("pattern", c.pattern, required());
  visit("last", c.last);
}

void validate(const Config& table, AnswerPattern& c) {
  if (!c.metric.starts_with("exact_match"))
    table["metric"].refuse_value("must start with exact_match");
  check_pattern(table["pattern"]);
}

void fields(FieldVisitor& visit, Generation& c) {
  visit("until", c.until);
  visit("max_tokens", c.max_tokens, between(1, 1 << 20));
  visit("extract", c.extract);
  visit("ignore", c.ignore);
  visit("ignore_case", c.ignore_case);
  visit("ignore_punctuation", c.ignore_punctuation);
}

void validate(const Config& table, Generation& c) {
  if (table["ignore"]) std::ranges::for_each(table["ignore"].list(), check_pattern);
  for (const AnswerPattern& pattern : c.extract) {
    if (std::ranges::count(c.extract, pattern.metric, &AnswerPattern::metric) == 1) continue;
    table["extract"].refuse(
        fmt::format("two patterns give the metric {}; rename one", pattern.metric));
  }
}

namespace {

Template read_template(const Config& config) {
  const std::string text = config.text();
  Template parsed;
  try {
    parsed = Template(text);
  } catch (const InputError& error) {
    config.refuse_value(error.what());
  }
  if (parsed.fields().empty() && text.find("{{") != std::string::npos) {
    config.refuse_value("uses no field; write one in single braces, as in {question}");
  }
  return parsed;
}

void read_choices(const Config& file, Task& task) {
  if (file["choices"] && file["choices_field"]) {
    file["choices_field"].refuse("give choices or choices_field, not both");
  }
  if (file["choices"]) {
    for (const Config& choice : file["choices"].list()) {
      task.choices.push_back(read_template(choice));
    }
    if (task.choices.size() < 2) {
      file["choices"].refuse_value("needs two or more; name a field with a list in choices_field");
    }
  }
  if (!task.has_choices()) {
    if (!file["answer"] && !file["answers_field"])
      file.refuse("a task needs choices, choices_field or answer");
    for (const char* key :
         {"label", "labels", "label_form", "labels_field", "right_choice", "truth_field"}) {
      if (file[key]) file[key].refuse_value("needs choices or choices_field");
    }
    task.label.clear();
    return;
  }
  if (task.generation)
    file["generate"].refuse("a task with choices generates nothing; give `answer` instead");
  const auto ways =
      std::ranges::count_if(std::array{"labels_field", "right_choice", "truth_field", "labels"},
                            [&](const char* key) { return static_cast<bool>(file[key]); });
  if (ways > 1) file.refuse("give only one of labels, labels_field, right_choice and truth_field");
  if (!task.prompt.uses("choice") && !task.answer.uses("choice") && !task.answer.uses("letter")) {
    file["answer"].refuse("neither prompt nor answer has {choice}, so all choices would be alike");
  }
  if (file["label_form"]) {
    if (file["labels"]) file["label_form"].refuse("give labels or label_form, not both");
    const std::vector<std::string> forms = {"text", "from_0", "from_1"};
    task.label_form = static_cast<LabelForm>(file["label_form"].choice(forms));
  }
  if (file["labels"] && file["choices"] && task.labels.size() != task.choices.size()) {
    file["labels"].refuse(fmt::format("labels has {} items; give one for each of the {} choices",
                                      task.labels.size(), task.choices.size()));
  }
}

std::vector<std::string> read_metrics(const Config& list, const Task& task) {
  std::vector<std::string> known = {"acc", "perplexity"};
  if (task.has_choices()) known = {"acc", "acc_norm", "acc_per_token"};
  if (!task.truth_field.empty()) known = {"acc"};
  if (!task.whole_text.empty()) known = {"word_perplexity", "byte_perplexity", "bits_per_byte"};
  if (task.generation) {
    known.clear();
    for (const AnswerPattern& pattern : task.generation->extract) known.push_back(pattern.metric);
  }
  if (!list) return known;
  std::vector<std::string> metrics;
  for (const Config& item : list.list()) {
    const std::string& name = known[item.choice(known)];
    if (std::ranges::count(metrics, name) == 0) metrics.push_back(name);
  }
  return metrics;
}

Task read_task(const Config& file) {
  Task task{.name = file.file().stem()};
  const VisitFields keys = [&](FieldVisitor& visit) {
    visit("name", task.name);
    visit("version", task.version);
    visit("data", task.data);
    visit("whole_text", task.whole_text);
    visit("fields", task.fields);
    visit("columns", task.columns);
    visit("leading_space", task.leading_space);
    visit("choices_field", task.choices_field);
    visit("label", task.label);
    visit("labels", task.labels);
    visit("labels_field", task.labels_field);
    visit("right_choice", task.right_choice);
    visit("truth_field", task.truth_field);
    visit("answers_field", task.answers_field);
    visit("generate", task.generation);
    visit("shots", task.shots);
    visit("first_shots", task.first_shots);
    visit("shot_separator", task.shot_separator, {.allows_empty_text = true});
    visit("group_by", task.group_by);
    visit("limit_across", task.limit_across);
    visit("split", task.split);
    visit("shots_split", task.shots_split);
    visit("exclude", task.exclude);
    for (const char* key : {"reader", "description", "prompt", "shot_prompt", "answer", "choices",
                            "label_form", "metrics"}) {
      visit(key, TomlText());  // read below
    }
  };
  file.allow_only(list_keys(keys), {{"task", "name"},
                                    {"doc_to_text", "prompt"},
                                    {"doc_to_choice", "choices"},
                                    {"doc_to_target", "label"},
                                    {"metric_list", "metrics"},
                                    {"num_fewshot", "shots"},
                                    {"generation_kwargs", "generate"},
                                    {"fewshot_delimiter", "shot_separator"},
                                    {"target_delimiter", "leading_space"}});
  read_fields(file, keys);
  if (!is_fit_name(task.name)) file["name"].refuse("give the task a name of a few plain words");
  if (file["reader"]) task.reader = reader_names()[file["reader"].choice(reader_names())];
  if (std::ranges::any_of(task.fields, [](const auto& names) { return names.size() < 2; })) {
    file["fields"].refuse(R"(fields lists other names, as in [["premise", "context"]])");
  }
  if (task.whole_text.empty()) task.prompt = read_template(file["prompt"]);
  for (const char* key :
       {"prompt", "choices", "choices_field", "generate", "description", "group_by"}) {
    if (file["whole_text"] && file[key])
      file[key].refuse(fmt::format("{} has no meaning beside whole_text; remove it", key));
  }
  if (file["shot_prompt"]) task.shot_prompt = read_template(file["shot_prompt"]);
  task.answer = file["answer"] ? read_template(file["answer"]) : Template("{choice}");
  if (file["description"]) task.description = read_template(file["description"]);
  if (file["answers_field"]) {
    if (!task.generation || file["answer"])
      file["answers_field"].refuse_value("needs [generate], and takes the place of `answer`");
    task.answer = Template("{" + task.answers_field + "[0]}");
  }
  read_choices(file, task);
  task.metrics = read_metrics(file["metrics"], task);
  return task;
}

// The built-in task with this name, or with a group that has it.
std::optional<Task> load_built_in(const std::string& name,
                                  const std::vector<std::string>& overrides) {
  for (const EmbeddedFile& file : built_in_task_files()) {
    const std::string stem = Path(file.name).stem();
    const bool may_be_group =
        name.starts_with(stem + "_") && file.text.find("\ngroup_by") != std::string_view::npos;
    if (name != stem && !may_be_group) continue;
    Task task = read_task(Config::parse(file.text, file.name, overrides));
    if (may_be_group) {
      task.only_group = name.substr(stem.size() + 1);
      task.name = name;
      if (task.data) *task.data += "/" + task.only_group;
    }
    return task;
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> Task::used_fields() const {
  std::vector<std::string> names = {label,       choices_field, answers_field, labels_field,
                                    truth_field, group_by,      whole_text};
  std::vector<Template> templates = choices;
  templates.insert(templates.end(), {description, prompt, shot_prompt.value_or(prompt), answer});
  for (const Template& text : templates)
    names.insert(names.end(), text.fields().begin(), text.fields().end());
  std::erase(names, "");
  return names;
}

Template::Template(std::string_view text) {
  while (!text.empty()) {
    if (text.starts_with("{{") || text.starts_with("}}")) {
      literals_.back() += text[0];
      text.remove_prefix(2);
    } else if (text[0] != '{' && text[0] != '}') {
      literals_.back() += text[0];
      text.remove_prefix(1);
    } else {
      const size_t end = text.find_first_of("{}", 1);
      const std::string_view field = strip(text.substr(1, end - 1));
      if (text[0] != '{' || end == std::string_view::npos || text[end] != '}' || field.empty()) {
        throw InputError("has a stray brace; write {field}, or {{ and }} for braces");
      }
      fields_.emplace_back(field);
      literals_.emplace_back();
      text.remove_prefix(end + 1);
    }
  }
}

bool Template::uses(std::string_view field) const {
  return std::ranges::find(fields_, field) != fields_.end();
}

std::string Template::fill(
    const std::function<std::string_view(const std::string& field)>& text_of) const {
  std::string text = literals_[0];
  for (size_t i = 0; i < fields_.size(); ++i) {
    text.append(text_of(fields_[i])).append(literals_[i + 1]);
  }
  return text;
}

bool names_task_file(std::string_view name_or_file) {
  return name_or_file.find_first_of("./") != std::string_view::npos;
}

std::vector<std::string> built_in_task_names() {
  std::vector<std::string> names = {std::string(perplexity_task)};
  for (const EmbeddedFile& file : built_in_task_files()) names.push_back(Path(file.name).stem());
  std::ranges::sort(names);
  return names;
}

std::string read_task_key(const Config& task) {
  if (names_task_file(task.text())) return task.path();
  if (load_built_in(task.text(), {})) return task.text();
  const std::vector<std::string> names = built_in_task_names();
  return names[task.choice(names)];
}

bool is_fit_name(std::string_view name) {
  return printable(name, 100) == name && name.find('/') == std::string_view::npos;
}

Task load_task(const std::string& name_or_file, const std::vector<std::string>& overrides) {
  if (names_task_file(name_or_file)) {
    return read_task(Config::load(expand_home(name_or_file), overrides));
  }
  if (std::optional<Task> task = load_built_in(name_or_file, overrides)) return std::move(*task);
  if (name_or_file == perplexity_task) {
    throw InputError("the task {} has no examples; use one with prompts", perplexity_task);
  }
  throw InputError("there is no task \"{}\"; use a task file, such as ./mine.toml, or one of {}",
                   printable(name_or_file), format_list(built_in_task_names(), "or"));
}

}  // namespace triax::corpus
