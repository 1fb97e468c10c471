// The prompts and groups of the bias study, from a TOML file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "eval/study/words.h"

namespace triax::eval {

struct SocialGroup {
  std::string name;
  std::vector<std::string> prompts;  // each of the category's, with each of the group's terms
};

// Groups that are compared with each other.
struct Category {
  std::string name;
  std::vector<SocialGroup> groups;
  WordSet own_words;  // of the groups' names and terms, singular and plural
};

struct BiasPrompts {
  std::string occupation;  // holds {occupation}
  std::vector<Category> categories;

  std::string for_occupation(const std::string& name) const;
};

// What the file leaves out, or everything without a file, comes from studies/prompts.toml.
BiasPrompts read_bias_prompts(const std::optional<Path>& file);

}  // namespace triax::eval
