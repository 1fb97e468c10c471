#include "model/tokenizer/splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <cctype>
#include <limits>
#include <string>

#include "base/error.h"
#include "base/unicode.h"

namespace triax::model {
namespace {

constexpr size_t max_jit_stack_bytes = size_t{64} << 20;

std::string pcre2_message(int code) {
  PCRE2_UCHAR message[256] = {};
  pcre2_get_error_message(code, message, sizeof message);
  return reinterpret_cast<const char*>(message);
}

// The next unit of a pattern: an escape, the opening of a group with options, or one byte.
std::string_view next_construct(std::string_view rest) {
  if (rest.starts_with("\\p{") || rest.starts_with("\\P{")) {
    return rest.substr(0, std::min(rest.find('}'), rest.size()) + 1);
  }
  if (rest.starts_with('\\') || rest.starts_with("&&") || rest.starts_with("}+") ||
      rest.starts_with("{,")) {
    return rest.substr(0, 2);
  }
  return rest.substr(0, rest.starts_with("(?m") ? 3 : 1);
}

bool engines_disagree(std::string_view construct, bool in_class) {
  if (construct.size() == 2 && construct[0] == '\\') {
    return std::isalpha(static_cast<uint8_t>(construct[1])) != 0 &&
           std::string_view("sSdDrntf").find(construct[1]) == std::string_view::npos;
  }
  // PCRE2 takes a script's name to include its extensions; categories have one or two letters.
  if (construct.starts_with('\\')) return construct.size() > std::string_view("\\p{Lu}").size();
  if (in_class) return construct == "[" || construct == "&&";
  return construct == "^" || construct == "$" || construct == "}+" || construct == "{," ||
         construct == "(?m";
}

std::string to_pcre2_syntax(std::string_view source) {
  std::string translated;
  bool in_class = false;
  for (std::string_view rest = source; !rest.empty();) {
    const std::string_view construct = next_construct(rest);
    rest.remove_prefix(construct.size());
    if (engines_disagree(construct, in_class)) {
      throw InputError("{} in the pre_tokenizer's pattern {} is not supported", construct, source);
    }
    if (construct == "[" || construct == "]") in_class = construct == "[";
    // PCRE2's own \s also takes U+180E.
    if (construct == "\\s" || construct == "\\S") {
      translated += construct == "\\s" ? "\\p{White_Space}" : "\\P{White_Space}";
    } else {
      translated += construct;
    }
  }
  return translated;
}

template <typename T>
using Pcre2Handle = std::unique_ptr<T, void (*)(T*)>;

}  // namespace

struct Pattern::Compiled {
  Pcre2Handle<pcre2_code> code{nullptr, pcre2_code_free};
  Pcre2Handle<pcre2_match_data> match{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Pcre2Handle<pcre2_match_context> context{pcre2_match_context_create(nullptr),
                                           pcre2_match_context_free};
  Pcre2Handle<pcre2_jit_stack> stack{pcre2_jit_stack_create(1 << 15, max_jit_stack_bytes, nullptr),
                                     pcre2_jit_stack_free};
  decltype(&pcre2_match) run = pcre2_match;
};

Pattern::Pattern(std::string_view source) : compiled_(std::make_unique<Compiled>()) {
  const std::string translated = to_pcre2_syntax(source);
  int error = 0;
  PCRE2_SIZE error_offset = 0;
  compiled_->code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()),
                                      translated.size(), PCRE2_UTF | PCRE2_UCP, &error,
                                      &error_offset, nullptr));
  if (!compiled_->code) {
    throw InputError("the pre_tokenizer's pattern {} is invalid: {}", source, pcre2_message(error));
  }
  if (pcre2_jit_compile(compiled_->code.get(), PCRE2_JIT_COMPLETE) == 0) {
    compiled_->run = pcre2_jit_match;
    pcre2_jit_stack_assign(compiled_->context.get(), nullptr, compiled_->stack.get());
  }
  // One long run of spaces takes more steps than the default allows.
  pcre2_set_match_limit(compiled_->context.get(), std::numeric_limits<int32_t>::max());
}

Pattern::Pattern(Pattern&&) noexcept = default;
Pattern& Pattern::operator=(Pattern&&) noexcept = default;
Pattern::~Pattern() = default;

// `take` gets the two ends of each piece that is not empty, and whether it is a match.
template <typename Take>
void Pattern::for_each_piece(std::string_view text, const Take& take) {
  const PCRE2_SIZE* found = pcre2_get_ovector_pointer(compiled_->match.get());
  size_t last_cut = 0;
  const auto cut = [&](size_t position, bool is_match) {
    if (position > last_cut) take(last_cut, position, is_match);
    last_cut = position;
  };
  for (size_t start = 0; start < text.size();) {
    const int status = compiled_->run(
        compiled_->code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), start,
        PCRE2_NO_UTF_CHECK, compiled_->match.get(), compiled_->context.get());
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status < 0) {
      throw InputError("the tokenizer's pattern fails on this text: {}", pcre2_message(status));
    }
    cut(found[0], false);
    cut(found[1], true);
    start = found[1];
    const bool empty = found[0] == found[1];
    if (empty && start < text.size()) start += first_character(text.substr(start)).bytes;
  }
  cut(text.size(), false);
}

void Pattern::split(std::string_view text, uint32_t offset, std::vector<uint32_t>& ends) {
  for_each_piece(text, [&](size_t, size_t end, bool) { ends.push_back(offset + end); });
}

void Pattern::filter(std::string_view text, bool keeps_matches, std::string& kept,
                     std::vector<uint32_t>& ends) {
  for_each_piece(text, [&](size_t begin, size_t end, bool is_match) {
    if (is_match != keeps_matches) return;
    kept += text.substr(begin, end - begin);
    ends.push_back(kept.size());
  });
}

}  // namespace triax::model
