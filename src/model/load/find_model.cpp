#include "model/load/find_model.h"

#include <algorithm>
#include <cctype>
#include <iterator>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/format.h"
#include "base/hub/cache.h"
#include "base/hub/repository.h"
#include "base/progress.h"
#include "model/hf/lora.h"

namespace triax::model {
namespace {

struct HubName {
  std::string repository;
  std::string revision = "main";
};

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

using FileNames = std::set<std::string>;

bool is_chat_template(std::string_view file) {
  constexpr std::string_view folder = "additional_chat_templates/";
  return file.starts_with(folder) && file.ends_with(".jinja") &&
         std::ranges::none_of(file.substr(folder.size()),
                              [](unsigned char letter) { return letter < ' ' || letter == '/'; });
}

bool is_adapter(const FileNames& listed) {
  return listed.contains(peft_config_file) && listed.contains(peft_weights_file) &&
         !listed.contains(hf_weights_file) && !listed.contains(hf_index_file);
}

// Those of `listed` that triax reads, but for the weights. The settings name the special tokens.
std::vector<std::string> small_files(const FileNames& listed, ModelFiles wanted) {
  std::vector<std::string> files = {"generation_config.json", "tokenizer_config.json",
                                    "special_tokens_map.json", "config.json"};
  if (is_adapter(listed)) files.insert(files.end(), {peft_config_file, peft_weights_file});
  if (wanted != ModelFiles::tokenizer) {
    std::ranges::copy_if(listed, std::back_inserter(files), is_chat_template);
    files.emplace_back("chat_template.jinja");
  }
  if (listed.contains("tokenizer.json")) {
    files.emplace_back("tokenizer.json");
  } else if (listed.contains("vocab.json")) {
    files.insert(files.end(), {"added_tokens.json", "merges.txt", "vocab.json"});
  } else {
    files.emplace_back("tokenizer.model");  // whose reader says why it is refused
  }
  std::erase_if(files, [&](const std::string& file) { return !listed.contains(file); });
  return files;
}

// What the cache holds of one commit.
struct CachedCommit {
  Path folder() const { return cache.snapshot(commit); }

  bool has(const std::string& file) const {
    std::error_code ignored;
    return exists(folder() / file, ignored);
  }

  // The files that any model has, for a commit whose listing is unknown.
  FileNames essential_files(ModelFiles wanted) const {
    const auto either = [&](const std::string& usual, const std::string& other) {
      return has(other) && !has(usual) ? other : usual;
    };
    FileNames files = {either("tokenizer.json", "vocab.json"), "merges.txt"};
    if (wanted == ModelFiles::all)
      files.insert({"config.json", either(hf_weights_file, hf_index_file)});
    return files;
  }

  std::vector<std::string> missing_weights(const FileNames& listed) const {
    if (has(hf_weights_file) || is_adapter(listed)) return {};
    if (listed.contains(hf_weights_file) || !listed.contains(hf_index_file))
      return {hf_weights_file};
    if (!has(hf_index_file)) return {hf_index_file};
    std::vector<std::string> missing;
    for (const std::string& shard : shards_named_by(folder() / hf_index_file)) {
      if (!has(shard)) missing.push_back(shard);
    }
    return missing;
  }

  std::vector<std::string> missing_files(ModelFiles wanted) const {
    const FileNames listed = cache.find_listing(commit).value_or(essential_files(wanted));
    std::vector<std::string> missing = small_files(listed, wanted);
    std::erase_if(missing, [&](const std::string& file) { return has(file); });
    if (wanted == ModelFiles::all)
      std::ranges::copy(missing_weights(listed), std::back_inserter(missing));
    return missing;
  }

  // Settings that nearly all models have, if nothing says that this one lacks them.
  std::vector<std::string> doubtful_files() const {
    if (cache.find_listing(commit)) return {};
    std::vector<std::string> files = {"generation_config.json", "tokenizer_config.json"};
    std::erase_if(files, [&](const std::string& file) {
      return has(file) || cache.is_known_to_lack(commit, file);
    });
    return files;
  }

