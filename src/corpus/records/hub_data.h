// Data sets on the Hugging Face Hub, named as hf:owner/name[@revision][/config][:split]. A config
// is a folder of the repository, and a split is a word in its files' paths.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/hub/http.h"

namespace triax::corpus {

// Whether the words of one of the phrases follow each other among those of the name, in any case.
bool has_any_of(const Path& name, const std::vector<std::string>& phrases);

// The runs of letters and digits, in lower case.
std::vector<std::string> words_of(const Path& name);

// Every fault is an Error that names the data set.
class HubDataSet {
 public:
  // Lists its files. Without a network, the cache's last listing serves.
  explicit HubDataSet(const std::string& name);

  std::string pinned_name() const;  // with the commit as its revision
  const std::optional<std::string>& split() const { return split_; }

  // The config's data files, of the split that the name gives, if it gives one.
  const std::vector<Path>& files() const { return files_; }

  // Downloads what the cache lacks, and gives the places in the cache.
  std::vector<Path> fetch(const std::vector<Path>& files) const;

 private:
  void parse_name();
  std::vector<Path> list_data_files();
  std::vector<Path> files_of_config(const std::vector<Path>& all) const;

  HubSettings settings_ = HubSettings::from_environment();
  std::string name_;
  std::string repository_;
  std::string revision_ = "main";
  std::string config_;
  std::optional<std::string> split_;
  std::string commit_;
  std::vector<Path> files_;
};

// For a corpus: the split that the name gives, or else the training split, or else all files.
std::vector<Path> fetch_corpus(const std::string& name);

}  // namespace triax::corpus
