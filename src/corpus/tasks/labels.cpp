#include "corpus/tasks/labels.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/text_tools.h"
#include "corpus/records/record_reader.h"

namespace triax::corpus {
namespace {

using ChoiceIndex = std::optional<int64_t>;

// Without regard to case, or to how a number is written.
std::string label_spelling(std::string_view label) {
  const std::optional<int64_t> number = parse_whole_number(label);
  return number ? std::to_string(*number) : capitalized(strip(label));
}

// An exact match wins. Without one, texts that differ from each other must not both match.
ChoiceIndex find_by_text(std::string_view label, const std::vector<std::string>& texts) {
  const auto exact = std::ranges::find(texts, strip(label), strip);
  if (exact != texts.end()) return exact - texts.begin();
  const std::string wanted = label_spelling(label);
  ChoiceIndex found;
  for (int64_t i = 0; i < std::ssize(texts); ++i) {
    if (label_spelling(texts[i]) != wanted) continue;
    if (found && texts[*found] != texts[i]) return std::nullopt;
    if (!found) found = i;
  }
  return found;
}

int64_t find_by_name(const Task& task, const Example& example) {
  const std::string& label = example.field(task.label);
  std::vector<std::string> names;
  std::vector<int64_t> named;  // the choice of each
  std::vector<std::string> expected;
  for (int64_t i = 0; i < std::min(std::ssize(example.choices), std::ssize(task.labels)); ++i) {
    names.insert(names.end(), task.labels[i].begin(), task.labels[i].end());
    named.resize(names.size(), i);
    expected.push_back(task.labels[i][0]);
  }
  if (const ChoiceIndex name = find_by_text(label, names)) return named[*name];
  // A number out of range must not pass for a text, or those in range would be misread.
  const ChoiceIndex by_text = find_by_text(label, example.choices);
  if (by_text && !parse_whole_number(label)) return *by_text;
  throw InputError(
      "{}: the label \"{}\" is none of the {} choices, which go by {}; repair it, or name them "
      "with "
      "`labels` in a task file",
      example.place, printable(label), example.choices.size(), format_list(expected, "or"));
}

int64_t find_in_record(const Task& task, const Example& example) {
  ChoiceIndex index = task.right_choice;
  if (!index) {
    std::vector<std::string> names;
    for (const Value& name : example.fields.list_at(task.labels_field)) names.push_back(name.text);
    index = find_by_text(example.fields.text_at(task.label), names);
  }
  if (index && *index < std::ssize(example.choices)) return *index;
  throw InputError("the label is none of the {} choices{}; repair it", example.choices.size(),
                   task.right_choice ? "" : ", which go by " + task.labels_field);
}

// The choice that one label names in each form.
struct LabelReadings {
  std::array<ChoiceIndex, 3> choices;
  bool is_number = false;
  bool is_letter = false;  // of one of the choices

  ChoiceIndex as(LabelForm form) const { return choices[static_cast<size_t>(form)]; }
};

LabelReadings read_label(std::string_view label, const std::vector<std::string>& choices) {
  const auto in_range = [&](int64_t index) {
    return index >= 0 && index < std::ssize(choices) ? ChoiceIndex(index) : std::nullopt;
  };
  const ChoiceIndex by_text = find_by_text(label, choices);
  if (const std::optional<int64_t> number = parse_whole_number(label)) {
    return {{by_text, in_range(*number), in_range(std::max<int64_t>(*number, 0) - 1)}, true};
  }
  const std::string word = ascii_lowered(strip(label));
  const ChoiceIndex letter = in_range(word.size() == 1 && word[0] <= 'z' ? word[0] - 'a' : -1);
  return {{by_text, letter, letter}, false, letter.has_value()};
}

// Chooses among the forms for one data set.
class LabelForms {
 public:
  LabelForms(const Task& task, std::span<const Example> examples)
      : task_(task), examples_(examples) {
    for (const Example& example : examples) {
      readings_.push_back(read_label(example.field(task.label), example.choices));
    }
  }

