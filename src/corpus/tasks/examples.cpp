#include "corpus/tasks/examples.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "base/format.h"
#include "base/hash.h"
#include "base/random.h"
#include "base/text_tools.h"
#include "corpus/records/formats.h"
#include "corpus/tasks/derived_fields.h"
#include "corpus/tasks/labels.h"
#include "corpus/tasks/prompts.h"
#include "corpus/tasks/readers.h"

namespace triax::corpus {
namespace {

constexpr std::string_view lettered_field = "lettered_choices";

// The names under which a file may hold what the task needs.
std::vector<std::string> wanted_fields(const Task& task) {
  std::set<std::string> names = {reader_field(task.reader)};
  names.insert(task.columns.begin(), task.columns.end());
  for (const std::string& name : task.used_fields())
    names.insert({name, std::string(root_field(name))});
  for (const std::vector<std::string>& others : task.fields)
    names.insert(others.begin(), others.end());
  names.erase("");
  return {names.begin(), names.end()};
}

// Data sets often have misleading endings, so the content decides between JSON and a table.
std::unique_ptr<RecordReader> open_data_file(const Task& task, const Path& file) {
  if (is_columnar_file(file)) return open_records(file, {.fields = wanted_fields(task)});
  const std::string ending = ascii_lowered(file.extension().native());
  if (ending == ".zip" || ending == ".tgz" || file.stem().extension() == ".tar") {
    throw InputError("{}: is an archive; unpack it and name the folder", file.string());
  }
  TextBuffer text = TextBuffer::of(read_whole_text(file));
  const std::string_view start = strip(text.rest());
  if (start.starts_with("version https://git-lfs")) {
    throw InputError("{}: is a Git LFS pointer; fetch the data with `git lfs pull`", file.string());
  }
  if (start.starts_with('{') || start.starts_with('[') || ending == ".json" || ending == ".jsonl") {
    return open_json(std::move(text), JsonLayout::values);
  }
  return open_table(std::move(text), wanted_fields(task), task.columns);
}

void add_task_names(const Task& task, Value& record) {
  for (const std::vector<std::string>& names : task.fields) {
    for (size_t i = 1; i < names.size() && record.find(names[0]) == nullptr; ++i) {
      if (const Value* value = record.find(names[i])) record.set(names[0], *value);
    }
  }
}

// Hugging Face marks the labels that a test set withholds with -1 or empty text.
bool has_label(const Task& task, const Value& record) {
  const Value* label = record.find(task.label);
  if (label == nullptr) return false;
  return label->kind != Value::Kind::text ||
         (!strip(label->text).empty() && parse_whole_number(label->text) != -1);
}

void add_labels_from_beside(const Task& task, const Path& file, std::vector<Record>& records) {
  const auto labelled = [&](const Record& record) {
    return at_place(record.where.text(), [&] { return has_label(task, record.fields); });
  };
  if (task.right_choice || !task.truth_field.empty()) return;
  if (!task.has_choices() || task.reader.starts_with("race")) return;  // it has its own labels
  if (std::ranges::any_of(records, labelled)) return;
  const std::optional<Path> label_file = find_label_file(file);
  if (!label_file) return;
  const std::vector<Record> rows = read_rows(read_whole_text(*label_file), '\t', *label_file);
  if (rows.size() != records.size()) {
    throw InputError("{}: has {} labels, but {} has {} examples; they must match line by line",
                     label_file->string(), format_count(std::ssize(rows)), file.string(),
                     format_count(std::ssize(records)));
  }
  for (size_t i = 0; i < rows.size(); ++i) {
    records[i].fields.set(task.label, rows[i].fields.items[0]);
  }
}

bool is_blank_field(const Value& record, const std::string& name) {
  const auto is_it = [&](const std::string& key) { return is_same_key(key, name); };
  if (record.find(name) == nullptr && std::ranges::any_of(record.keys, is_it)) return true;  // null
  return strip(record.text_at(name)).empty();
}

bool has_only_blank_fields(const Template& text, const Value& record) {
  const auto is_blank = [&](const std::string& name) { return is_blank_field(record, name); };
  return !text.fields().empty() && std::ranges::all_of(text.fields(), is_blank);
}

// An empty cell gives an empty choice, which keeps its place until the labels are read.
std::vector<std::string> choices_of(const Task& task, const Value& record) {
  std::vector<std::string> choices;
  choices.reserve(task.choices.size());
  const auto text_of = [&](const std::string& field) -> std::string_view {
    return record.text_at(field);
  };
  for (const Template& choice : task.choices) {
    choices.push_back(has_only_blank_fields(choice, record) ? "" : choice.fill(text_of));
  }
  if (task.choices_field.empty()) return choices;
  for (Value& item : record.list_at(task.choices_field)) {
    if (item.kind != Value::Kind::text && item.kind != Value::Kind::null) {
      throw InputError("the field \"{}\" must list texts; repair it", task.choices_field);
    }
    choices.push_back(strip(item.text).empty() ? "" : std::move(item.text));
  }
  return choices;
}

// A built-in reader's fields may be empty, such as the text before a blank that starts a sentence.
void check_question(const Task& task, const Value& record) {
  if (!task.reader.empty() || (task.has_choices() && task.prompt.uses("choice"))) return;
  const auto refuse = [](std::string_view part, const std::string& field) {
    throw InputError("the record has no {}, since \"{}\" is empty; fill it or remove the record",
                     part, field);
  };
  for (const std::string& name : task.prompt.fields()) {
    const bool is_needed = is_same_key(root_field(name), "question") ||
                           (task.has_choices() && has_only_blank_fields(task.prompt, record));
    if (is_needed && is_blank_field(record, name)) refuse("question", name);
  }
  if (!task.has_choices() && has_only_blank_fields(task.answer, record))
    refuse("answer", task.answer.fields()[0]);
}

// "A. First\nB. Second"
void set_lettered_choices(const Task& task, Example& example) {
  if (!task.prompt.uses(lettered_field)) return;
  std::string text;
  for (size_t i = 0; i < example.choices.size(); ++i) {
    text += fmt::format("{}{}. {}", i > 0 ? "\n" : "", letter_of(i), example.choices[i]);
  }
  example.fields.set(lettered_field, Value::of(text));
}

void read_lists(const Task& task, Example& example) {
  const Value& record = example.fields;
  if (!task.group_by.empty()) example.group = record.text_at(task.group_by);
  if (!task.answers_field.empty()) {
    for (const Value& answer : record.list_at(task.answers_field))
      example.answers.push_back(answer.text);
  } else if (task.generation) {
    example.answers = {task.answer.fill(
        [&](const std::string& name) -> std::string_view { return record.text_at(name); })};
  }
  if (task.truth_field.empty()) return;
  for (const Value& truth : record.list_at(task.truth_field)) {
    example.truths.push_back(parse_whole_number(truth.text) == 1 ||
                             ascii_lowered(truth.text) == "true");
  }
  example.label = std::ranges::find(example.truths, true) - example.truths.begin();
  if (example.truths.size() == example.choices.size() && example.label < std::ssize(example.truths))
    return;
  throw InputError("the field \"{}\" must have a 0 or 1 for each choice, and at least one 1",
                   task.truth_field);
}

Example make_example(const Task& task, TaskRecord record) {
  Example example{record.where.text(), std::move(record.fields)};
  at_place(example.place, [&] {
    for (const std::string& name : task.used_fields()) derive_field(name, example.fields);
    if (task.prompt.uses(lettered_field)) example.fields.set(lettered_field, Value::of(""));
    check_question(task, example.fields);
    example.choices = choices_of(task, example.fields);
    set_lettered_choices(task, example);
    read_lists(task, example);
    if (task.has_choices() &&
        std::ssize(example.choices) - std::ranges::count(example.choices, "") < 2) {
      throw InputError(
          "the record has fewer than two choices that are not empty; repair or remove it");
    }
  });
  // A sum, so that the order of the choices does not count.
  for (size_t choice = 0; const Candidate& candidate : build_candidates(task, example)) {
    if (task.has_choices() && example.choices[choice++].empty()) continue;
    example.identity +=
        random_bits(hash_bytes(candidate.context), hash_bytes(candidate.continuation));
  }
  if (!record.identity.empty()) example.identity = hash_bytes(record.identity);
  if (task.shot_prompt) {
    for (const std::string& name : task.shot_prompt->fields()) {
      if (name != "choice" || !task.has_choices()) example.field(name);
    }
  }
  return example;
}

void drop_empty_choices(const Task& task, Example& example) {
  const auto right = example.choices.begin() + example.label;
  if (right->empty()) {
    throw InputError(
        "{}: the label \"{}\" names an empty choice; repair or remove the record", example.place,
        task.right_choice ? std::to_string(example.label) : printable(example.field(task.label)));
  }
  example.label -= std::count(example.choices.begin(), right, "");
  std::erase(example.choices, "");
  set_lettered_choices(task, example);
}

void read_labels(const Task& task, std::vector<Example>& examples) {
  const auto labelled = [&](const Example& example) {
    return at_place(example.place, [&] { return has_label(task, example.fields); });
  };
  for (const Example& example : examples) {
    if (task.right_choice || labelled(example)) continue;
    if (std::ranges::any_of(examples, labelled)) {
      throw InputError("{}: the record has no label in \"{}\"; repair or remove it", example.place,
                       task.label);
    }
    throw InputError(
        "{}: the records have no labels in a field \"{}\" (they have {}), and no file beside "
        "them, such as NAME-labels.lst, has any; test sets often withhold theirs, so use the "
        "validation set",
        example.place, task.label, example.fields.describe_keys());
  }
  resolve_labels(task, examples);
  for (Example& example : examples) drop_empty_choices(task, example);
}

}  // namespace

const std::string& Example::field(std::string_view name) const {
  return at_place(place, [&]() -> const std::string& { return fields.text_at(name); });
}

std::vector<Example> read_examples(const Task& task, const Path& data, Split split) {
  std::vector<TaskRecord> records;
  for (const Path& file : find_data_files(task, data, split)) {
    std::vector<Record> own = read_records(*open_data_file(task, file), file);
    for (Record& record : own) {
      if (record.fields.kind != Value::Kind::table) {
        throw InputError("{}: the record is not a JSON object; write each as {{...}}",
                         record.where.text());
      }
      at_place(record.where.text(), [&] { add_task_names(task, record.fields); });
    }
    add_labels_from_beside(task, file, own);
    for (Record& record : own) records.push_back({std::move(record)});
  }
  if (!task.reader.empty()) apply_reader(task.reader, records);
  if (records.empty()) {
    throw InputError("{}: has no examples; give JSON Lines, or a table with a header",
                     data.string());
  }
  std::vector<Example> examples;
  examples.reserve(records.size());
  for (TaskRecord& record : records) examples.push_back(make_example(task, std::move(record)));
  if (task.has_choices() && task.truth_field.empty()) read_labels(task, examples);
  if (task.only_group.empty()) return examples;
  std::erase_if(examples, [&](const Example& example) { return example.group != task.only_group; });
  if (examples.empty())
    throw InputError("{}: has no example whose {} is {}", data.string(), task.group_by,
                     task.only_group);
  return examples;
}

std::vector<size_t> take_evenly(std::span<const Example> examples, std::string_view field,
                                int64_t limit) {
  struct Turn {
    int64_t round = 0;
    int64_t place = 0;  // among the values whose first examples have its label
  };
  std::map<std::string_view, Turn> turns;
  std::map<int64_t, int64_t> values_of_label;
  std::vector<std::tuple<int64_t, int64_t, size_t>> order;
  order.reserve(examples.size());
  for (size_t i = 0; i < examples.size(); ++i) {
    const Value* value = examples[i].fields.find(field);
    Turn& turn = turns[value != nullptr ? value->text : std::string_view()];
    if (turn.round == 0) turn.place = values_of_label[examples[i].label]++;
    order.emplace_back(turn.round++, turn.place, i);
  }
  std::ranges::sort(order);
  std::vector<size_t> taken(std::min(limit, std::ssize(order)));
  for (size_t i = 0; i < taken.size(); ++i) taken[i] = std::get<2>(order[i]);
  std::ranges::sort(taken);
  return taken;
}

}  // namespace triax::corpus
