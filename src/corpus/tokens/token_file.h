// Token files: Megatron's PREFIX.bin (ids) and PREFIX.idx (documents), and PREFIX.json, which says
// what tokenizer made them. Conversations also have PREFIX.mask, with a byte for each token that is
// 1 if it is learned. docs/data.md has the formats.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "base/files.h"
#include "base/hash.h"
#include "base/publication.h"
#include "corpus/tokens/token_index.h"

namespace triax::corpus {

constexpr const char* token_info_format = "triax-tokens";
// Conversations have the second, so that a triax without masks refuses them.
constexpr int text_info_version = 1;
constexpr int chat_info_version = 2;

// How conversations were rendered, which travels with a run.
struct ChatFormat {
  std::string chat_template;  // empty if there was none
  std::optional<int32_t> end_of_turn;

  bool operator==(const ChatFormat&) const = default;
};

// What PREFIX.json holds.
struct TokenFileInfo {
  std::string tokenizer_hash;
  int64_t vocab_size = 0;
  int32_t end_of_document = 0;
  int64_t documents = 0;
  int64_t tokens = 0;    // with the end-of-document tokens
  std::string checksum;  // hash_text of the .bin
  std::optional<int32_t> start_of_document;
  std::optional<ChatFormat> chat;  // with the next two
  int64_t learned_tokens = 0;
  std::string mask_checksum;
};

// Buffered, in a few MiB whatever the number of documents. Until commit() no file has its name, and
// without it nothing is left.
class TokenFileWriter {
 public:
  // Makes the folder of `prefix` if it is missing. Refuses to replace a foreign PREFIX.json, and a
  // prefix that another job is writing. It fills in the counts and checksums of `info`.
  TokenFileWriter(const Path& prefix, TokenFileInfo info, const Publication::Check& check = [] {});

  // Adds to the current document. A new one first gets any start token, unless it brings its own.
  void append(std::span<const int32_t> tokens);

  // Adds the end-of-document token. A document without tokens is left out, as in Megatron.
  void end_document();

  // In place of those two, if the file is of conversations. It adds no token.
  void add_conversation(std::span<const int32_t> tokens, std::span<const uint8_t> learned);

  int64_t learned_tokens() const { return info_.learned_tokens; }
  int64_t documents() const { return info_.documents; }
  int64_t tokens() const { return info_.tokens; }  // of ended documents, with their end tokens

  // Ends any open document and publishes the files, replacing those of the same prefix. The
  // old .idx goes first and the new one comes last, so no mixed set ever has an index.
  void commit();

 private:
  static constexpr int64_t write_block = 1 << 20;  // bytes

  // An AtomicFile that gathers small writes.
  struct BufferedFile {
    template <typename T>
    void put(T value) {
      pending.append(reinterpret_cast<const char*>(&value), sizeof value);
      if (std::ssize(pending) >= write_block) flush();
    }

    void flush() {
      file.write(pending);
      pending.clear();
    }

    AtomicFile& file;
    std::string pending;
  };

  void flush_ids();
  void close_document();
  void finish_index();

  Publication publication_;
  TokenFileInfo info_;
  TokenType type_;
  AtomicFile& ids_;
  std::vector<int32_t> pending_ids_;
  AtomicFile& description_;
  std::optional<BufferedFile> mask_;
  BufferedFile index_;
  RunningHash checksum_;
  RunningHash mask_checksum_;
  int64_t open_tokens_ = 0;  // of the current document
  int64_t sequences_ = 0;
  std::vector<int64_t> continuations_;  // sequences that go on with a document too long for one
};

// A mapped token file, safe to read from many threads. Opening compares the sizes and counts of its
// files; all damage is an InputError.
class TokenFile {
 public:
  explicit TokenFile(Path prefix);

  const Path& prefix() const { return prefix_; }
  const TokenIndex& index() const { return index_; }
  const std::optional<TokenFileInfo>& info() const { return info_; }  // absent without the .json
  int64_t documents() const { return index_.documents(); }
  int64_t tokens() const { return index_.tokens(); }
  int64_t bytes() const;  // of the .bin and the .idx

  // Copies the ids from place `first` on, and refuses any that is not below `vocab_size`.
  void read(int64_t first, std::span<int32_t> ids, int64_t vocab_size) const;

  bool has_conversations() const { return mask_.has_value(); }
  // Of conversations: a byte for each of these tokens, which is 0 unless it is learned.
  std::string_view learned(Range places) const {
    return mask_->bytes().substr(places.begin, places.size());
  }

  // Whether documents start with this token, by the description or else by a sample of them. Throws
  // InputError if many do and many do not.
  bool documents_start_with(int32_t token, int64_t vocab_size) const;

  // Checks every index entry, every id and the checksum.
  void check_all(int64_t vocab_size) const;

  // Checks a page or so of entries and of ids at each of `places` places, both ends among them.
  void check_spread(int64_t vocab_size, int64_t places) const;

  // Tells contents apart without reading them whole, and does not depend on the path.
  uint64_t fingerprint() const;

  // As MappedFile::release_pages. The checks and the fingerprint do this themselves.
  void release_pages() const;

 private:
  void read_info(const Path& description);
  void check_ids(Range places, int64_t vocab_size) const;

  Path prefix_;
  MappedFile index_file_;
  TokenIndex index_;
  MappedFile ids_;
  std::optional<TokenFileInfo> info_;
  std::optional<MappedFile> mask_;
};

// PREFIX plus an ending such as ".bin". A prefix may have dots of its own.
Path token_path(const Path& prefix, const char* ending);

}  // namespace triax::corpus