  std::vector<int64_t> labels() {
    const std::vector<LabelForm> forms =
        task_.label_form ? std::vector{*task_.label_form} : fitting_forms();
    std::vector<int64_t> labels;
    for (size_t i = 0; i < readings_.size(); ++i) {
      const ChoiceIndex choice = readings_[i].as(forms[0]);
      if (!choice) refuse_unknown(i, forms[0]);
      for (const LabelForm other : forms) {
        if (readings_[i].as(other).value_or(*choice) != *choice)
          refuse_ambiguous(i, forms[0], other);
      }
      labels.push_back(*choice);
    }
    return labels;
  }

 private:
  int64_t misfits(LabelForm form) const {
    return std::ranges::count_if(readings_,
                                 [&](const LabelReadings& label) { return !label.as(form); });
  }

  // Numbers alone count from 0 if they can. Among letters, as in ARC, they as often count from 1.
  std::vector<LabelForm> fitting_positions() const {
    std::vector<LabelForm> forms;
    if (misfits(LabelForm::from_0) == 0) forms.push_back(LabelForm::from_0);
    const bool has_letters = std::ranges::any_of(readings_, &LabelReadings::is_letter);
    if (misfits(LabelForm::from_1) == 0 && (forms.empty() || has_letters))
      forms.push_back(LabelForm::from_1);
    return forms;
  }

  // The first is to be taken, and the others must agree with it. If none fits, the closest.
  std::vector<LabelForm> fitting_forms() {
    std::vector<LabelForm> forms = fitting_positions();
    if (misfits(LabelForm::text) == 0) forms.push_back(LabelForm::text);
    if (!forms.empty()) return forms;
    const LabelForm closest =
        std::ranges::min({LabelForm::from_0, LabelForm::text, LabelForm::from_1}, {},
                         [&](LabelForm form) { return misfits(form); });
    // A set may spell out some answers among its positions, if no position is also another's text.
    for (LabelReadings& label : readings_) {
      if (!label.is_number && !label.is_letter) label.choices.fill(label.as(LabelForm::text));
    }
    forms = fitting_positions();
    if (forms.empty()) return {closest};
    forms.push_back(LabelForm::text);
    return forms;
  }

  std::string describe(size_t i, LabelForm form) const {
    if (form == LabelForm::text) return R"(a choice's text (label_form = "text"))";
    const int first = form == LabelForm::from_0 ? 0 : 1;
    return fmt::format(R"({} (label_form = "from_{}"))",
                       readings_[i].is_letter ? "a letter" : fmt::format("an index from {}", first),
                       first);
  }

  [[noreturn]] void refuse_ambiguous(size_t i, LabelForm one, LabelForm other) const {
    throw InputError(
        "{}: the label \"{}\" may be {} or {}, which name different choices, and the other records "
        "do not tell; write one of the two in the task file",
        examples_[i].place, printable(examples_[i].field(task_.label)), describe(i, one),
        describe(i, other));
  }

  [[noreturn]] void refuse_unknown(size_t i, LabelForm form) const {
    const size_t count = examples_[i].choices.size();
    const size_t first = form == LabelForm::from_1 ? 1 : 0;
    throw InputError(
        "{}: the label \"{}\" is none of the {} choices, which go by {}; repair it, or name them "
        "with "
        "`labels` in a task file",
        examples_[i].place, printable(examples_[i].field(task_.label)), count,
        form == LabelForm::text ? "their texts"
                                : fmt::format("{} to {}, or by letter", first, first + count - 1));
  }

  const Task& task_;
  std::span<const Example> examples_;
  std::vector<LabelReadings> readings_;
};

}  // namespace

void resolve_labels(const Task& task, std::span<Example> examples) {
  if (task.right_choice || !task.labels_field.empty()) {
    for (Example& example : examples)
      example.label = at_place(example.place, [&] { return find_in_record(task, example); });
    return;
  }
  if (!task.labels.empty()) {
    for (Example& example : examples) example.label = find_by_name(task, example);
    return;
  }
  const std::vector<int64_t> labels = LabelForms(task, examples).labels();
  for (size_t i = 0; i < examples.size(); ++i) examples[i].label = labels[i];
}

}  // namespace triax::corpus
