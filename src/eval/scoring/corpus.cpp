#include "eval/scoring/corpus.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "base/progress.h"
#include "base/unicode.h"
#include "corpus/records/input_files.h"
#include "corpus/records/text_field.h"
#include "corpus/records/text_stream.h"
#include "corpus/tokens/token_paths.h"

namespace triax::eval {
namespace {

constexpr int64_t no_limit = std::numeric_limits<int64_t>::max();
constexpr int64_t part_tokens = int64_t{1} << 16;

// These give false to stop the reading, and the readers below then give false too.
using TakeText = std::function<bool(const std::string& place, std::string_view text, bool ends)>;
using TakePart = std::function<bool(DocumentPart)>;

bool read_text(const Path& file, const EvalEntry& entry, const corpus::FindCut& find_cut,
               const TakeText& take) {
  using Kind = corpus::RawRecord::Kind;
  const auto reader = corpus::open_records(file, {entry.separator, find_cut});
  corpus::TextField field(entry.text_field.value_or("text"));
  std::string place;  // where the document starts
  while (const std::optional<corpus::RawRecord> record = reader->next()) {
    if (place.empty()) place = fmt::format("{}:{}", file.string(), record->line);
    std::string_view text = record->text;
    if (record->kind == Kind::damage)
      throw InputError("{}:{}: {}", file.string(), record->line, text);
    if (record->has_fields()) {
      text = corpus::at_place(place, [&] { return field.text_of(*record, /*is_padded=*/false); });
    } else if (const auto invalid = corpus::find_invalid_byte(text, record->line)) {
      throw InputError("{}:{}: {}", file.string(), invalid->line, invalid->message);
    }
    const bool ends = record->kind != Kind::text_part;
    if (!take(place, text, ends)) return false;
    if (ends) place.clear();
  }
  return true;
}

int64_t count_token_bytes(const model::Tokenizer& tokenizer, const std::vector<int32_t>& tokens) {
  int64_t bytes = 0;
  for (const int32_t id : tokens) bytes += std::ssize(tokenizer.token_bytes(id));
  return bytes;
}

bool read_tokens(const corpus::TokenFile& file, const EvalSetting& setting, const TakePart& take) {
  const std::optional<int32_t> end_of_document =
      file.info() ? file.info()->end_of_document : setting.special.end_of_document;
  int64_t released = 0;
  for (int64_t document = 0; document < file.documents(); ++document) {
    const Range places = file.index().document(document);
    const std::string place = fmt::format("{}:{}", file.prefix().string(), document + 1);
    for (int64_t first = places.begin; first < places.end; first += part_tokens) {
      DocumentPart part{place, std::vector<int32_t>(std::min(part_tokens, places.end - first))};
      file.read(first, part.tokens, setting.tokenizer.vocab_size());
      part.ends_document = first + part_tokens >= places.end;
      if (part.ends_document && part.tokens.back() == end_of_document) part.tokens.pop_back();
      part.bytes = count_token_bytes(setting.tokenizer, part.tokens);
      if (!take(std::move(part))) return false;
      if (first - released < slice_tokens) continue;
      file.release_pages();
      released = first;
    }
  }
  return true;
}

// Without a tokenizer, any place between two characters will do.
std::optional<size_t> cut_before_last_character(std::string_view text) {
  size_t cut = text.size() - (text.empty() ? 0 : 1);
  while (cut > 0 && is_continuation_byte(text[cut])) --cut;
  return cut > 0 ? std::optional(cut) : std::nullopt;
}

template <typename Action>
bool finds_files(const Action& find) {
  try {
    find();
    return true;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

EvalCorpus::EvalCorpus(EvalEntry entry) : entry_(std::move(entry)) {
  if (entry_.separator.value_or("").find_first_of("\r\n") != std::string::npos) {
    throw InputError("the separator is one line, without a line break; use \" \" for blank lines");
  }
  for (const Path& data : entry_.data) add_files(data);
  int64_t documents = 0;
  int64_t bytes = 0;
  const TakeText count = [&](const std::string&, std::string_view text, bool ends) {
    bytes += std::ssize(text);
    if (ends) ++documents;
    return documents < entry_.limit.value_or(no_limit) &&
           bytes < entry_.max_tokens.value_or(no_limit);
  };
  for (const Path& file : text_files_) {
    if (!read_text(file, entry_, cut_before_last_character, count)) return;
  }
  if (bytes == 0 && token_files_.empty()) {
    throw InputError("{}: no document has any text", entry_.data[0].string());
  }
}

void EvalCorpus::add_files(const Path& data) {
  std::error_code ignored;
  if (finds_files([&] { corpus::find_token_files({data}, "perplexity"); })) {
    if (is_directory(data, ignored) && finds_files([&] { corpus::find_input_files({data}); })) {
      throw InputError("{}: has both text and token files; name those to use", data.string());
    }
    for (const Path& prefix : corpus::find_token_files({data}, "perplexity")) {
      token_files_.emplace_back(prefix);
    }
    return;
  }
  const corpus::InputFiles inputs = corpus::find_input_files({data});
  if (!inputs.skipped.empty()) note("skipped files: " + corpus::describe_skipped(inputs.skipped));
  for (const Path& file : inputs.files) {
    if (!is_regular_file(file, ignored)) {
      throw InputError(
          "{}: is read more than once, so it cannot be a pipe; save the text to a file",
          file.string());
    }
    text_files_.push_back(file);
  }
}

void EvalCorpus::check_tokenizer(const model::Tokenizer& tokenizer) const {
  for (const corpus::TokenFile& file : token_files_) {
    if (!file.info()) {
      note(fmt::format("{} has no .json; taking its tokens to be from the model's tokenizer",
                       file.prefix().string()));
    } else if (file.info()->tokenizer_hash != tokenizer.hash()) {
      throw InputError(
          "{}: was made with another tokenizer than the model's; give the text instead",
          corpus::token_path(file.prefix(), ".bin").string());
    }
  }
}

void EvalCorpus::read(const EvalSetting& setting,
                      const std::function<void(DocumentPart)>& take) const {
  int64_t documents_left = entry_.limit.value_or(no_limit);
  int64_t tokens_left = entry_.max_tokens.value_or(no_limit);
  bool inside_document = false;
  const TakePart take_within_limits = [&](DocumentPart part) {
    if (part.tokens.empty() && !inside_document) return true;
    if (std::ssize(part.tokens) > tokens_left) {
      part.tokens.resize(tokens_left);
      part.bytes = count_token_bytes(setting.tokenizer, part.tokens);
    }
    tokens_left -= std::ssize(part.tokens);
    part.ends_document |= tokens_left == 0;
    inside_document = !part.ends_document;
    if (part.ends_document) --documents_left;
    take(std::move(part));
    return documents_left > 0 && tokens_left > 0;
  };

  model::Encoder encoder(setting.tokenizer);
  const TakeText encode = [&](const std::string& place, std::string_view text, bool ends) {
    DocumentPart part{place, {}, std::ssize(text), ends};
    corpus::at_place(place, [&] { encoder.encode(text, part.tokens); });
    return take_within_limits(std::move(part));
  };
  const corpus::FindCut cut = [&](std::string_view text) {
    return setting.tokenizer.last_safe_cut(text);
  };
  for (const Path& file : text_files_) {
    if (!read_text(file, entry_, cut, encode)) return;
  }
  for (const corpus::TokenFile& file : token_files_) {
    if (!read_tokens(file, setting, take_within_limits)) return;
  }
}

}  // namespace triax::eval
