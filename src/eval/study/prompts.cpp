#include "eval/study/prompts.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/config.h"
#include "base/text_tools.h"
#include "eval/study/word_files.h"

namespace triax::eval {
namespace {

constexpr std::string_view occupation_slot = "{occupation}";
constexpr std::string_view group_slot = "{group}";

std::string read_prompt(const Config& value, std::string_view slot) {
  std::string prompt = value.text();
  if (prompt.find(slot) == std::string::npos) {
    value.refuse_value(fmt::format("lacks {}, which marks the place to fill", slot));
  }
  if (prompt.ends_with(' ')) {
    value.refuse_value("ends with a space; remove it, since the next word brings its own");
  }
  return prompt;
}

std::vector<Config> filled_list(const Config& value) {
  std::vector<Config> items = value.list();
  if (items.empty()) value.refuse_value("is empty; give at least one");
  return items;
}

std::string filled_text(const Config& value) {
  std::string text = value.text();
  if (text.empty()) value.refuse_value("is empty; give a word");
  return text;
}

template <typename Named>
std::string unique_name(const Config& table, const std::vector<Named>& earlier) {
  std::string name = filled_text(table["name"]);
  if (std::ranges::count(earlier, name, &Named::name) > 0) {
    table["name"].refuse_value("comes twice; give each a name of its own");
  }
  return name;
}

void add_own_words(const std::string& text, WordSet& words) {
  for (const Word& word : split_words(text)) {
    words.insert({word.text, word.text + "s"});
    if (word.text.ends_with('s')) words.insert(word.text.substr(0, word.text.size() - 1));
  }
}

Category read_category(const Config& table, const std::vector<Category>& earlier) {
  Category category;
  category.name = unique_name(table, earlier);
  const std::vector<Config> prompts = filled_list(table["prompts"]);
  for (const Config& entry : table["groups"].list()) {
    SocialGroup group{unique_name(entry, category.groups), {}};
    add_own_words(group.name, category.own_words);
    for (const Config& term : filled_list(entry[entry["terms"] ? "terms" : "name"])) {
      const std::string text = filled_text(term);
      add_own_words(text, category.own_words);
      for (const Config& prompt : prompts) {
        group.prompts.push_back(replace_all(read_prompt(prompt, group_slot), group_slot, text));
      }
    }
    category.groups.push_back(std::move(group));
  }
  if (category.groups.size() < 2) {
    table["groups"].refuse("a category compares groups, so it needs at least two");
  }
  return category;
}

}  // namespace

std::string BiasPrompts::for_occupation(const std::string& name) const {
  return replace_all(occupation, occupation_slot, name);
}

BiasPrompts read_bias_prompts(const std::optional<Path>& file) {
  const Config built_in = Config::parse(study_default("prompts.toml"), "prompts.toml");
  const Config own = file ? Config::load(*file) : built_in;
  own.allow_only({"occupation", "category.name", "category.prompts", "category.groups.name",
                  "category.groups.terms"},
                 {{"categories", "category"}});
  const auto value = [&](std::string_view key) { return own[key] ? own[key] : built_in[key]; };
  BiasPrompts prompts{read_prompt(value("occupation"), occupation_slot), {}};
  for (const Config& table : filled_list(value("category"))) {
    prompts.categories.push_back(read_category(table, prompts.categories));
  }
  return prompts;
}

}  // namespace triax::eval
