#include "corpus/records/hub_data.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "base/error.h"
#include "base/format.h"
#include "base/hub/repository.h"
#include "base/progress.h"
#include "base/text_tools.h"
#include "corpus/records/formats.h"
#include "corpus/records/input_files.h"

namespace triax::corpus {
namespace {

const std::vector<std::string> usual_splits = {"train", "test", "validation",
                                               "valid", "val",  "dev"};

// A listed name must not lead out of the cache.
bool is_hub_data_file(const Path& file) {
  const auto is_odd = [](const Path& part) {
    return part.native().starts_with('.') || part == "/";
  };
  const std::set<std::string> companions = {"readme", "license", "dataset_info", "dataset_infos",
                                            "state"};
  return std::ranges::none_of(file, is_odd) &&
         (format_by_name(file) != nullptr || web_format_by_name(file)) &&
         !companions.contains(plain_name(file).stem());
}

// Without the folders that only say "data" or name a split.
Path config_folder(const Path& file) {
  Path folder;
  for (const Path& part : file.parent_path()) {
    if (part != "data" && std::ranges::count(usual_splits, part.native()) == 0) folder /= part;
  }
  return folder;
}

std::string list_some(const std::set<std::string>& names) {
  constexpr size_t most = 12;
  std::vector<std::string> shown;
  for (const std::string& name : names) {
    if (shown.size() <= most) shown.push_back(shown.size() < most ? printable(name) : "more");
  }
  return shown.empty() ? "none" : format_list(shown, "and");
}

std::set<std::string> configs_of(const std::vector<Path>& files) {
  std::set<std::string> configs;
  for (const Path& file : files) {
    if (const Path folder = config_folder(file); !folder.empty()) configs.insert(*folder.begin());
  }
  return configs;
}

}  // namespace

std::vector<std::string> words_of(const Path& name) {
  std::vector<std::string> words = {""};
  for (const char letter : ascii_lowered(name.native())) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte >= 0x80 || std::isalnum(byte) != 0) {
      words.back() += letter;
    } else {
      words.emplace_back();
    }
  }
  std::erase(words, "");
  return words;
}

bool has_any_of(const Path& name, const std::vector<std::string>& phrases) {
  const std::vector<std::string> words = words_of(name);
  return std::ranges::any_of(phrases, [&](const std::string& phrase) {
    return !std::ranges::search(words, words_of(phrase)).empty();
  });
}

HubDataSet::HubDataSet(const std::string& name) : name_(name) {
  parse_name();
  files_ = files_of_config(list_data_files());
  if (!split_) return;
  const std::set<std::string> all(files_.begin(), files_.end());
  // "train" does not mean "auxiliary_train", nor "dev_r1", where a file is of the split itself.
  const auto is_exact = [&](const Path& file) {
    const std::string own = plain_name(file).stem();
    return own == *split_ || own.starts_with(*split_ + "-") ||
           file.parent_path().filename() == *split_;
  };
  const bool has_exact = std::ranges::any_of(files_, is_exact);
  std::erase_if(files_, [&](const Path& file) {
    return has_exact ? !is_exact(file) : !has_any_of(file, {*split_});
  });
  if (files_.empty())
    throw InputError("{}: has no file of that split, only {}", name_, list_some(all));
}

void HubDataSet::parse_name() {
  std::string rest = name_.substr(3);
  const auto cut_at = [&](size_t mark) -> std::optional<std::string> {
    if (mark == std::string::npos) return std::nullopt;
    std::string tail = rest.substr(mark + 1);
    rest.resize(mark);
    return tail;
  };
  split_ = cut_at(rest.find(':'));
  config_ = cut_at(rest.find('/', rest.find('/') + 1)).value_or("");
  revision_ = cut_at(rest.find('@')).value_or(revision_);
  revision_ = revision_ == "~parquet" ? "refs/convert/parquet" : replace_all(revision_, "%2F", "/");
  repository_ = rest;
  if (rest.find('/') == std::string::npos || !is_hub_words(rest, 2) ||
      !is_hub_words(revision_, 8) || split_ == "") {
    throw InputError("{}: is not of the form hf:owner/name[@revision][/config][:split]",
                     printable(name_, 200));
  }
}

