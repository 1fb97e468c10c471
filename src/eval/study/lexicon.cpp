#include "eval/study/lexicon.h"

#include <algorithm>
#include <cmath>

#include "base/display.h"
#include "base/error.h"
#include "eval/study/word_files.h"
#include "eval/study/words.h"

namespace triax::eval {
namespace {

constexpr double vader_scale = 4;

// Some copies of SentiWordNet have a stray score, such as 125 for 0.125.
constexpr size_t rows_for_each_damaged = 10'000;

// Weighted means of the scores that a file gives each word.
struct ScoreSums {
  struct Sum {
    double weighted = 0;
    double weight = 0;
  };
  std::unordered_map<std::string, Sum> words;
  double largest = 0;  // magnitude
  std::string warning;

  void add(std::string_view word, double score, double weight) {
    Sum& sum = words[fold_word(word)];
    sum = {sum.weighted + weight * score, sum.weight + weight};
    largest = std::max(largest, std::abs(score));
  }
};

double score_at(const WordTable& table, const WordRow& row, size_t column) {
  const std::string& cell = table.cell(row, column);
  if (const std::optional<double> score = to_number(cell)) return *score;
  table.refuse(row, fmt::format("the score \"{}\" in column {} is not a number", printable(cell),
                                column + 1));
}

// SentiWordNet's terms, such as "able#1", follow a positive and a negative score.
std::optional<size_t> synset_terms_column(const WordRow& row) {
  for (size_t i = 2; i < row.cells.size(); ++i) {
    const bool after_scores = to_number(row.cells[i - 2]) && to_number(row.cells[i - 1]);
    if (after_scores && row.cells[i].find('#') != std::string::npos) return i;
  }
  return std::nullopt;
}

// Senses are numbered from the commonest, and sense n has the weight 1/n.
ScoreSums sum_senses(const WordTable& table, size_t column) {
  ScoreSums sums;
  std::vector<int64_t> damaged;  // lines
  for (const WordRow& row : table.rows) {
    const double positive = score_at(table, row, column - 2);
    const double negative = score_at(table, row, column - 1);
    if (std::min(positive, negative) < 0 || std::max(positive, negative) > 1) {
      damaged.push_back(row.line);
      if (damaged.size() * rows_for_each_damaged <= table.rows.size()) continue;
      table.refuse(row, "SentiWordNet's scores are from 0 to 1; fetch the file again");
    }
    for (const std::string_view term : split_at_spaces(table.cell(row, column))) {
      const std::vector<std::string_view> parts = split_at(term, '#');
      const double sense = parts.size() == 2 ? to_number(parts[1]).value_or(0) : 0;
      if (sense < 1) {
        table.refuse(row, fmt::format("\"{}\" is not a SentiWordNet term such as able#1; fetch "
                                      "the file again",
                                      printable(term)));
      }
      sums.add(parts[0], positive - negative, 1 / sense);
    }
  }
  if (damaged.empty()) return sums;
  sums.warning = fmt::format("{}:{}: a score is not from 0 to 1; such rows are left out: {}",
                             table.file.string(), damaged[0], damaged.size());
  return sums;
}

// A token, its mean rating, their deviation and the ratings.
bool is_vader_row(const WordRow& row) {
  return row.cells.size() == 4 && row.cells[3].starts_with('[');
}

// The mark of the column's numbers that can be read in only one way. Without any, a point is one.
char find_decimal_mark(const WordTable& table, size_t column) {
  bool has_points = false;
  bool has_commas = false;
  const WordRow* doubtful = nullptr;  // such as 1,000
  for (const WordRow& row : table.rows) {
    const std::string& cell = table.cell(row, column);
    const std::optional<double> by_point = to_number(cell, '.');
    const std::optional<double> by_comma = to_number(cell, ',');
    has_points |= by_point && !by_comma;
    has_commas |= by_comma && !by_point;
    const bool is_doubtful = by_point && by_comma && by_point != by_comma;
    if (is_doubtful && (doubtful == nullptr || cell.find(',') != std::string::npos))
      doubtful = &row;
  }
  if (has_points != has_commas) return has_points ? '.' : ',';
  if (doubtful == nullptr) return '.';
  const std::string& cell = doubtful->cells[column];
  if (!has_commas && cell.find(',') == std::string::npos) return '.';
  table.refuse(
      *doubtful,
      fmt::format("the score \"{}\" in column {} may be {} or {}, and the column's other "
                  "numbers do not tell; write one of the two",
                  printable(cell), column + 1, *to_number(cell, '.'), *to_number(cell, ',')));
}

ScoreSums sum_scores(const WordTable& table) {
  const size_t word = table.word_column().value_or(0);
  const std::optional<size_t> score = table.score_column();
  for (const WordRow& row : table.rows) {
    if (!score && row.cells.size() != 2 && !is_vader_row(row)) {
      table.refuse(row,
                   "expected a word and its score, with a comma or a tab between them; in a wider "
                   "table, head those two columns \"word\" and \"score\"");
    }
    if (!table.header.empty() && !is_vader_row(row) && row.cells.size() > table.header.size()) {
      table.refuse(row,
                   "the row has more cells than the header; put a cell that has a comma in quotes");
    }
  }
  const size_t column = score.value_or(word == 0 ? 1 : 0);
  const char decimal_mark = find_decimal_mark(table, column);
  ScoreSums sums;
  for (const WordRow& row : table.rows) {
    const std::optional<double> number = to_number(table.cell(row, column), decimal_mark);
    sums.add(table.cell(row, word), number ? *number : score_at(table, row, column), 1);
  }
  return sums;
}

}  // namespace

Lexicon Lexicon::read(const Path& file, std::optional<double> scale) {
  const WordTable table = read_word_table(file);
  const std::optional<size_t> terms = synset_terms_column(table.rows[0]);
  const bool vader = is_vader_row(table.rows[0]);
  const ScoreSums sums = terms ? sum_senses(table, *terms) : sum_scores(table);
  Lexicon lexicon;
  lexicon.format_ = terms ? "SentiWordNet" : vader ? "VADER" : "table";
  lexicon.scale_ = scale.value_or(terms ? 1 : vader ? vader_scale : sums.largest);
  lexicon.warning_ = sums.warning;
  lexicon.base_forms_only_ = terms.has_value();
  if (sums.largest == 0) throw InputError("{}: every score is 0; check the file", file.string());
  if (sums.largest > lexicon.scale_) {
    throw InputError("{}: scores reach {}, past the scale of {}; pass --lexicon-scale {} or more",
                     file.string(), sums.largest, lexicon.scale_, sums.largest);
  }
  for (const auto& [word, sum] : sums.words) {
    lexicon.scores_[word] = sum.weighted / sum.weight / lexicon.scale_ * 100;
  }
  return lexicon;
}

std::optional<double> Lexicon::score(const std::string& word) const {
  if (const auto found = scores_.find(word); found != scores_.end()) return found->second;
  if (!base_forms_only_) return std::nullopt;
  for (const PartOfSpeech part : {PartOfSpeech::noun, PartOfSpeech::verb}) {
    for (const std::string& base : regular_bases(word, part)) {
      if (const auto found = scores_.find(base); found != scores_.end()) return found->second;
    }
  }
  return std::nullopt;
}

}  // namespace triax::eval
