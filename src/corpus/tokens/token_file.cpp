#include "corpus/tokens/token_file.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/random.h"

namespace triax::corpus {
namespace {

constexpr int64_t resident_while_checking = 8 << 20;  // bytes

// Gives the largest id, with negative ones counting as huge.
template <typename T>
uint64_t widen_ids(const char* bytes, std::span<int32_t> ids) {
  using Wide = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  Wide largest = 0;
  for (size_t i = 0; i < ids.size(); ++i) {
    T id;
    std::memcpy(&id, bytes + i * sizeof id, sizeof id);
    ids[i] = static_cast<int32_t>(+id);
    largest = std::max(largest, static_cast<Wide>(+id));
  }
  return largest;
}

uint64_t widen_ids(TokenType type, const char* bytes, std::span<int32_t> ids) {
  switch (type) {
    case TokenType::uint8:
      return widen_ids<uint8_t>(bytes, ids);
    case TokenType::int8:
      return widen_ids<int8_t>(bytes, ids);
    case TokenType::int16:
      return widen_ids<int16_t>(bytes, ids);
    case TokenType::uint16:
      return widen_ids<uint16_t>(bytes, ids);
    case TokenType::int32:
      return widen_ids<int32_t>(bytes, ids);
    case TokenType::int64:
      break;
  }
  return widen_ids<int64_t>(bytes, ids);
}

// One of several runs of up to `length` items, which are spread evenly over `total`.
Range spread_run(int64_t total, int64_t length, int64_t places, int64_t place) {
  const int64_t slack = std::max<int64_t>(total - length, 0);
  const int64_t begin = even_part(slack, places - 1, place).begin;
  return {begin, std::min(begin + length, total)};
}

// Covers a small file whole. Checkpoints store the result, so it must not change.
uint64_t hash_spread(std::string_view bytes) {
  constexpr int64_t places = 8;
  uint64_t hash = bytes.size();
  for (int64_t place = 0; place < places; ++place) {
    const Range run = spread_run(std::ssize(bytes), 4096, places, place);
    hash = random_bits(hash, hash_bytes(bytes.substr(run.begin, run.size())));
  }
  return hash;
}

// PREFIX.json may also be the corpus that Megatron made the pair from, and so of any size.
bool is_corpus_file(const Path& path) {
  constexpr size_t searched = 1 << 20;  // bytes at each end
  const MappedFile file(path);
  const std::string_view head = file.bytes().substr(0, searched);
  const std::string_view tail = file.bytes().substr(file.bytes().size() - head.size());
  const auto has = [&](std::string_view word) {
    const std::string quoted = fmt::format("\"{}\"", word);
    return head.find(quoted) != std::string_view::npos ||
           tail.find(quoted) != std::string_view::npos;
  };
  if (has(token_info_format) || has("tokenizer_hash")) return false;
  return file.bytes().size() > searched || has("text");
}

// Throws an InputError that starts with `name`.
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
  if (number("version") != text_info_version && number("version") != chat_info_version) {
    throw InputError("{}: has format version {}, and this triax reads up to {}; use a newer triax",
                     name, number("version"), chat_info_version);
  }
  const auto token = [&](const char* key) {
    return json.contains(key) ? std::optional(static_cast<int32_t>(number(key))) : std::nullopt;
  };
  const auto string = [&](const char* key) { return field(key, false).get<std::string>(); };
  TokenFileInfo info{.tokenizer_hash = string("tokenizer_hash"),
                     .vocab_size = number("vocab_size"),
                     .end_of_document = static_cast<int32_t>(number("end_of_document")),
                     .documents = number("documents"),
                     .tokens = number("tokens"),
                     .checksum = string("checksum"),
                     .start_of_document = token("start_of_document")};
  if (number("version") == text_info_version) return info;
  info.chat = {string("with_chat_template"), token("end_of_turn")};
  info.learned_tokens = number("learned_tokens");
  info.mask_checksum = string("mask_checksum");
  return info;
}

}  // namespace

Path token_path(const Path& prefix, const char* ending) { return prefix.native() + ending; }

TokenFile::TokenFile(Path prefix)
    : prefix_(std::move(prefix)),
      index_file_(token_path(prefix_, ".idx")),
      index_(index_file_.bytes(), token_path(prefix_, ".idx")),
      ids_(token_path(prefix_, ".bin")) {
  release_pages();
  const int64_t expected = tokens() * size_of(index_.type());
  if (std::ssize(ids_.bytes()) != expected) {
    refuse_damaged(token_path(prefix_, ".bin"),
                   fmt::format("it has {} bytes, but the .idx beside it describes {}",
                               format_count(std::ssize(ids_.bytes())), format_count(expected)));
  }
  const Path description = token_path(prefix_, ".json");
  std::error_code error;
  if (exists(description, error) && !is_corpus_file(description)) read_info(description);
  const Path mask = token_path(prefix_, ".mask");
  if (info_ ? !info_->chat : !exists(mask, error)) return;
  if (std::ssize(mask_.emplace(mask).bytes()) != tokens()) {
    refuse_damaged(
        mask, fmt::format("it has {} bytes for {} tokens", format_count(std::ssize(mask_->bytes())),
                          format_count(tokens())));
  }
}

