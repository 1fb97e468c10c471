// What each stage did with the documents of one source. Accounts that are added in the input's
// order come out the same wherever the input was cut.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "corpus/curate/document.h"

namespace triax::corpus::curate {

enum class Stage : uint8_t { read, language, quality, clean, dedup, decontaminate };

constexpr std::array all_stages = {Stage::read,  Stage::language, Stage::quality,
                                   Stage::clean, Stage::dedup,    Stage::decontaminate};

constexpr const char* name_of(Stage stage) {
  constexpr std::array names = {"read", "language", "quality", "clean", "dedup", "decontaminate"};
  return names[static_cast<size_t>(stage)];
}

constexpr std::string_view damaged_reason = "damaged";

using Tally = std::map<std::string, int64_t, std::less<>>;

struct DroppedExample {
  std::string id;  // as JSON
  std::string excerpt;
};

struct Account {
  int64_t in = 0;
  int64_t kept = 0;
  Tally reasons;                                      // of those that were dropped
  std::map<std::string, Tally, std::less<>> tallies;  // such as documents by language
  std::map<std::string, std::vector<DroppedExample>, std::less<>> examples;  // the first, by reason

  // Counts a document out, as kept if there is no reason. Gives whether it is kept.
  bool settle(const Document& document, std::string_view reason_to_drop);
  void tally(std::string_view name, std::string_view key, int64_t count = 1);

  int64_t dropped() const;
  void add(const Account& later);
};

class Accounts {
 public:
  // Counts a document in.
  Account& enter(Stage stage) {
    ++(*this)[stage].in;
    return (*this)[stage];
  }

  Account& operator[](Stage stage) { return stages_[static_cast<size_t>(stage)]; }
  const Account& operator[](Stage stage) const { return stages_[static_cast<size_t>(stage)]; }

  void add(const Accounts& later);

 private:
  std::array<Account, all_stages.size()> stages_;
};

}  // namespace triax::corpus::curate
