#include <algorithm>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "corpus/tokens/token_file.h"

namespace triax::corpus {
namespace {

constexpr int64_t smallest_wide_vocabulary = 65500;  // Megatron's rule for int32 ids
constexpr size_t ids_at_once = 1 << 16;
constexpr int64_t longest_sequence = std::numeric_limits<int32_t>::max();

std::vector<Path> files_of_prefix(const Path& prefix, bool has_mask) {
  if (!prefix.has_filename() || prefix.filename() == "." || prefix.filename() == "..") {
    throw InputError("{}: names a folder; give the start of the files' names, such as {}",
                     prefix.string(), (prefix / "tokens").string());
  }
  std::vector<Path> files = {token_path(prefix, ".bin"), token_path(prefix, ".json"),
                             token_path(prefix, ".idx")};
  if (has_mask) files.insert(files.end() - 1, token_path(prefix, ".mask"));
  return files;
}

// PREFIX.json is also a likely name for the corpus itself.
void refuse_foreign_json(const Path& path) {
  std::error_code ignored;
  if (!is_regular_file(path, ignored)) return;
  if (MappedFile(path).bytes().substr(0, 4096).find(token_info_format) != std::string_view::npos) {
    return;
  }
  throw InputError("{}: does not describe token files and would be replaced; use another prefix",
                   path.string());
}

std::string token_info_text(const TokenFileInfo& info) {
  nlohmann::json json;
  json["format"] = token_info_format;
  json["version"] = info.chat ? chat_info_version : text_info_version;
  json["tokenizer_hash"] = info.tokenizer_hash;
  json["vocab_size"] = info.vocab_size;
  if (info.start_of_document) json["start_of_document"] = *info.start_of_document;
  json["end_of_document"] = info.end_of_document;
  json["documents"] = info.documents;
  json["tokens"] = info.tokens;
  json["checksum"] = info.checksum;
  if (info.chat) {
    json["learned_tokens"] = info.learned_tokens;
    json["mask_checksum"] = info.mask_checksum;
    // Named to come last, since only a file's start is searched for its format.
    json["with_chat_template"] = info.chat->chat_template;
    if (info.chat->end_of_turn) json["end_of_turn"] = *info.chat->end_of_turn;
  }
  return json.dump(2) + "\n";
}

}  // namespace

TokenFileWriter::TokenFileWriter(const Path& prefix, TokenFileInfo info,
                                 const Publication::Check& check)
    : publication_(files_of_prefix(prefix, info.chat.has_value()),
                   [=] {
                     check();
                     refuse_foreign_json(token_path(prefix, ".json"));
                   }),
      info_(std::move(info)),
      type_(info_.vocab_size < smallest_wide_vocabulary ? TokenType::uint16 : TokenType::int32),
      ids_(publication_.open(token_path(prefix, ".bin"))),
      description_(publication_.open(token_path(prefix, ".json"))),
      mask_(info_.chat
                ? std::optional(BufferedFile{publication_.open(token_path(prefix, ".mask")), {}})
                : std::nullopt),
      index_{publication_.open(token_path(prefix, ".idx")), {}} {
  ensure(info_.end_of_document >= 0 && info_.end_of_document < info_.vocab_size,
         "the end-of-document token is in the vocabulary");
  index_.file.write(TokenIndex::header(type_, 0, 0));
}

void TokenFileWriter::flush_ids() {
  uint32_t largest = 0;  // with negative ids counting as huge
  for (const uint32_t id : pending_ids_) largest = std::max(largest, id);
  ensure(largest < info_.vocab_size, "every id is in the vocabulary");
  const auto write = [&](const auto& ids) {
    const std::string_view bytes(reinterpret_cast<const char*>(ids.data()),
                                 ids.size() * sizeof ids[0]);
    checksum_.add(bytes);
    ids_.write(bytes);
  };
  if (type_ == TokenType::uint16) {
    write(std::vector<uint16_t>(pending_ids_.begin(), pending_ids_.end()));
  } else {
    write(pending_ids_);
  }
  pending_ids_.clear();
}

// The index gets its lengths as documents end. Its other two tables follow from them.
void TokenFileWriter::finish_index() {
  index_.flush();
  const int64_t lengths_end = index_.file.size();
  int64_t offset = 0;
  for (int64_t at = TokenIndex::header_size; at < lengths_end; at += write_block) {
    const std::string lengths = index_.file.read_at(at, std::min(write_block, lengths_end - at));
    for (size_t i = 0; i < lengths.size(); i += sizeof(int32_t)) {
      int32_t length = 0;
      std::memcpy(&length, &lengths[i], sizeof length);
      index_.put(offset);
      offset += length * size_of(type_);
    }
  }
  for (int64_t sequence = 0; sequence <= sequences_; ++sequence) {
    if (!std::ranges::binary_search(continuations_, sequence)) index_.put(sequence);
  }
  index_.flush();
  index_.file.write_at(0, TokenIndex::header(type_, sequences_, info_.documents));
}

void TokenFileWriter::append(std::span<const int32_t> tokens) {
  if (const auto start = info_.start_of_document;
      start && open_tokens_ == 0 && !tokens.empty() && tokens[0] != *start) {
    append({&*start, 1});
  }
  pending_ids_.insert(pending_ids_.end(), tokens.begin(), tokens.end());
  if (pending_ids_.size() >= ids_at_once) flush_ids();
  open_tokens_ += std::ssize(tokens);
}

void TokenFileWriter::end_document() {
  if (open_tokens_ == 0) return;
  pending_ids_.push_back(info_.end_of_document);
  ++open_tokens_;
  close_document();
}

void TokenFileWriter::add_conversation(std::span<const int32_t> tokens,
                                       std::span<const uint8_t> learned) {
  ensure(mask_ && !info_.start_of_document && learned.size() == tokens.size(),
         "each token of a conversation has a mark");
  for (const uint8_t mark : learned) mask_->put(mark);
  mask_checksum_.add({reinterpret_cast<const char*>(learned.data()), learned.size()});
  info_.learned_tokens += std::ranges::count(learned, 1);
  append(tokens);
  close_document();
}

void TokenFileWriter::close_document() {
  info_.tokens += open_tokens_;
  while (open_tokens_ > 0) {
    const int64_t length = std::min(open_tokens_, longest_sequence);
    index_.put(static_cast<int32_t>(length));
    ++sequences_;
    open_tokens_ -= length;
    if (open_tokens_ > 0) continuations_.push_back(sequences_);
  }
  ++info_.documents;
}

void TokenFileWriter::commit() {
  end_document();
  flush_ids();
  finish_index();
  if (mask_) mask_->flush();
  info_.checksum = checksum_.text();
  info_.mask_checksum = mask_checksum_.text();
  description_.write(token_info_text(info_));
  publication_.commit();
}

}  // namespace triax::corpus
