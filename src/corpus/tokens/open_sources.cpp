#include "corpus/tokens/open_sources.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "corpus/tokens/token_paths.h"

namespace triax::corpus {
namespace {

constexpr int64_t most_token_files = 20'000;  // two mappings each, of the 65,530 that Linux allows

// What opening may read: about a second's worth from a solid-state disk.
constexpr int64_t whole_check_bytes = int64_t{512} << 20;
constexpr int64_t spread_check_places = 512;

void check_source_list(const std::vector<SourceSpec>& sources, const char* kind) {
  std::set<std::string> names;
  for (const SourceSpec& source : sources) {
    if (source.name.empty()) throw InputError("a {} has no name; give it one", kind);
    if (!names.insert(source.name).second) {
      throw InputError("two {}s are named \"{}\"; rename one, or join their paths", kind,
                       source.name);
    }
    if (source.weight && (!std::isfinite(*source.weight) || *source.weight < 0)) {
      throw InputError("{} \"{}\" has the weight {}; use a finite number of 0 or more", kind,
                       source.name, *source.weight);
    }
  }
  const auto left_out = [](const SourceSpec& source) { return source.weight == 0.0; };
  if (!sources.empty() && std::ranges::all_of(sources, left_out)) {
    throw InputError("every {} has the weight 0; give one a positive weight", kind);
  }
}

void check_spec(const DataSpec& spec) {
  ensure(spec.sequence_length > 0 && spec.vocab_size > 0, "samples have a length and a vocabulary");
  if (spec.sources.empty()) throw InputError("there are no sources of tokens; give at least one");
  check_source_list(spec.sources, "source");
  check_source_list(spec.validation_sources, "validation source");
  if (std::isnan(spec.split.fraction) || spec.split.fraction < 0 || spec.split.fraction >= 1) {
    throw InputError("the validation fraction is {}; use 0 or more and below 1, such as 0.02",
                     spec.split.fraction);
  }
}

// The prefixes of each source, in the order of open_sources.
std::vector<std::vector<Path>> find_all_files(const DataSpec& spec,
                                              std::vector<std::string>& notes) {
  std::vector<std::vector<Path>> lists;
  std::map<Path, std::string> first_owners;
  int64_t count = 0;
  for (const auto* sources : {&spec.sources, &spec.validation_sources}) {
    for (const SourceSpec& source : *sources) {
      const std::string owner = fmt::format(
          "{}source \"{}\"", sources == &spec.sources ? "" : "validation ", source.name);
      count += std::ssize(lists.emplace_back(find_token_files(source.paths, owner)));
      if (count > most_token_files) {
        throw InputError("{} brings the token files to {}, and the limit is {}; make larger ones",
                         owner, format_count(count), format_count(most_token_files));
      }
      bool noted = false;
      for (const Path& prefix : lists.back()) {
        const auto [entry, is_new] = first_owners.emplace(token_file_identity(prefix), owner);
        // A spread split keeps each source's held-out documents out of the others.
        const bool is_safe = sources == &spec.sources && spec.split.kind == SplitRule::Kind::spread;
        if (is_new || is_safe || std::exchange(noted, true)) continue;
        notes.push_back(fmt::format("{} is in {} and in {}, so validation may see trained tokens",
                                    prefix.string(), entry->second, owner));
      }
    }
  }
  return lists;
}

void check_tokenizers(const std::vector<const TokenFile*>& files, const DataSpec& spec,
                      std::vector<std::string>& notes) {
  std::vector<const TokenFile*> unknown;
  for (const TokenFile* file : files) {
    const auto& info = file->info();
    if (!info) {
      unknown.push_back(file);
    } else if (info->tokenizer_hash != spec.tokenizer_hash) {
      throw InputError(
          "{}: was made with another tokenizer (hash {}, {} tokens) than this run's (hash {}); use "
          "that tokenizer, or tokenize the text again with this one",
          token_path(file->prefix(), ".bin").string(), info->tokenizer_hash,
          format_count(info->vocab_size), spec.tokenizer_hash);
    }
  }
  if (unknown.empty()) return;
  notes.push_back(fmt::format(
      "{}{} no .json, so nothing shows which tokenizer made the tokens; taking it to be this run's",
      unknown.front()->prefix().string(),
      unknown.size() == 1 ? " has"
                          : fmt::format(" and {} more have", format_count(unknown.size() - 1))));
}

void note_mixed_document_ends(const std::vector<const TokenFile*>& files,
                              std::vector<std::string>& notes) {
  std::map<int32_t, std::string> first_file;
  for (const TokenFile* file : files) {
    if (file->info()) first_file.emplace(file->info()->end_of_document, file->prefix().string());
  }
  if (first_file.size() < 2) return;
  notes.push_back(fmt::format("{} and {} end their documents with different tokens",
                              first_file.begin()->second, first_file.rbegin()->second));
}

void check_chat_templates(const std::vector<const TokenFile*>& files) {
  std::map<std::string, std::string> first_file;
  for (const TokenFile* file : files) {
    const auto& info = file->info();
    if (!info || !info->chat || info->chat->chat_template.empty()) continue;
    first_file.emplace(info->chat->chat_template, file->prefix().string());
  }
  if (first_file.size() < 2) return;
  throw InputError("{} and {} were made with different chat templates; tokenize both with one",
                   first_file.begin()->second, first_file.rbegin()->second);
}

// Small files are checked whole while the allowance lasts, and the others in places.
void check_contents(std::vector<const TokenFile*> files, int64_t vocab_size) {
  std::ranges::stable_sort(files, {}, &TokenFile::bytes);
  int64_t checked = 0;
  for (int64_t allowance = whole_check_bytes; checked < std::ssize(files); ++checked) {
    allowance -= files[checked]->bytes();
    if (allowance < 0) break;
    files[checked]->check_all(vocab_size);
  }
  for (const TokenFile* file : std::span(files).subspan(checked)) {
    const int64_t share = spread_check_places / (std::ssize(files) - checked);
    file->check_spread(vocab_size, std::max<int64_t>(share, 2));
  }
}

std::optional<int32_t> choose_start_token(const DataSpec& spec,
                                          const std::vector<TokenSource>& sources) {
  if (!spec.start_follows_files) return spec.start_token;
  for (const TokenSource& source : sources) {
    if (source.has_conversations()) continue;
    for (const TokenFile& file : source.files()) {
      if (file.info() && file.info()->start_of_document) return file.info()->start_of_document;
      if (spec.start_token && file.documents_start_with(*spec.start_token, spec.vocab_size)) {
        return spec.start_token;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<TokenSource> open_sources(const DataSpec& spec, std::vector<std::string>& notes) {
  check_spec(spec);
  std::vector<TokenSource> sources;
  for (const std::vector<Path>& prefixes : find_all_files(spec, notes)) {
    sources.emplace_back(prefixes);
  }
  std::vector<const TokenFile*> files;
  for (const TokenSource& source : sources) {
    for (const TokenFile& file : source.files()) files.push_back(&file);
  }
  check_tokenizers(files, spec, notes);
  check_chat_templates(files);
  note_mixed_document_ends(files, notes);
  check_contents(files, spec.vocab_size);
  return sources;
}

std::optional<int32_t> align_document_starts(const DataSpec& spec,
                                             std::vector<TokenSource>& sources,
                                             std::vector<std::string>& notes) {
  const std::optional<int32_t> token = choose_start_token(spec, sources);
  bool noted = false;
  for (TokenSource& source : sources) {
    const TokenFile* changed = source.start_documents_with(token, spec.vocab_size);
    if (changed == nullptr || std::exchange(noted, true)) continue;
    notes.push_back(fmt::format(
        "{} {}", changed->prefix().string(),
        token ? "lacks the model's start token, so each document gets it as it is read"
              : "has start tokens, which are left out since this model trains without them"));
  }
  return token;
}

}  // namespace triax::corpus
