#include "base/hub/cache.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/hub/shared_library.h"
#include "base/progress.h"

namespace triax {
namespace {

bool is_hexadecimal(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

struct Crypto {
  SharedLibrary library{fmt::format("libcrypto.so.{}", OPENSSL_SHLIB_VERSION)};
  TRIAX_LIBRARY_FUNCTION(EVP_MD_CTX_new);
  TRIAX_LIBRARY_FUNCTION(EVP_MD_CTX_free);
  TRIAX_LIBRARY_FUNCTION(EVP_sha1);
  TRIAX_LIBRARY_FUNCTION(EVP_sha256);
  TRIAX_LIBRARY_FUNCTION(EVP_DigestInit);
  TRIAX_LIBRARY_FUNCTION(EVP_DigestUpdate);
  TRIAX_LIBRARY_FUNCTION(EVP_DigestFinal);
};

// Computes the hash that names this blob: Git's SHA-1, or SHA-256.
std::string hash_as_blob(int descriptor, const Blob& blob) {
  const Crypto crypto;
  const std::shared_ptr<EVP_MD_CTX> state(crypto.EVP_MD_CTX_new(), crypto.EVP_MD_CTX_free);
  const bool git = is_sha1(blob.hash);
  if (crypto.EVP_DigestInit(state.get(), git ? crypto.EVP_sha1() : crypto.EVP_sha256()) != 1) {
    throw Error("libcrypto cannot compute the hash of a download");
  }
  const std::string heading = fmt::format("blob {}", blob.bytes);
  if (git) crypto.EVP_DigestUpdate(state.get(), heading.c_str(), heading.size() + 1);
  std::string block(1 << 20, '\0');
  ssize_t count = 0;
  for (int64_t done = 0; (count = pread(descriptor, block.data(), block.size(), done)) > 0;
       done += count) {
    crypto.EVP_DigestUpdate(state.get(), block.data(), count);
  }
  unsigned char digest[EVP_MAX_MD_SIZE];
  unsigned length = 0;
  crypto.EVP_DigestFinal(state.get(), digest, &length);
  return fmt::format("{:02x}", fmt::join(digest, digest + length, ""));
}

// Where the file system has no locks, processes write the same bytes to the same places.
Descriptor lock_blob(const Path& path, const std::string& file) {
  Descriptor lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0664));
  const Stopwatch waited;
  bool told = false;
  while (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (waited.seconds() > 2 && !std::exchange(told, true)) {
      note(fmt::format("waiting for another process to download {}", file));
    }
    usleep(50'000);
  }
  return lock;
}

void make_cache_folder(const Path& folder) {
  std::error_code error;
  if (create_directories(folder, error); error) {
    throw Error("{}: cannot make this folder: {}; set HF_HUB_CACHE to a place that you can write",
                folder.string(), error.message());
  }
}

std::optional<std::string> read_ref(const Path& ref) {
  if (std::error_code ignored; !is_regular_file(ref, ignored)) return std::nullopt;
  const std::string commit = read_file(ref).substr(0, 40);
  return is_sha1(commit) ? std::optional(commit) : std::nullopt;
}

// Gives the failure, if any: the cache may be shared and read-only, and the model is still usable.
std::string try_to_record(const Path& path, std::string_view text) {
  try {
    make_cache_folder(path.parent_path());
    write_file(path, text);
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

std::string cache_name_of(std::string repository, RepositoryKind kind) {
  if (const size_t slash = repository.find('/'); slash != std::string::npos) {
    repository.replace(slash, 1, "--");
  }
  return (kind == RepositoryKind::model ? "models--" : "datasets--") + repository;
}

}  // namespace

bool is_sha1(std::string_view text) { return text.size() == 40 && is_hexadecimal(text); }
bool is_sha256(std::string_view text) { return text.size() == 64 && is_hexadecimal(text); }

PartialBlob::PartialBlob(Path path, Blob blob)
    : file_(std::move(path), O_RDWR), blob_(std::move(blob)) {}

PartialBlob::~PartialBlob() {
  if (size() == 0) unlink(file_.path.c_str());
}

void PartialBlob::write_at(int64_t offset, std::string_view bytes) {
  file_.check(write_all(file_.descriptor, bytes, offset));
}

bool PartialBlob::is_right() const {
  return size() == blob_.bytes && hash_as_blob(file_.descriptor, blob_) == blob_.hash;
}

void PartialBlob::publish(const Path& path) {
  file_.check(fsync(file_.descriptor) == 0);
  file_.check(rename(file_.path.c_str(), path.c_str()) == 0 || (errno == ENOENT && exists(path)));
}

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

HubCache::HubCache(const Path& cache, const std::string& repository, RepositoryKind kind)
    : folder_(cache / cache_name_of(repository, kind)),
      locks_(cache / ".locks" / cache_name_of(repository, kind)) {}

std::vector<std::string> HubCache::find_commits(const std::string& revision) const {
  if (is_sha1(revision)) return {revision};
  std::vector<std::string> commits;
  for (const char* refs : {"refs", ".triax/refs"}) {
    if (const auto commit = read_ref(folder_ / refs / revision)) commits.push_back(*commit);
  }
  return commits;
}

void HubCache::remember_commit(const std::string& revision, const std::string& commit,
                               bool whole) const {
  if (is_sha1(revision)) return;
  const Path own = folder_ / ".triax/refs" / revision;
  if (whole && read_ref(own) != commit) try_to_record(own, commit);
  const Path ref = folder_ / "refs" / revision;
  if (read_ref(ref) == commit) return;
  const std::string failure = try_to_record(ref, commit);
  if (!failure.empty() && read_ref(ref) != commit) note(failure);
}

std::optional<std::set<std::string>> HubCache::find_listing(const std::string& commit) const {
  for (const char* place : {".triax", "trees"}) {
    const Path path = folder_ / place / (commit + ".json");
    if (access(path.c_str(), R_OK) != 0) continue;
    const auto json = nlohmann::json::parse(read_file(path), nullptr, false);
    const auto listed = json.find("files");
    if (listed == json.end() || !listed->is_object()) continue;
    std::set<std::string> files;
    for (const auto& file : listed->items()) files.insert(file.key());
    return files;
  }
  return std::nullopt;
}

void HubCache::remember_listing(const std::string& commit,
                                const std::set<std::string>& files) const {
  if (find_listing(commit) == files) return;
  nlohmann::json json;
  for (const std::string& file : files) json["files"][file] = nlohmann::json::object();
  try_to_record(folder_ / ".triax" / (commit + ".json"), json.dump());
}

bool HubCache::is_known_to_lack(const std::string& commit, const std::string& file) const {
  std::error_code ignored;
  return exists(folder_ / ".no_exist" / commit / file, ignored);
}

void HubCache::add(const std::string& commit, const std::string& file, const Blob& blob,
                   const std::function<void(PartialBlob&)>& download) const {
  const Path path = folder_ / "blobs" / blob.hash;
  const Path link = snapshot(commit) / file;
  for (const Path& folder : {path.parent_path(), link.parent_path(), locks_}) {
    make_cache_folder(folder);
  }
  const Descriptor lock = lock_blob(locks_ / (blob.hash + ".lock"), file);
  std::error_code error;
  if (exists(link, error)) return;
  if (!std::cmp_equal(file_size(path, error), blob.bytes)) {
    PartialBlob partial(path.string() + ".incomplete", blob);
    const auto free = space(folder_, error).available;
    if (!error && free > 0 && std::cmp_greater(blob.bytes - partial.size(), free)) {
      throw Error(
          "{}: has {} free, and {} needs {}; make room, or set HF_HUB_CACHE to another place",
          folder_.string(), format_bytes(free), file, format_bytes(blob.bytes));
    }
    download(partial);
    partial.publish(path);
  }
  if (exists(link, error)) return;
  remove(link, error);  // a dangling link
  create_symlink(path.lexically_relative(link.parent_path()), link, error);
  // On a file system without links, the snapshot holds the file itself.
  if (error && !exists(link)) rename(path, link);
}

}  // namespace triax
