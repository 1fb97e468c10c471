// Task files, which say how a data set's records become prompts. docs/task-files.md has their keys.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/config.h"

namespace triax::corpus {

// Text with fields in braces, such as "Question: {goal}". Doubled braces stand for themselves.
class Template {
 public:
  Template() = default;
  explicit Template(std::string_view text);  // throws an InputError that lacks the place

  const std::vector<std::string>& fields() const { return fields_; }  // in order, with repeats
  bool uses(std::string_view field) const;

  std::string fill(const std::function<std::string_view(const std::string& field)>& text_of) const;

 private:
  std::vector<std::string> literals_ = {""};  // before, between and after the fields
  std::vector<std::string> fields_;
};

// The task that scores whole texts. It has no task file.
constexpr std::string_view perplexity_task = "perplexity";

// What the labels of a data set are. Positions may be letters too, with A for the first choice.
enum class LabelForm : uint8_t { text, from_0, from_1 };

// Finds the answer in generated text, for one metric.
struct AnswerPattern {
  std::string metric = "exact_match";
  std::string pattern;  // its first group that matches, or else all of it; empty takes all the text
  bool last = false;    // of several matches
};

// For a task whose answers are generated, not scored.
struct Generation {
  std::vector<std::string> until;
  int64_t max_tokens = 256;
  std::vector<AnswerPattern> extract = {{}};
  std::vector<std::string> ignore;  // patterns that both texts lose, before the next two apply
  bool ignore_case = false;
  bool ignore_punctuation = false;
};

struct Task {
  std::string name;
  int64_t version = 1;
  std::optional<Path> data;                      // unless the user gives other
  std::string reader;                            // a built-in one, or empty
  std::vector<std::vector<std::string>> fields;  // a field's name, then its other names
  std::vector<std::string> columns;              // of a table that has no header

  Template description;  // once, before any shots
  Template prompt;
  std::optional<Template> shot_prompt;  // takes the prompt's place when there are shots
  Template answer;                      // {choice} unless the file says otherwise
  std::vector<Template> choices;        // none if they come from a list, or if there is one answer
  std::string choices_field;            // the field with that list
  std::string answers_field;            // a list of right answers, of which shots show the first
  std::optional<Generation> generation;
  // If set, the answer is a document that is scored in rolling windows, and this field gives the
  // words and bytes by which its metrics divide.
  std::string whole_text;
  bool leading_space = true;  // before the answer

  std::string label = "label";                   // its field
  std::vector<std::vector<std::string>> labels;  // the ways to name each choice
  std::optional<LabelForm> label_form;           // without either, the data decides
  std::string labels_field;                      // the record's own list of such names
  std::optional<int64_t> right_choice;           // if it is the same in every record
  std::string truth_field;  // a list with 1 for each true choice, in the place of a label
  std::vector<std::string> metrics;

  int64_t shots = 0;         // unless the user says otherwise
  bool first_shots = false;  // or else each example draws its own
  std::string shot_separator = "\n\n";

  std::string group_by;  // a field; each of its values has its own shots, limit and result
  std::string only_group;
  std::string limit_across;  // a field; a limit takes equally many examples of each of its values

  // Words in the names of the files to take from a folder, best first, and of those to leave.
  std::vector<std::string> split = {"validation", "valid", "val", "dev", "test"};
  std::vector<std::string> shots_split = {"train", "training"};
  std::vector<std::string> exclude;

  // The fields that its templates and keys name, such as "choices.text[0]" or "question|strip".
  std::vector<std::string> used_fields() const;

  bool has_choices() const { return !choices.empty() || !choices_field.empty(); }
};

// Whether this is the path of a task file, as opposed to a built-in name.
bool names_task_file(std::string_view name_or_file);

std::vector<std::string> built_in_task_names();

// A built-in name, which is checked, or one of its groups, as in "mmlu_anatomy",
// or the absolute path of a task file.
std::string read_task_key(const Config& task);

// Whether the name can be shown in a table and be part of a file's name.
bool is_fit_name(std::string_view name);

// Each override is "KEY=VALUE". Throws InputError, also for `perplexity`.
Task load_task(const std::string& name_or_file, const std::vector<std::string>& overrides = {});

}  // namespace triax::corpus
