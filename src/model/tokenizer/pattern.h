// A regular expression from a tokenizer.json, run by PCRE2.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

namespace triax::model {

// For one thread.
class Pattern {
 public:
  // `source` is in the syntax of Oniguruma, which Hugging Face uses. Throws InputError if it is
  // invalid, or has a construct that means something else to PCRE2.
  explicit Pattern(std::string_view source);
  Pattern(Pattern&&) noexcept;
  Pattern& operator=(Pattern&&) noexcept;
  ~Pattern();

  // Cuts valid UTF-8 before and after every match, and appends `offset` + the end of each piece.
  void split(std::string_view text, uint32_t offset, std::vector<uint32_t>& ends);

 private:
  struct Compiled;
  std::unique_ptr<Compiled> compiled_;
};

}  // namespace triax::model