  const HubCache& cache;
  std::string commit;
};

// Earlier releases recorded no listing, but wrote a branch's ref only after all files. A snapshot
// that is named by its hash has no such witness.
std::vector<std::string> files_lacking(const CachedCommit& cached, const HubName& model,
                                       ModelFiles wanted) {
  std::vector<std::string> files = cached.missing_files(wanted);
  if (is_sha1(model.revision))
    std::ranges::copy(cached.doubtful_files(), std::back_inserter(files));
  return files;
}

std::optional<CachedCommit> last_whole_commit(const HubCache& cache, const HubName& model,
                                              ModelFiles wanted) {
  for (const std::string& commit : cache.find_commits(model.revision)) {
    CachedCommit cached{cache, commit};
    if (files_lacking(cached, model, wanted).empty()) return cached;
  }
  return std::nullopt;
}

// Empty if the cache has nothing of the revision.
std::string describe_gaps(const HubCache& cache, const HubName& model, ModelFiles wanted) {
  for (const std::string& commit : cache.find_commits(model.revision)) {
    const CachedCommit cached{cache, commit};
    if (std::error_code ignored; !exists(cached.folder(), ignored)) continue;
    return fmt::format("{} lacks {}", cached.folder().string(),
                       format_list(files_lacking(cached, model, wanted), "and"));
  }
  return {};
}

Path use_unchecked(const CachedCommit& cached) {
  if (const auto files = cached.doubtful_files(); !files.empty()) {
    note(fmt::format("{}: has no {}; one command with a network will fetch what the Hub has",
                     cached.folder().string(), format_list(files, "or")));
  }
  return cached.folder();
}

void check_listing(const std::string& name, const Listing& listing, ModelFiles wanted) {
  const auto has = [&](const std::string& file) { return listing.files.contains(file); };
  if (is_adapter(listing.files)) return;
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

void fetch_files(Repository& repository, const CachedCommit& cached, const FileNames& listed,
                 ModelFiles wanted, const BeforeWeights& before_weights) {
  cached.cache.remember_listing(cached.commit, listed);
  for (const std::string& file : small_files(listed, wanted)) repository.fetch(cached.commit, file);
  if (wanted != ModelFiles::all || cached.missing_weights(listed).empty()) return;
  if (before_weights) before_weights(cached.folder());
  if (!listed.contains(hf_weights_file)) repository.fetch(cached.commit, hf_index_file);
  for (const std::string& file : cached.missing_weights(listed))
    repository.fetch(cached.commit, file);
}

// A revision moves from a whole model only to a whole model, which jobs without a network rely on.
void move_revision(const CachedCommit& cached, const HubName& model) {
  const bool whole = cached.missing_files(ModelFiles::all).empty();
  if (whole || !last_whole_commit(cached.cache, model, ModelFiles::all)) {
    cached.cache.remember_commit(model.revision, cached.commit, whole);
  }
}

[[noreturn]] void refuse_offline(const Path& path, const HubSettings& settings,
                                 const std::string& gaps) {
  if (!gaps.empty()) {
    throw InputError(
        "{}: is not whole in the cache, and HF_HUB_OFFLINE forbids a download: {}; run triax "
        "inspect on it where there is a network",
        path.string(), gaps);
  }
  throw InputError(
      "{}: No such file or directory; as a Hub name, it is not in the cache {}, and HF_HUB_OFFLINE "
      "forbids a download",
      path.string(), settings.cache.string());
}

[[noreturn]] void refuse_unlisted(const Path& path, const HubSettings& settings,
                                  const Listing& listing, const std::string& gaps) {
  const std::string cause = fmt::format("{} {}{}", settings.endpoint, listing.failure,
                                        gaps.empty() ? "" : ", and the cached " + gaps);
  if (listing.is_busy) throw Error("{}: {}; try again later", path.string(), cause);
  throw InputError("{}: No such file or directory; it was also tried as a Hub name, but {}",
                   path.string(), cause);
}

// Nothing if it is a Hub name.
std::optional<Path> as_local_path(const std::string& name, const Path& base) {
  Path path = base / expand_home(name);
  std::error_code ignored;
  if (exists(symlink_status(path, ignored)) || !parse_hub_name(name)) return path;
  // A mistyped runs/small must not load a stranger's model. A revision shows that the Hub is meant.
  if (name.find('@') == std::string::npos && is_directory(base / *Path(name).begin(), ignored))
    return path;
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
  const HubCache cache(settings.cache, model.repository);
  const std::optional<CachedCommit> known = last_whole_commit(cache, model, wanted);
  const bool is_final = is_sha1(model.revision) && cache.find_listing(model.revision);
  if (known && (settings.offline || is_final)) return use_unchecked(*known);
  if (settings.offline) refuse_offline(base / name, settings, describe_gaps(cache, model, wanted));

  const auto fall_back = [&](const std::string& cause) {
    note(fmt::format("{}: using the cached copy, as {}", name, cause));
    return use_unchecked(*known);
  };
  Repository repository(settings, model.repository);
  const Listing listing = repository.list(model.revision, !known);
  if (!listing.failure.empty()) {
    if (known) return fall_back(settings.endpoint + " " + listing.failure);
    refuse_unlisted(base / name, settings, listing, describe_gaps(cache, model, wanted));
  }
  const CachedCommit newest{cache, listing.commit};
  try {
    check_listing(name, listing, wanted);
    fetch_files(repository, newest, listing.files, wanted, before_weights);
  } catch (const Error& error) {
    if (!known || known->commit == newest.commit) throw;
    return fall_back(fmt::format("its newer commit failed: {}", error.what()));
  }
  move_revision(newest, model);
  return newest.folder();
}

}  // namespace triax::model
