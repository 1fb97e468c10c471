// One repository's part of the Hugging Face cache, in the layout that huggingface_hub keeps. A data
// set has `datasets` in the place of `models`.
//   models--OWNER--MODEL/blobs/HASH             a file's bytes
//   models--OWNER--MODEL/snapshots/COMMIT/FILE  a link to them
//   models--OWNER--MODEL/refs/REVISION          the commit that it last meant
//   .locks/models--OWNER--MODEL/HASH.lock       held while a blob is written
//   models--OWNER--MODEL/trees/COMMIT.json      the commit's files, after snapshot_download
//   models--OWNER--MODEL/.no_exist/COMMIT/FILE  a file that the commit was found to lack
// triax adds records of its own:
//   models--OWNER--MODEL/.triax/COMMIT.json     the commit's files, as in trees/ but without hashes
//   models--OWNER--MODEL/.triax/refs/REVISION   its last commit that was downloaded whole
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/descriptors.h"

namespace triax {

bool is_sha1(std::string_view text);  // as a commit is
bool is_sha256(std::string_view text);

// Up to `most` words between slashes, none of which could lead out of the cache.
bool is_hub_words(std::string_view text, int most);

enum class RepositoryKind : uint8_t { model, data_set };

struct Blob {
  std::string hash;  // Git's SHA-1 for a small file, and SHA-256 for one in Git LFS
  int64_t bytes = 0;
};

// A blob that is being downloaded. Its bytes stay on disk, so a later process can go on from them.
class PartialBlob {
 public:
  PartialBlob(Path path, Blob blob);
  ~PartialBlob();

  int64_t size() const { return lseek(file_.descriptor, 0, SEEK_END); }
  void write_at(int64_t offset, std::string_view bytes);
  void clear() { file_.truncate(0); }
  bool is_right() const;  // by size and hash
  void publish(const Path& path);

 private:
  WritableFile file_;
  Blob blob_;
};

class HubCache {
 public:
  HubCache(const Path& cache, const std::string& repository,
           RepositoryKind kind = RepositoryKind::model);

  Path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  // The commit that the revision last meant, and then the last one that was whole.
  std::vector<std::string> find_commits(const std::string& revision) const;
  void remember_commit(const std::string& revision, const std::string& commit, bool whole) const;

  // All the files that the commit has on the Hub, if that was recorded.
  std::optional<std::set<std::string>> find_listing(const std::string& commit) const;
  void remember_listing(const std::string& commit, const std::set<std::string>& files) const;
  bool is_known_to_lack(const std::string& commit, const std::string& file) const;

  // Adds a file to a snapshot. If the blob is missing, calls `download`, which must complete it or
  // throw.
  void add(const std::string& commit, const std::string& file, const Blob& blob,
           const std::function<void(PartialBlob&)>& download) const;

 private:
  Path folder_;
  Path locks_;
};

}  // namespace triax
