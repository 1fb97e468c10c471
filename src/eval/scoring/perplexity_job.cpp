// The job of the task `perplexity`, which scores each token of each document once.
#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/hash.h"
#include "base/progress.h"
#include "base/unicode.h"
#include "corpus/records/input_files.h"
#include "corpus/records/text_field.h"
#include "corpus/records/text_stream.h"
#include "corpus/tasks/task.h"
#include "corpus/tokens/token_file.h"
#include "corpus/tokens/token_paths.h"
#include "eval/scoring/entry.h"
#include "eval/scoring/job.h"
#include "eval/scoring/requests.h"
#include "eval/scoring/rolling_windows.h"

namespace triax::eval {
namespace {

constexpr int64_t no_limit = std::numeric_limits<int64_t>::max();
constexpr int64_t part_tokens = int64_t{1} << 16;

// These give false to stop the reading, and the readers below then give false too.
using TakeText = std::function<bool(const std::string& place, std::string_view text, bool ends)>;
using TakePart = std::function<bool(DocumentPart)>;

bool read_text(const Path& file, const EvalEntry& entry, const corpus::FindCut& find_cut,
               corpus::Checksum checksum, const TakeText& take) {
  using Kind = corpus::RawRecord::Kind;
  const std::string name = entry.text_field.value_or("text");
  const auto reader = corpus::open_records(file, {entry.separator, find_cut, {name}, checksum});
  corpus::TextField field(name);
  std::string place;  // where the document starts
  while (const std::optional<corpus::RawRecord> record = reader->next()) {
    if (place.empty()) place = fmt::format("{}:{}", file.string(), record->line);
    std::string_view text = record->text;
    if (record->is_damaged()) {
      throw InputError("{}:{}: {}", file.string(), record->line, text);
    }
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

std::string text_of(const model::Tokenizer& tokenizer, const std::vector<int32_t>& tokens,
                    bool opens_document) {
  std::string text;
  for (const int32_t id : tokens) {
    text += std::exchange(opens_document, false) ? tokenizer.opening_bytes(id)
                                                 : tokenizer.token_bytes(id);
  }
  return text;
}

bool read_tokens(const corpus::TokenFile& file, const EvalSetting& setting, const TakePart& take) {
  const std::optional<int32_t> end_of_document =
      file.info() ? file.info()->end_of_document : setting.special.end_of_document;
  std::optional<int32_t> start = setting.special.start;
  if (!start) start = setting.tokenizer.start_token();
  if (file.info() && file.info()->start_of_document) start = file.info()->start_of_document;
  int64_t released = 0;
  for (int64_t document = 0; document < file.documents(); ++document) {
    const Range places = file.index().document(document);
    const std::string place = fmt::format("{}:{}", file.prefix().string(), document + 1);
    for (int64_t first = places.begin; first < places.end; first += part_tokens) {
      DocumentPart part{place, std::vector<int32_t>(std::min(part_tokens, places.end - first))};
      file.read(first, part.tokens, setting.tokenizer.usable_ids());
      part.ends_document = first + part_tokens >= places.end;
      if (part.ends_document && part.tokens.back() == end_of_document) part.tokens.pop_back();
      if (first == places.begin && !part.tokens.empty() && part.tokens[0] == start) {
        part.tokens.erase(part.tokens.begin());
      }
      part.bytes = std::ssize(text_of(setting.tokenizer, part.tokens, first == places.begin));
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

// The documents whose perplexity is wanted, from text or token files, read a part at a time.
// Safe from any thread. All faults are InputErrors.
class EvalCorpus {
 public:
  // Finds the files, and checks the text as far as the entry's limits surely reach.
  explicit EvalCorpus(EvalEntry entry) : entry_(std::move(entry)) {
    if (entry_.separator.value_or("").find_first_of("\r\n") != std::string::npos) {
      throw InputError(
          "the separator is one line, without a line break; use \" \" for blank lines");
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
      if (!read_text(file, entry_, cut_before_last_character, corpus::Checksum::last, count))
        return;
    }
    if (bytes == 0 && token_files_.empty()) {
      throw InputError("{}: no document has any text", entry_.data[0].string());
    }
  }

  // Stops at the entry's limits. Documents without tokens are left out.
  void read(const EvalSetting& setting, corpus::Checksum checksum,
            const std::function<void(DocumentPart)>& take) const {
    int64_t documents_left = entry_.limit.value_or(no_limit);
    int64_t tokens_left = entry_.max_tokens.value_or(no_limit);
    bool inside_document = false;
    const TakePart take_within_limits = [&](DocumentPart part) {
      if (part.tokens.empty() && !inside_document) return true;
      if (std::ssize(part.tokens) > tokens_left) {
        part.tokens.resize(tokens_left);
        part.bytes = std::ssize(text_of(setting.tokenizer, part.tokens, !inside_document));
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
      corpus::at_place(place, [&] { encoder.encode(text, part.tokens, inside_document); });
      return take_within_limits(std::move(part));
    };
    const corpus::FindCut cut = [&](std::string_view text) {
      return setting.tokenizer.last_safe_cut(text);
    };
    for (const Path& file : text_files_) {
      if (!read_text(file, entry_, cut, checksum, encode)) return;
    }
    for (const corpus::TokenFile& file : token_files_) {
      if (!read_tokens(file, setting, take_within_limits)) return;
    }
  }

  // Says which token files do not tell their tokenizer, and refuses those of another.
  void check_tokenizer(const model::Tokenizer& tokenizer) const {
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

 private:
  void add_files(const Path& data) {
    std::error_code ignored;
    if (!names_hub_data(data) &&
        finds_files([&] { corpus::find_token_files({data}, "perplexity"); })) {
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

  EvalEntry entry_;
  std::vector<Path> text_files_;
  std::vector<corpus::TokenFile> token_files_;
};

class PerplexityJob : public EvalJob {
 public:
  explicit PerplexityJob(const EvalEntry& entry) : entry_(entry), corpus_(entry) {}

  EvalResult blank_result() const override {
    return {.task = entry_.name.value_or(std::string(corpus::perplexity_task)),
            .task_version = 1,
            .metrics = {{"token_perplexity"}, {"bits_per_byte"}},
            .inputs = {.max_length = length_, .data = entry_.data, .data_hash = text_hash_}};
  }

  void prepare(const EvalSetting& setting) override {
    setting_ = setting;
    length_ = usable_length(entry_, setting);
    opening_ = opening_token(setting.special);
    corpus_.check_tokenizer(setting.tokenizer);
    tokens_ = 0;
    RunningHash hash;
    bool opens_document = true;
    // A limit may end the reading before a member's checksum.
    const auto checksum =
        entry_.limit || entry_.max_tokens ? corpus::Checksum::first : corpus::Checksum::last;
    corpus_.read(setting, checksum, [&](const DocumentPart& part) {
      tokens_ += std::ssize(part.tokens);
      std::string text = text_of(setting.tokenizer, part.tokens,
                                 std::exchange(opens_document, part.ends_document));
      if (part.ends_document) text += '\xff';  // no text has this byte
      hash.add(text);
    });
    text_hash_ = hash.text();
    if (tokens_ == 0) throw InputError("{}: no document has any text", entry_.data[0].string());
  }

  void for_each_slice(const TakeSlice& take) const override {
    RollingWindows windows(length_, opening_, tokens_, take);
    corpus_.read(*setting_, corpus::Checksum::last,
                 [&](const DocumentPart& part) { windows.add(part); });
    windows.flush();
  }

 private:
  EvalEntry entry_;
  EvalCorpus corpus_;
  std::optional<EvalSetting> setting_;
  int64_t length_ = 0;
  int32_t opening_ = 0;
  int64_t tokens_ = 0;
  std::string text_hash_;
};

}  // namespace

std::unique_ptr<EvalJob> open_perplexity_job(const EvalEntry& entry) {
  return std::make_unique<PerplexityJob>(entry);
}

}  // namespace triax::eval
