#include "corpus/tasks/readers.h"

#include <algorithm>
#include <map>

#include "base/text_tools.h"

namespace triax::corpus {
namespace {

void set_text(Value& record, std::string_view key, std::string_view text) {
  record.set(key, Value::of(std::string(text)));
}

Value list_value(std::vector<Value> items) {
  return {.kind = Value::Kind::list, .items = std::move(items)};
}

// Adds context and word.
void read_lambada(Value& record) {
  const std::string text(strip_end(record.text_at("text")));
  if (text.empty()) throw InputError("the text is empty; remove the record");
  const size_t space = text.rfind(' ');
  set_text(record, "context", space == std::string::npos ? "" : text.substr(0, space));
  set_text(record, "word", text.substr(space + 1));
}

// Without WikiHow's tags in square brackets.
std::string clean_hellaswag(std::string_view raw) {
  const std::string titled = replace_all(strip(raw), " [title]", ". ");
  std::string_view rest = titled;
  std::string text;
  for (size_t open = rest.find('['); open != std::string_view::npos; open = rest.find('[')) {
    const size_t end = rest.find_first_of("]\n", open);
    if (end == std::string_view::npos) break;
    text += rest.substr(0, rest[end] == ']' ? open : end + 1);
    rest.remove_prefix(end + 1);
  }
  return replace_all(text.append(rest), "  ", " ");
}

// Adds query, and cleans the endings.
void read_hellaswag(Value& record) {
  // Empty text turns null in a table that has been through pandas.
  if (std::ranges::count(record.keys, "ctx_b") > 0 && record.find("ctx_b") == nullptr) {
    set_text(record, "ctx_b", "");
  }
  std::string query = record.text_at("activity_label") + ": ";
  query += record.text_at("ctx_a") + " ";
  query += capitalized(record.text_at("ctx_b"));
  set_text(record, "query", clean_hellaswag(query));
  std::vector<Value> endings = record.list_at("endings");
  for (Value& ending : endings) ending.text = clean_hellaswag(ending.text);
  record.set("endings", list_value(std::move(endings)));
}

// Adds before and after.
void read_winogrande(Value& record) {
  const std::string sentence = record.text_at("sentence");
  const size_t blank = sentence.find('_');
  if (blank == std::string::npos) {
    throw InputError("the sentence has no blank; mark it with _");
  }
  set_text(record, "before", sentence.substr(0, blank));
  set_text(record, "after", strip(std::string_view(sentence).substr(blank + 1)));
}

// Adds stem, which leads into the alternatives, and lowers their first letters.
void read_copa(Value& record) {
  const std::string premise(strip(record.text_at("premise")));
  const std::string relation = ascii_lowered(strip(record.text_at("question")));
  if (premise.empty() || (relation != "cause" && relation != "effect")) {
    throw InputError(
        R"(the record needs a premise, and the question "cause" or "effect"; repair it)");
  }
  set_text(record, "stem",
           premise.substr(0, character_offset(premise, count_characters(premise) - 1)) +
               (relation == "cause" ? " because" : " therefore"));
  for (const char* key : {"choice1", "choice2"}) {
    const std::string choice = record.text_at(key);
    set_text(record, key,
             ascii_lowered(choice.substr(0, 1)) + choice.substr(choice.empty() ? 0 : 1));
  }
}

// Takes the spaces from just inside each pair of these marks.
std::string tightened(std::string_view text, char open, char close) {
  std::string tight;
  for (size_t start = text.find(open); start != std::string_view::npos; start = text.find(open)) {
    const size_t end = text.find(close, start + 1);
    if (end == std::string_view::npos) break;
    tight.append(text.substr(0, start + 1))
        .append(strip(text.substr(start + 1, end - start - 1))) += close;
    text.remove_prefix(end + 1);
  }
  return tight.append(text);
}

// Adds text: the page without the spaces and marks that WikiText's tokenizer put in.
void read_wikitext(Value& record) {
  std::string text = replace_all(record.text_at("page"), "s '", "s'");
  for (const std::string mark : {"-", ",", "."})
    text = replace_all(text, fmt::format(" @{}@ ", mark), mark);
  for (const std::string mark : {": ", "; ", ". ", "! ", "? ", ", "})
    text = replace_all(text, fmt::format(" {}", mark), mark);
  for (const char* pair : {"()", "[]", "{}", "\"\"", "''"})
    text = tightened(text, pair[0], pair[1]);
  constexpr std::pair<const char*, const char*> others[] = {
      {"= = = =", "===="}, {"= = =", "==="}, {"= =", "=="},  {" ° ", "°"},
      {" \n", "\n"},       {"\n ", "\n"},    {" N ", " 1 "}, {" 's", "'s"}};
  for (const auto& [from, to] : others) text = replace_all(text, from, to);
  set_text(record, "text", text);
}

// The authors' files give the word's index in each sentence, as in "3-5".
std::string_view word_at_position(std::string_view sentence, std::string_view positions) {
  std::optional<int64_t> index = parse_whole_number(positions.substr(0, positions.find('-')));
  for (; index > 0 && sentence.find(' ') != std::string_view::npos; --*index) {
    sentence.remove_prefix(sentence.find(' ') + 1);
  }
  if (index == 0) return sentence.substr(0, sentence.find(' '));
  throw InputError("the positions \"{}\" name no word of the first sentence; repair them",
                   printable(positions));
}

// Adds word1, the word as the first sentence has it.
void read_wic(Value& record) {
  const std::string sentence = record.text_at("sentence1");
  if (record.find("positions") != nullptr) {
    return set_text(record, "word1", word_at_position(sentence, record.text_at("positions")));
  }
  const std::optional<int64_t> start = parse_whole_number(record.text_at("start1"));
  const std::optional<int64_t> end = parse_whole_number(record.text_at("end1"));
  if (!start || !end || *start < 0 || *end <= *start || *start >= count_characters(sentence)) {
    throw InputError("start1 and end1 mark no part of sentence1; repair them");
  }
  const size_t first = character_offset(sentence, *start);
  set_text(record, "word1", sentence.substr(first, character_offset(sentence, *end) - first));
}

// Tables with question, options and answer: the authors' three lists, the harness's list of
// problems, or Hugging Face's one question a row.
std::vector<Value> race_questions(const Value& record) {
  if (record.find("problems") != nullptr) return record.list_at("problems");
  if (record.find("question") != nullptr) return {record};
  const std::vector<Value> texts = record.list_at("questions");
  const std::vector<Value> options = record.list_at("options");
  const std::vector<Value> answers = record.list_at("answers");
  if (options.size() != texts.size() || answers.size() != texts.size()) {
    throw InputError("there are {} questions, {} lists of options and {} answers; repair them",
                     texts.size(), options.size(), answers.size());
  }
  std::vector<Value> questions;
  questions.reserve(texts.size());
  for (size_t i = 0; i < texts.size(); ++i) {
    questions.push_back({.kind = Value::Kind::table,
                         .items = {texts[i], options[i], answers[i]},
                         .keys = {"question", "options", "answer"}});
  }
  return questions;
}

// How a question stands in the prompts of the later ones.
std::string answered_race_question(const Value& fields) {
  const std::string& question = fields.text_at("question");
  const std::vector<Value> options = fields.list_at("options");
  const std::string letter = ascii_lowered(strip(fields.text_at("answer")));
  const int64_t index =
      parse_whole_number(letter).value_or(letter.size() == 1 ? letter[0] - 'a' : -1);
  if (index < 0 || index >= std::ssize(options)) {
    throw InputError("the answer \"{}\" is not the letter of one of the {} options; repair it",
                     printable(fields.text_at("answer")), options.size());
  }
  if (question.ends_with("  _  .")) {
    return question.substr(0, question.size() - 5) + options[index].text + "\n";
  }
  return fmt::format("Question: {}\nAnswer: {}\n", question, options[index].text);
}

// A record for each question, or each passage's last, with article, earlier, question, options and
// answer.
void read_race(std::vector<TaskRecord>& records, bool every_question) {
  struct Passage {
    std::string earlier;
    size_t place = 0;  // of its last question
  };
  std::map<std::pair<std::string, std::string>, Passage> passages;
  std::vector<TaskRecord> questions;
  for (const TaskRecord& record : records) {
    at_place(record.where.text(), [&] {
      const std::string& article = record.fields.text_at("article");
      // Only rows of one question are joined into passages.
      const Value* id = record.fields.find("example_id");
      const bool whole = record.fields.find("question") == nullptr;
      Passage own;
      Passage& passage = whole ? own : passages[{id ? id->text : "", article}];
      for (Value& fields : race_questions(record.fields)) {
        const std::string answered = answered_race_question(fields);
        set_text(fields, "article", article);
        set_text(fields, "earlier", passage.earlier);
        if (every_question || passage.earlier.empty()) {
          passage.place = questions.size();
          questions.emplace_back();
        }
        questions[passage.place] = {{record.where, std::move(fields)}, article};
        passage.earlier += answered;
      }
    });
  }
  records = std::move(questions);
}

template <void (*read)(Value&)>
void read_each(std::vector<TaskRecord>& records) {
  for (TaskRecord& record : records) at_place(record.where.text(), [&] { read(record.fields); });
}

struct BuiltInReader {
  std::string_view name;
  const char* field;  // its main one
  void (*read)(std::vector<TaskRecord>&);
};

constexpr BuiltInReader built_in_readers[] = {
    {"copa", "premise", read_each<read_copa>},
    {"hellaswag", "ctx_a", read_each<read_hellaswag>},
    {"lambada", "text", read_each<read_lambada>},
    {"race", "article", [](std::vector<TaskRecord>& records) { read_race(records, false); }},
    {"race_every_question", "article",
     [](std::vector<TaskRecord>& records) { read_race(records, true); }},
    {"wic", "sentence1", read_each<read_wic>},
    {"wikitext", "page", read_each<read_wikitext>},
    {"winogrande", "sentence", read_each<read_winogrande>}};

}  // namespace

std::vector<std::string> reader_names() {
  std::vector<std::string> names;
  for (const BuiltInReader& reader : built_in_readers) names.emplace_back(reader.name);
  return names;
}

std::string reader_field(std::string_view name) {
  const auto* reader = std::ranges::find(built_in_readers, name, &BuiltInReader::name);
  return reader == std::end(built_in_readers) ? "" : reader->field;
}

void apply_reader(std::string_view name, std::vector<TaskRecord>& records) {
  const auto* reader = std::ranges::find(built_in_readers, name, &BuiltInReader::name);
  ensure(reader != std::end(built_in_readers), "the reader exists");
  reader->read(records);
}

}  // namespace triax::corpus