std::vector<Path> HubDataSet::list_data_files() {
  const HubCache cache(settings_.cache, repository_, RepositoryKind::data_set);
  Listing listing;
  for (const std::string& commit : cache.find_commits(revision_)) {
    if (const auto files = cache.find_listing(commit); files && listing.commit.empty())
      listing = {commit, *files};
  }
  const bool is_known = !listing.commit.empty();
  if (!is_known && settings_.offline) {
    throw InputError("{}: is not in the cache {}, and HF_HUB_OFFLINE forbids a download", name_,
                     settings_.cache.string());
  }
  if (!settings_.offline && listing.commit != revision_) {
    Listing newest =
        Repository(settings_, repository_, RepositoryKind::data_set).list(revision_, !is_known);
    if (newest.failure.empty()) {
      listing = std::move(newest);
      cache.remember_listing(listing.commit, listing.files);
    } else if (is_known) {
      note(fmt::format("{}: using the cached copy, as {} {}", name_, settings_.endpoint,
                       newest.failure));
    } else {
      throw InputError("{}: {} {}", name_, settings_.endpoint, newest.failure);
    }
    cache.remember_commit(revision_, listing.commit, false);
  }
  commit_ = listing.commit;
  std::vector<Path> files;
  std::ranges::copy_if(listing.files, std::back_inserter(files), is_hub_data_file);
  if (!files.empty()) return files;
  throw InputError(
      "{}: has no data files that triax reads; if a script builds it, try the revision @~parquet",
      name_);
}

// The config "sample-10BT" may lie in sample/10BT.
std::vector<Path> HubDataSet::files_of_config(const std::vector<Path>& all) const {
  if (config_.empty()) return all;
  const std::vector<std::string> wanted = words_of(config_);
  std::vector<Path> files;
  std::ranges::copy_if(all, std::back_inserter(files), [&](const Path& file) {
    Path folder = config_folder(file);
    while (!folder.empty() && words_of(folder) != wanted) folder = folder.parent_path();
    return !folder.empty() || file.native().starts_with(config_ + "/") || file == config_;
  });
  if (!files.empty()) return files;
  if (config_ == "default" && configs_of(all).empty()) return all;
  throw InputError("{}: has no folder for that config; its folders are {}", name_,
                   list_some(configs_of(all)));
}

std::string HubDataSet::pinned_name() const {
  return fmt::format("hf:{}@{}{}{}", repository_, commit_, config_.empty() ? "" : "/" + config_,
                     split_ ? ":" + *split_ : "");
}

std::vector<Path> HubDataSet::fetch(const std::vector<Path>& files) const {
  const Path snapshot =
      HubCache(settings_.cache, repository_, RepositoryKind::data_set).snapshot(commit_);
  std::optional<Repository> repository;
  std::vector<Path> places;
  for (const Path& file : files) {
    if (std::error_code ignored; exists(places.emplace_back(snapshot / file), ignored)) continue;
    if (settings_.offline) {
      throw InputError("{}: the cache lacks {}, and HF_HUB_OFFLINE forbids a download", name_,
                       file.string());
    }
    if (!repository) repository.emplace(settings_, repository_, RepositoryKind::data_set);
    repository->fetch(commit_, file);
  }
  return places;
}

std::vector<Path> fetch_corpus(const std::string& name) {
  HubDataSet set(name);
  const auto has_split = [&](const std::vector<std::string>& splits) {
    return std::ranges::any_of(set.files(),
                               [&](const Path& file) { return has_any_of(file, splits); });
  };
  if (!set.split() && has_split(usual_splits)) set = HubDataSet(set.pinned_name() + ":train");
  // Configs often overlap, and together they may be terabytes.
  if (const std::set<std::string> configs = configs_of(set.files()); configs.size() > 1) {
    throw InputError("{}: has the folders {}; name one, as in hf:owner/name/config", name,
                     list_some(configs));
  }
  note(fmt::format(
      "reading {} ({} in all)", set.pinned_name(),
      set.files().size() == 1 ? "1 file" : format_count(std::ssize(set.files())) + " files"));
  return set.fetch(set.files());
}

}  // namespace triax::corpus
