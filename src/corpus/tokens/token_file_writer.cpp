#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/hash.h"
#include "corpus/tokens/token_file.h"
#include "corpus/tokens/token_info.h"

namespace triax::corpus {
namespace {

constexpr int64_t write_block = 1 << 20;             // bytes
constexpr int64_t smallest_wide_vocabulary = 65500;  // Megatron's rule for int32 ids
constexpr int64_t longest_sequence = std::numeric_limits<int32_t>::max();

// An AtomicFile that gathers small writes.
struct BufferedFile {
  explicit BufferedFile(const Path& path) : file(path) {}

  template <typename T>
  void put(T value) {
    pending.append(reinterpret_cast<const char*>(&value), sizeof value);
    if (std::ssize(pending) >= write_block) flush();
  }

  void flush() {
    file.write(pending);
    pending.clear();
  }

  AtomicFile file;
  std::string pending;
};

template <typename T>
void append_ids_as(std::string& bytes, std::span<const int32_t> ids) {
  const size_t start = bytes.size();
  bytes.resize(start + ids.size() * sizeof(T));
  char* place = bytes.data() + start;
  for (const int32_t id : ids) {
    const auto narrow = static_cast<T>(id);
    std::memcpy(place, &narrow, sizeof narrow);
    place += sizeof narrow;
  }
}

void make_folder_of(const Path& prefix) {
  if (!prefix.has_filename() || prefix.filename() == "." || prefix.filename() == "..") {
    throw InputError("{}: names a folder; give the start of the files' names, such as {}",
                     prefix.string(), (prefix / "tokens").string());
  }
  std::error_code error;
  if (prefix.has_parent_path()) create_directories(prefix.parent_path(), error);
  if (error) {
    throw InputError("{}: cannot make the folder: {}", prefix.parent_path().string(),
                     error.message());
  }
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

}  // namespace

// The index gets its lengths as documents end. Its other two tables follow from them on commit.
struct TokenFileWriter::State {
  State(Path output, TokenFileInfo description)
      : prefix(std::move(output)),
        info(std::move(description)),
        type(info.vocab_size < smallest_wide_vocabulary ? TokenType::uint16 : TokenType::int32),
        ids(token_path(prefix, ".bin")),
        index(token_path(prefix, ".idx")) {
    index.file.write(TokenIndex::header(type, 0, 0));
  }

  void flush_ids() {
    checksum.add(ids.pending);
    ids.flush();
  }

  void finish_index() {
    index.flush();
    const int64_t lengths_end = index.file.size();
    int64_t offset = 0;
    for (int64_t at = TokenIndex::header_size; at < lengths_end; at += write_block) {
      const std::string lengths = index.file.read_at(at, std::min(write_block, lengths_end - at));
      for (size_t i = 0; i < lengths.size(); i += sizeof(int32_t)) {
        int32_t length = 0;
        std::memcpy(&length, &lengths[i], sizeof length);
        index.put(offset);
        offset += length * size_of(type);
      }
    }
    for (int64_t sequence = 0; sequence <= sequences; ++sequence) {
      if (!std::ranges::binary_search(continuations, sequence)) index.put(sequence);
    }
    index.flush();
    index.file.write_at(0, TokenIndex::header(type, sequences, info.documents));
  }

  Path prefix;
  TokenFileInfo info;
  TokenType type;
  BufferedFile ids;
  BufferedFile index;
  RunningHash checksum;
  int64_t open_tokens = 0;  // of the current document
  int64_t sequences = 0;
  std::vector<int64_t> continuations;  // sequences that go on with a document too long for one
};

TokenFileWriter::TokenFileWriter(const Path& prefix, int64_t vocab_size, std::string tokenizer_hash,
                                 int32_t end_of_document) {
  ensure(end_of_document >= 0 && end_of_document < vocab_size,
         "the end-of-document token is in the vocabulary");
  make_folder_of(prefix);
  refuse_foreign_json(token_path(prefix, ".json"));
  state_ = std::make_unique<State>(
      prefix, TokenFileInfo{std::move(tokenizer_hash), vocab_size, end_of_document, 0, 0, ""});
}

TokenFileWriter::~TokenFileWriter() = default;

void TokenFileWriter::append(std::span<const int32_t> tokens) {
  State& state = *state_;
  while (!tokens.empty()) {
    const auto part = tokens.first(std::min<size_t>(tokens.size(), write_block));
    uint32_t largest = 0;
    for (const int32_t id : part) largest = std::max(largest, static_cast<uint32_t>(id));
    ensure(largest < state.info.vocab_size, "every id is in the vocabulary");
    if (state.type == TokenType::uint16) {
      append_ids_as<uint16_t>(state.ids.pending, part);
    } else {
      append_ids_as<int32_t>(state.ids.pending, part);
    }
    if (std::ssize(state.ids.pending) >= write_block) state.flush_ids();
    state.open_tokens += std::ssize(part);
    state.info.tokens += std::ssize(part);
    tokens = tokens.subspan(part.size());
  }
}

void TokenFileWriter::end_document() {
  State& state = *state_;
  if (state.open_tokens == 0) return;
  append({&state.info.end_of_document, 1});
  while (state.open_tokens > 0) {
    const int64_t length = std::min(state.open_tokens, longest_sequence);
    state.index.put(static_cast<int32_t>(length));
    ++state.sequences;
    state.open_tokens -= length;
    if (state.open_tokens > 0) state.continuations.push_back(state.sequences);
  }
  ++state.info.documents;
}

int64_t TokenFileWriter::documents() const { return state_->info.documents; }

int64_t TokenFileWriter::tokens() const { return state_->info.tokens; }

void TokenFileWriter::commit() {
  State& state = *state_;
  end_document();
  state.flush_ids();
  state.finish_index();
  state.info.checksum = state.checksum.text();
  AtomicFile description(token_path(state.prefix, ".json"));
  description.write(token_info_text(state.info));
  const auto files = {&state.ids.file, &description, &state.index.file};
  for (AtomicFile* file : files) file->sync();

  const Path old_index = token_path(state.prefix, ".idx");
  std::error_code error;
  if (remove(old_index, error)) sync_folder(old_index.parent_path());
  if (error) throw Error("{}: cannot replace: {}", old_index.string(), error.message());
  for (AtomicFile* file : files) file->commit();
}

}  // namespace triax::corpus
