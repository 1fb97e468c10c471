// [pii]: replaces e-mail and IP addresses. It drops nothing.
#include "corpus/curate/filter.h"
#include "corpus/filters/addresses.h"

namespace triax::corpus::curate {

class PiiFilter final : public Filter {
  std::string_view name() const override { return "pii"; }

  void fields(FieldVisitor& visit) override {
    visit("remove_emails", masks_emails_);
    visit("remove_ips", masks_ips_);
    visit("only_remove_public_ips", only_public_);
    visit("email_replacement", emails_, {.allows_empty_text = true});
    visit("ip_replacement", ips_, {.allows_empty_text = true});
  }

  std::optional<Reason> apply(Document& document, const FilterContext& context) const override {
    const auto [emails, ips] = mask(document.text);
    if (emails > 0) context.stats.tally("changes", "emails", emails);
    if (ips > 0) context.stats.tally("changes", "ips", ips);
    return std::nullopt;
  }

  // An excerpt may end within an address, which is then not recognised.
  void redact(std::string& excerpt) const override {
    const size_t last_word = excerpt.find_last_of(" \n") + 1;
    if (excerpt.size() - last_word < 100) excerpt.resize(last_word);
    mask(excerpt);
  }

  std::pair<int64_t, int64_t> mask(std::string& text) const {
    const int64_t emails = masks_emails_ ? replace(find_email_addresses(text), emails_, text) : 0;
    return {emails, masks_ips_ ? replace(find_ip_addresses(text, only_public_), ips_, text) : 0};
  }

  // Each document starts with the first replacement, so that none depends on another.
  static int64_t replace(const std::vector<std::string_view>& found,
                         const std::vector<std::string>& replacements, std::string& text) {
    if (found.empty()) return 0;
    std::string masked;
    std::string_view rest = text;
    for (size_t i = 0; i < found.size(); ++i) {
      masked.append(rest.begin(), found[i].begin()) += replacements[i % replacements.size()];
      rest = {found[i].end(), rest.end()};
    }
    text = masked.append(rest);
    return std::ssize(found);
  }

  bool masks_emails_ = true;
  bool masks_ips_ = true;
  bool only_public_ = true;
  std::vector<std::string> emails_ = {"email@example.com", "firstname.lastname@example.org"};
  std::vector<std::string> ips_ = {"22.214.171.124", "126.96.36.199",  "188.8.131.52",
                                   "184.108.40.206", "220.127.116.11", "18.104.22.168"};
};

template std::unique_ptr<Filter> make_filter<PiiFilter>();

}  // namespace triax::corpus::curate
