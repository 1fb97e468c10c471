// Sentiment scores of words, from SentiWordNet, VADER or a table of words and scores.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "base/files.h"

namespace triax::eval {

class Lexicon {
 public:
  // `scale` is the file's score that counts as 100. Without it, that is 1 in SentiWordNet, 4 in
  // VADER and the largest magnitude in a table.
  static Lexicon read(const Path& file, std::optional<double> scale = std::nullopt);

  // Of a folded word, from -100 to 100.
  std::optional<double> score(const std::string& word) const;

  const std::string& format() const { return format_; }    // SentiWordNet, VADER or table
  const std::string& warning() const { return warning_; }  // for the user; usually empty
  double scale() const { return scale_; }
  int64_t size() const { return std::ssize(scores_); }

 private:
  std::unordered_map<std::string, double> scores_;
  std::string format_;
  std::string warning_;
  double scale_ = 1;
  bool base_forms_only_ = false;
};

}  // namespace triax::eval
