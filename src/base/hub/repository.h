// One model or data set on the Hub: what files it has, and fetching them into the cache.
#pragma once

#include <set>
#include <string>

#include "base/hub/cache.h"
#include "base/hub/http.h"

namespace triax {

struct Listing {
  std::string commit;
  std::set<std::string> files;
  std::string failure;   // why there is none, as the end of a sentence about the Hub
  bool is_busy = false;  // the Hub answered, but the failure says nothing of the model
};

class Repository {
 public:
  Repository(const HubSettings& settings, std::string name,
             RepositoryKind kind = RepositoryKind::model);

  // With `insist`, a transient failure is retried.
  Listing list(const std::string& revision, bool insist);

  // Does nothing if the cache has the file. An interrupted download goes on where it ended.
  void fetch(const std::string& commit, const std::string& file);

 private:
  HttpAnswer send_insisting(const HttpRequest& request, int failures = 0);
  // Waits until the next try is due. False if there is to be none.
  bool wait_to_retry(const HttpAnswer& answer, int failures) const;
  [[noreturn]] void fail(const std::string& file, const HttpAnswer& answer) const;
  void download(const std::string& path, const std::string& file, const Blob& blob,
                PartialBlob& partial);

  const char* noun() const { return is_model_ ? "model" : "data set"; }
  std::string url_name() const { return (is_model_ ? "" : "datasets/") + name_; }

  HubSettings settings_;
  std::string name_;
  bool is_model_;
  HubCache cache_;
  HttpClient http_;
};

// The files that a model.safetensors.index.json names. None leads out of its folder.
std::set<std::string> shards_named_by(const Path& index);

}  // namespace triax
