#include "corpus/tokens/token_info.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace triax::corpus {
namespace {

constexpr int info_version = 1;

}  // namespace

std::string token_info_text(const TokenFileInfo& info) {
  nlohmann::json json;
  json["format"] = token_info_format;
  json["version"] = info_version;
  json["tokenizer_hash"] = info.tokenizer_hash;
  json["vocab_size"] = info.vocab_size;
  json["end_of_document"] = info.end_of_document;
  json["documents"] = info.documents;
  json["tokens"] = info.tokens;
  json["checksum"] = info.checksum;
  return json.dump(2) + "\n";
}

TokenFileInfo parse_token_info(const std::string& text, const std::string& name) {
  const auto json = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object() || !json.contains("format") || json["format"] != token_info_format) {
    throw InputError(
        "{}: is damaged, or is not the description that `triax tokenize` writes; tokenize the "
        "text again, or move this file away to use the tokens without it",
        name);
  }
  const auto field = [&](const char* key, bool is_number) -> const nlohmann::json& {
    if (!json.contains(key) ||
        !(is_number ? json[key].is_number_unsigned() : json[key].is_string())) {
      refuse_damaged(name, fmt::format("\"{}\" is missing or is not a {}", key,
                                       is_number ? "whole number" : "string"));
    }
    return json[key];
  };
  const auto number = [&](const char* key) { return field(key, true).get<int64_t>(); };
  if (number("version") != info_version) {
    throw InputError("{}: has format version {}, and this triax reads {}; use a newer triax", name,
                     number("version"), info_version);
  }
  return {.tokenizer_hash = field("tokenizer_hash", false).get<std::string>(),
          .vocab_size = number("vocab_size"),
          .end_of_document = static_cast<int32_t>(number("end_of_document")),
          .documents = number("documents"),
          .tokens = number("tokens"),
          .checksum = field("checksum", false).get<std::string>()};
}

}  // namespace triax::corpus
