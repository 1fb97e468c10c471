#include "model/load/find_model.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/hub/cache.h"
#include "base/hub/repository.h"
#include "base/progress.h"
#include "model/hf/family.h"

namespace triax::model {
namespace {

struct HubName {
  std::string repository;
  std::string revision = "main";
};

// Up to `most` words between slashes, none of which could lead out of the cache.
bool is_hub_words(std::string_view text, int most) {
  const size_t slash = text.find('/');
  const std::string_view word = text.substr(0, slash);
  const auto allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-' || letter == '.';
  };
  return most > 0 && !word.empty() && word.size() <= 96 && !word.starts_with('.') &&
         !word.starts_with('-') && word.find("--") == std::string_view::npos &&
         std::ranges::all_of(word, allowed) &&
         (slash == std::string_view::npos || is_hub_words(text.substr(slash + 1), most - 1));
}

std::optional<HubName> parse_hub_name(const std::string& text) {
  const size_t at = text.find('@');
  HubName name{.repository = text.substr(0, at)};
  if (at != std::string::npos) name.revision = text.substr(at + 1);
  if (!is_hub_words(name.repository, 2) || !is_hub_words(name.revision, 8) ||
      text.ends_with(".json")) {
    return std::nullopt;
  }
  return name;
}

// Those that triax reads, if the model has them. The last of each list completes it, so that an
// interrupted job never leaves a snapshot that passes for a whole one.
std::vector<std::string> small_files(const Listing& listing, ModelFiles wanted) {
  std::vector<std::string> files;
  if (wanted == ModelFiles::all) {
    files = {"generation_config.json", "tokenizer_config.json", "special_tokens_map.json",
             "chat_template.jinja", "config.json"};
  }
  if (listing.files.contains("tokenizer.json")) {
    files.emplace_back("tokenizer.json");
  } else if (listing.files.contains("vocab.json")) {
    files.insert(files.end(),
                 {"tokenizer_config.json", "added_tokens.json", "merges.txt", "vocab.json"});
  } else {
    files.emplace_back("tokenizer.model");  // whose reader says why it is refused
  }
  std::erase_if(files, [&](const std::string& file) { return !listing.files.contains(file); });
  return files;
}

bool is_whole_snapshot(const Path& snapshot, ModelFiles wanted) {
  const auto has = [&](const std::string& file) {
    std::error_code ignored;
    return exists(snapshot / file, ignored);
  };
  if (!has("tokenizer.json") && !(has("vocab.json") && has("merges.txt"))) return false;
  if (wanted == ModelFiles::tokenizer) return true;
  return has("config.json") &&
         (has(hf_weights_file) ||
          (has(hf_index_file) &&
           std::ranges::all_of(shards_named_by(snapshot / hf_index_file), has)));
}

void check_listing(const std::string& name, const Listing& listing, ModelFiles wanted) {
  const auto has = [&](const std::string& file) { return listing.files.contains(file); };
  if (wanted == ModelFiles::all && !has(hf_weights_file) && !has(hf_index_file)) {
    if (has("pytorch_model.bin") || has("pytorch_model.bin.index.json")) {
      throw InputError(
          "{}: has its weights only as pytorch_model.bin, a Python pickle, which triax does not "
          "read; load it in transformers and call save_pretrained, which writes {}",
          name, hf_weights_file);
    }
    throw InputError("{}: has neither {} nor {} on the Hub", name, hf_weights_file, hf_index_file);
  }
  if (wanted == ModelFiles::all && !has("config.json")) {
    throw InputError("{}: has no config.json on the Hub", name);
  }
  if (!has("tokenizer.json") && !has("vocab.json") && !has("tokenizer.model")) {
    throw InputError("{}: has no tokenizer.json and no vocab.json on the Hub", name);
  }
}

void fetch_weights(Repository& repository, const Listing& listing, const Path& snapshot) {
  if (listing.files.contains(hf_weights_file))
    return repository.fetch(listing.commit, hf_weights_file);
  repository.fetch(listing.commit, hf_index_file);
  for (const std::string& shard : shards_named_by(snapshot / hf_index_file)) {
    repository.fetch(listing.commit, shard);
  }
}

// Nothing if it is a Hub name.
std::optional<Path> as_local_path(const std::string& name, const Path& base) {
  Path path = base / expand_home(name);
  std::error_code ignored;
  if (exists(symlink_status(path, ignored)) || !parse_hub_name(name)) return path;
  return std::nullopt;
}

}  // namespace

Path find_model(const std::string& name, const Path& base, ModelFiles wanted,
                const BeforeWeights& before_weights) {
  if (const auto path = as_local_path(name, base)) return *path;
  return find_model(HubSettings::from_environment(), name, base, wanted, before_weights);
}

Path find_model(const HubSettings& settings, const std::string& name, const Path& base,
                ModelFiles wanted, const BeforeWeights& before_weights) {
  if (const auto path = as_local_path(name, base)) return *path;
  const HubName model = *parse_hub_name(name);
  const ModelCache cache(settings.cache, model.repository);
  const std::optional<std::string> known = cache.find_commit(model.revision);
  const bool cached = known && is_whole_snapshot(cache.snapshot(*known), wanted);
  if (cached && (settings.offline || is_sha1(model.revision))) return cache.snapshot(*known);
  const std::string not_local = (base / name).string() + ": No such file or directory";
  if (settings.offline) {
    throw InputError(
        "{}; as a Hub name, it is not{} in the cache {}, and HF_HUB_OFFLINE forbids a download",
        not_local, known ? " whole" : "", settings.cache.string());
  }

  Repository repository(settings, model.repository);
  const Listing listing = repository.list(model.revision, !cached);
  if (!listing.failure.empty()) {
    if (!cached) {
      throw InputError("{}; it was also tried as a Hub name, but {} {}", not_local,
                       settings.endpoint, listing.failure);
    }
    note(fmt::format("{}: using the cached copy, as {} {}", name, settings.endpoint,
                     listing.failure));
    return cache.snapshot(*known);
  }
  check_listing(name, listing, wanted);
  Path snapshot = cache.snapshot(listing.commit);
  for (const std::string& file : small_files(listing, wanted)) {
    repository.fetch(listing.commit, file);
  }
  if (wanted == ModelFiles::all && !is_whole_snapshot(snapshot, wanted)) {
    if (before_weights) before_weights(snapshot);
    fetch_weights(repository, listing, snapshot);
  }
  cache.remember_commit(model.revision, listing.commit);
  return snapshot;
}

}  // namespace triax::model
