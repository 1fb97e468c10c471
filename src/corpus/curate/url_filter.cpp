// [urls]: drops documents by their address, with the user's block lists and banned words.
#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text_tools.h"
#include "corpus/curate/filter.h"
#include "corpus/curate/record_fields.h"
#include "corpus/filters/block_list.h"
#include "corpus/web/ascii.h"

namespace triax::corpus::curate {

class UrlFilter final : public Filter {
  using Texts = std::vector<std::string>;

  std::string_view name() const override { return "urls"; }

  void fields(FieldVisitor& visit) override {
    visit("block", files_, {}, recorded_apart);
    visit("field", field_);
    visit("extra_domains", domains_);
    visit("extra_urls", urls_);
    visit("banned_words", banned_);
    visit("soft_banned_words", soft_);
    visit("soft_word_threshold", soft_threshold_, between(1, largest_count));
    visit("banned_subwords", subwords_);
  }

  void validate(const Config& table, Recipe&) override {
    bool has_list = !files_.empty();
    for (const auto* key : {"extra_domains", "extra_urls"}) {
      if (!table[key]) continue;
      has_list = true;
      for (const Config& entry : table[key].list()) add_entry(entry);
    }
    for (Texts* words : {&banned_, &soft_, &subwords_}) {
      for (std::string& word : *words) word = alphanumerics_of(word);
      if (std::ranges::count(*words, "") > 0)
        table.refuse("each banned word needs an ASCII letter or digit");
      has_list |= !words->empty();
    }
    if (!has_list)
      table.refuse(
          R"([urls] needs a list, as in block = ["domains.txt"]; triax has none of its own)");
  }

  void add_entry(const Config& entry) {
    try {
      list_.add(entry.text());
    } catch (const InputError&) {
      entry.refuse_value("is not a domain or a URL");
    }
  }

  std::vector<Path> files() const override { return files_; }

  int64_t load() override {
    for (const Path& file : files_) list_.add_file(file);
    list_.finish();
    return list_.memory();
  }

  std::optional<Reason> apply(Document& document, const FilterContext& context) const override {
    const Value record = record_of(document);
    std::optional<Value> url = find_field(record, field_.value_or("url"));
    if (!url && !field_) url = find_field(record, "metadata.url");
    if (!url || url->kind != Value::Kind::text) {
      context.stats.tally(unjudged_tally, "without a URL");
      return std::nullopt;
    }
    if (const auto reason = list_.find(strip(url->text))) return reason;
    return judge_words(url->text);
  }

  std::optional<Reason> judge_words(std::string_view url) const {
    std::set<std::string> words;
    for (auto start = url.begin(); start != url.end();) {
      const auto end = std::find_if_not(start, url.end(), is_ascii_alphanumeric);
      words.insert(ascii_lowered({start, end}));
      start = std::find_if(end, url.end(), is_ascii_alphanumeric);
    }
    const auto count_in = [&](const Texts& list) {
      return std::ranges::count_if(words, [&](const std::string& word) {
        return std::ranges::find(list, word) != list.end();
      });
    };
    if (count_in(banned_) > 0) return "hard_blacklisted";
    if (count_in(soft_) >= soft_threshold_) return "soft_blacklisted";
    const std::string joined = alphanumerics_of(url);
    const auto occurs = [&](const std::string& part) {
      return joined.find(part) != std::string::npos;
    };
    if (std::ranges::any_of(subwords_, occurs)) return "blacklisted_subword";
    return std::nullopt;
  }

  static std::string alphanumerics_of(std::string_view text) {
    std::string kept = ascii_lowered(text);
    std::erase_if(kept, [](char c) { return !is_ascii_alphanumeric(c); });
    return kept;
  }

  std::vector<Path> files_;
  std::optional<std::string> field_;
  Texts domains_;
  Texts urls_;
  Texts banned_;
  Texts soft_;
  int64_t soft_threshold_ = 2;
  Texts subwords_;
  BlockList list_;
};

template std::unique_ptr<Filter> make_filter<UrlFilter>();

}  // namespace triax::corpus::curate
