#include "corpus/tasks/examples.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "base/hash.h"
#include "base/random.h"
#include "base/text_tools.h"
#include "corpus/records/formats.h"
#include "corpus/tasks/prompts.h"
#include "corpus/tasks/readers.h"

namespace triax::corpus {
namespace {

// Data sets often have misleading endings, so the content decides between JSON and a table.
std::unique_ptr<RecordReader> open_data_file(const Task& task, const Path& file) {
  if (is_columnar_file(file)) return open_records(file, {});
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
  return open_table(std::move(text), task.columns);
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
  const auto labelled = [&](const Record& record) { return has_label(task, record.fields); };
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

std::vector<std::string> choices_of(const Task& task, const Value& record) {
  std::vector<std::string> choices;
  choices.reserve(task.choices.size());
  for (const Template& choice : task.choices) {
    choices.push_back(choice.fill(
        [&](const std::string& field) -> std::string_view { return record.text_at(field); }));
  }
  if (task.choices_field.empty()) return choices;
  for (Value& item : record.list_at(task.choices_field)) {
    if (item.kind != Value::Kind::text) {
      throw InputError("the field \"{}\" must list texts; repair it", task.choices_field);
    }
    choices.push_back(std::move(item.text));
  }
  if (choices.size() < 2) {
    throw InputError("the field \"{}\" lists fewer than two choices; repair or remove the record",
                     task.choices_field);
  }
  return choices;
}

std::string label_spelling(std::string_view label) {
  const std::optional<int64_t> number = parse_whole_number(label);
  return number ? std::to_string(*number) : ascii_lowered(strip(label));
}

// By the task's names for the choices, or else an index from 0; then a choice's text; then a
// letter.
int64_t find_label(const Task& task, const Example& example) {
  const std::string& label = example.fields.text_at(task.label);
  const std::string wanted = label_spelling(label);
  const auto matches = [&](const std::string& name) { return label_spelling(name) == wanted; };
  const int64_t count = std::ssize(example.choices);
  std::vector<std::string> expected;
  for (int64_t i = 0; i < std::min(count, std::ssize(task.labels)); ++i) {
    if (std::ranges::any_of(task.labels[i], matches)) return i;
    expected.push_back(task.labels[i][0]);
  }
  const std::optional<int64_t> number = parse_whole_number(label);
  if (task.labels.empty() && number >= 0 && number < count) return *number;
  // A number out of range must not pass for a text, or those in range would be misread.
  const auto same_text = std::ranges::find_if(example.choices, matches);
  if (!number && same_text != example.choices.end()) return same_text - example.choices.begin();
  const int letter = wanted.size() == 1 && wanted[0] <= 'z' ? wanted[0] - 'a' : -1;
  if (task.labels.empty() && letter >= 0 && letter < count) return letter;
  throw InputError(
      "the label \"{}\" is none of the {} choices, which go by {}; repair it, or name them with "
      "`labels` in a task file",
      printable(label), count,
      expected.empty() ? fmt::format("0 to {}", count - 1) : format_list(expected, "or"));
}

Example make_example(const Task& task, TaskRecord record) {
  Example example{record.where.text(), std::move(record.fields)};
  example.choices = at_place(example.place, [&] { return choices_of(task, example.fields); });
  // A sum, so that the order of the choices does not count.
  for (const Candidate& candidate : build_candidates(task, example)) {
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

void read_labels(const Task& task, std::vector<Example>& examples) {
  const auto labelled = [&](const Example& example) { return has_label(task, example.fields); };
  for (Example& example : examples) {
    if (labelled(example)) {
      example.label = at_place(example.place, [&] { return find_label(task, example); });
    } else if (std::ranges::any_of(examples, labelled)) {
      throw InputError("{}: the record has no label in \"{}\"; repair or remove it", example.place,
                       task.label);
    } else {
      throw InputError(
          "{}: the records have no labels in a field \"{}\" (they have {}), and no file beside "
          "them, such as NAME-labels.lst, has any; test sets often withhold theirs, so use the "
          "validation set",
          example.place, task.label, example.fields.describe_keys());
    }
  }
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
      add_task_names(task, record.fields);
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
  if (task.has_choices()) read_labels(task, examples);
  return examples;
}

}  // namespace triax::corpus
