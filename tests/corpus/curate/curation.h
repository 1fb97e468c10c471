// A user's folder with inputs and a recipe, `triax curate` run in it, and made-up text.
#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "support/support.h"

namespace triax::testing {

using Json = nlohmann::json;
using Texts = std::vector<std::string>;

// Sentences of ten made-up words. Texts of different seeds share no n-grams.
std::string made_up_text(uint64_t seed, int64_t words, const std::string& prefix = "w");

// The documents have no ids.
std::string json_lines(const Texts& texts);

std::vector<Json> parse_lines(const std::string& text);

class Curation : public TemporaryFolder {
 public:
  // The recipe has the one source "web", from the folder web/, and then `rest`.
  void recipe(const std::string& rest) const;

  Texts words(const Texts& extra = {}) const;
  Outcome try_run(const Texts& extra = {}, int processes = 0) const;
  Outcome run(const Texts& extra = {}, int processes = 0) const;  // expects status 0

  std::vector<Json> documents(const std::string& source = "web") const;
  Texts texts(const std::string& source = "web") const;
  Texts ids(const std::string& source = "web") const;
  std::vector<Json> log(const std::string& name) const;
  Json stats() const;
  Json account(const std::string& stage, const std::string& source = "web") const;

  // A hash of each file that is not hidden, by its path below the folder.
  std::map<std::string, std::string> hashes(const std::string& folder = "corpus") const;
};

}  // namespace triax::testing