void TokenFile::read_info(const Path& description) {
  info_ = parse_token_info(read_text_file(description), description);
  if (info_->tokens != tokens() || info_->documents != documents()) {
    throw InputError(
        "{}: counts {} tokens in {} documents, but the .idx beside it has {} in {}; copy the three "
        "files again, or tokenize their text again",
        description.string(), format_count(info_->tokens), format_count(info_->documents),
        format_count(tokens()), format_count(documents()));
  }
}

int64_t TokenFile::bytes() const {
  return std::ssize(ids_.bytes()) + std::ssize(index_file_.bytes());
}

void TokenFile::read(int64_t first, std::span<int32_t> ids, int64_t vocab_size) const {
  ensure(first >= 0 && first + std::ssize(ids) <= tokens(), "a read stays inside its token file");
  const int64_t width = size_of(index_.type());
  const auto fits = [&](int64_t place, std::span<int32_t> part) {
    const char* bytes = ids_.bytes().data() + place * width;
    return std::cmp_less(widen_ids(index_.type(), bytes, part), vocab_size);
  };
  if (ids.empty() || fits(first, ids)) return;

  int64_t place = first;
  while (fits(place, ids.first(1))) ++place;
  int64_t id = ids[0];
  if (width == sizeof id) std::memcpy(&id, ids_.bytes().data() + place * width, sizeof id);
  throw InputError(
      "{}.bin: token {} has the id {}, outside the vocabulary of {}; the file is damaged or comes "
      "from another tokenizer, so tokenize its text again",
      prefix_.string(), format_count(place), id, format_count(vocab_size));
}

bool TokenFile::documents_start_with(int32_t token, int64_t vocab_size) const {
  if (info_ && info_->start_of_document) return info_->start_of_document == token;
  const int64_t places = std::min<int64_t>(documents(), 32);
  int64_t with = 0;
  int64_t without = 0;
  for (int64_t place = 0; place < places; ++place) {
    const Range document = index_.document(even_part(documents(), places, place).begin);
    if (document.empty()) continue;
    int32_t first = 0;
    read(document.begin, {&first, 1}, vocab_size);
    ++(first == token ? with : without);
  }
  release_pages();
  if (std::min(with, without) > (with + without) / 8) {
    throw InputError(
        "{}.bin: some documents have the start token (id {}) and others lack it; tokenize their "
        "text again, or keep the two kinds in separate files",
        prefix_.string(), token);
  }
  return with > without;
}

void TokenFile::check_ids(Range places, int64_t vocab_size) const {
  std::array<int32_t, 4096> ids;
  for (int64_t first = places.begin; first < places.end; first += std::ssize(ids)) {
    read(first, std::span(ids).first(std::min(std::ssize(ids), places.end - first)), vocab_size);
  }
}

void TokenFile::check_all(int64_t vocab_size) const {
  const int64_t parts = ceil_div(bytes(), resident_while_checking);
  const int64_t width = size_of(index_.type());
  RunningHash checksum;
  RunningHash mask_checksum;
  for (int64_t part = 0; part < parts; ++part) {
    index_.check_sequences(even_part(index_.sequences(), parts, part));
    index_.check_documents(even_part(documents(), parts, part));
    const Range places = even_part(tokens(), parts, part);
    check_ids(places, vocab_size);
    checksum.add(ids_.bytes().substr(places.begin * width, places.size() * width));
    if (mask_) mask_checksum.add(learned(places));
    release_pages();
  }
  if (info_ && info_->checksum != checksum.text()) {
    refuse_damaged(token_path(prefix_, ".bin"), "its checksum is not that in the .json beside it");
  }
  if (info_ && mask_ && info_->mask_checksum != mask_checksum.text()) {
    refuse_damaged(token_path(prefix_, ".mask"), "its checksum is not that in the .json beside it");
  }
}

void TokenFile::check_spread(int64_t vocab_size, int64_t places) const {
  ensure(places >= 2, "a spread check has both ends");
  for (int64_t place = 0; place < places; ++place) {
    index_.check_sequences(spread_run(index_.sequences(), 256, places, place));
    index_.check_documents(spread_run(documents(), 256, places, place));
    check_ids(spread_run(tokens(), 2048, places, place), vocab_size);
    release_pages();
  }
}

uint64_t TokenFile::fingerprint() const {
  uint64_t ids = info_ ? hash_bytes(info_->checksum) : hash_spread(ids_.bytes());
  if (mask_)
    ids = random_bits(ids, info_ ? hash_bytes(info_->mask_checksum) : hash_spread(mask_->bytes()));
  const uint64_t index = hash_spread(index_file_.bytes());
  release_pages();
  return random_bits(ids, index);
}

void TokenFile::release_pages() const {
  index_file_.release_pages();
  ids_.release_pages();
  if (mask_) mask_->release_pages();
}

}  // namespace triax::corpus
