#include "base/hub/repository.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <nlohmann/json.hpp>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/progress.h"

namespace triax {
namespace {

constexpr int hub_tries = 4;               // in a row without progress
constexpr int hub_tries_when_told = 6;     // if the server says how long to wait
constexpr double longest_hub_wait = 3600;  // seconds
constexpr int64_t hub_json_limit = int64_t{100} << 20;
constexpr int64_t announced_bytes = int64_t{10} << 20;  // a larger download gets a note

// Null if it is absent. Copying a value would recurse to any depth.
const nlohmann::json& member_or_null(const nlohmann::json& object, const char* key) {
  static const nlohmann::json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

std::string text_or_empty(const nlohmann::json& value) {
  return value.is_string() ? value.get<std::string>() : std::string();
}

bool is_denial(const HttpAnswer& answer) {
  return answer.status == 401 || answer.status == 403 || answer.status == 404;
}

std::string describe_failure(const HttpAnswer& answer) {
  if (answer.retry_after <= 0) return answer.failure;
  return fmt::format("{}, with a request to wait {}", answer.failure,
                     format_duration(answer.retry_after));
}

std::string encode_file_name(const Path& file) {
  Path encoded;
  for (const Path& part : file) encoded /= percent_encode(part.native());
  return encoded;
}

// A large file's answer is a redirect, whose own ETag and length are not the file's.
std::optional<Blob> blob_described_by(const HttpAnswer& answer) {
  const auto linked_or = [&](const char* linked, const char* own) {
    return answer.header(answer.headers.contains(linked) || answer.status != 200 ? linked : own);
  };
  Blob blob{.hash = linked_or("x-linked-etag", "etag"), .bytes = -1};
  if (blob.hash.starts_with("W/")) blob.hash.erase(0, 2);
  std::erase(blob.hash, '"');
  const std::string size = linked_or("x-linked-size", "content-length");
  std::from_chars(size.data(), size.data() + size.size(), blob.bytes);
  if (blob.bytes < 0 || !(is_sha1(blob.hash) || is_sha256(blob.hash))) return std::nullopt;
  return blob;
}

}  // namespace

Repository::Repository(const HubSettings& settings, std::string name, RepositoryKind kind)
    : settings_(settings),
      name_(std::move(name)),
      is_model_(kind == RepositoryKind::model),
      cache_(settings.cache, name_, kind),
      http_(settings) {}

Listing Repository::list(const std::string& revision, bool insist) {
  std::string body;
  const HttpRequest request{
      .path = fmt::format("/api/{}/{}/revision/{}", is_model_ ? "models" : "datasets", name_,
                          percent_encode(revision)),
      .receive =
          [&](int64_t offset, std::string_view bytes) {
            if (offset > hub_json_limit) throw Error("{}: the Hub's answer does not end", name_);
            body.resize(offset);
            body += bytes;
          },
      // If the cache has the model, a slow network is not waited for.
      .patience_seconds =
          insist ? settings_.answer_seconds : std::min(settings_.answer_seconds, 10.0)};
  HttpAnswer answer = http_.send(request);
  // With no answer at all, the likeliest cause is a mistyped path on a machine without a network.
  if (insist && answer.status != 0 && wait_to_retry(answer, 1)) answer = send_insisting(request, 1);

  if (answer.header("x-error-code") == "RevisionNotFound") {
    return {.failure = fmt::format("has no revision \"{}\" of that {}", revision, noun())};
  }
  if (is_denial(answer)) {
    return {.failure = fmt::format("has no such {}, or keeps it private ({}; HF_TOKEN {})", noun(),
                                   answer.failure,
                                   settings_.token.empty() ? "is not set" : "does not open it")};
  }
  if (!answer.failure.empty()) {
    return {.failure = "cannot be reached: " + describe_failure(answer),
            .is_busy = answer.status == 429 || answer.status >= 500};
  }

  const auto json = nlohmann::json::parse(body, nullptr, false);
  Listing listing{.commit = text_or_empty(member_or_null(json, "sha"))};
  if (!is_sha1(listing.commit))
    return {.failure = fmt::format("gives an answer that is not a {}'s listing", noun())};
  for (const auto& sibling : member_or_null(json, "siblings")) {
    listing.files.insert(text_or_empty(member_or_null(sibling, "rfilename")));
  }
  return listing;
}

void Repository::fetch(const std::string& commit, const std::string& file) {
  if (std::error_code ignored; exists(cache_.snapshot(commit) / file, ignored)) return;
  const std::string path =
      fmt::format("/{}/resolve/{}/{}", url_name(), commit, encode_file_name(file));
  const HttpAnswer answer =
      send_insisting({.path = path, .patience_seconds = settings_.answer_seconds});
  if (!answer.failure.empty()) fail(file, answer);
  const std::optional<Blob> blob = blob_described_by(answer);
  if (!blob) fail(file, {.failure = "the server does not give its size and hash"});
  cache_.add(commit, file, *blob,
             [&](PartialBlob& partial) { download(path, file, *blob, partial); });
}

HttpAnswer Repository::send_insisting(const HttpRequest& request, int failures) {
  while (true) {
    HttpAnswer answer = http_.send(request);
    if (!wait_to_retry(answer, ++failures)) return answer;
  }
}

bool Repository::wait_to_retry(const HttpAnswer& answer, int failures) const {
  const bool told = answer.retry_after > 0;
  if (!answer.may_pass || failures >= (told ? hub_tries_when_told : hub_tries) ||
      answer.retry_after > longest_hub_wait) {
    return false;
  }
  if (told)
    note(fmt::format("{}: {} gives {}; waiting", name_, settings_.endpoint,
                     describe_failure(answer)));
  // The server's figure is rounded to seconds.
  const double seconds = told ? answer.retry_after + settings_.retry_seconds
                              : settings_.retry_seconds * (1 << failures) / 2;
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
  return true;
}

void Repository::fail(const std::string& file, const HttpAnswer& answer) const {
  if (answer.status == 401 || answer.status == 403) {
    throw InputError(
        "{}: {} is withheld ({}); if the {} is gated, accept its terms at {}/{} and set "
        "HF_TOKEN to that account's token",
        name_, file, answer.failure, noun(), settings_.endpoint, url_name());
  }
  throw Error("{}: cannot download {} from {}: {}; a new try keeps what has come whole or in part",
              name_, file, settings_.endpoint, describe_failure(answer));
}

void Repository::download(const std::string& path, const std::string& file, const Blob& blob,
                          PartialBlob& partial) {
  if (blob.bytes >= announced_bytes) {
    note(fmt::format("downloading {} of {} ({})", file, name_, format_bytes(blob.bytes)));
  }
  const int64_t kept = partial.size() < blob.bytes ? partial.size() : 0;
  ProgressBar bar(file, blob.bytes - kept);
  const auto receive = [&](int64_t offset, std::string_view bytes) {
    const int64_t end = offset + std::ssize(bytes);
    if (end > blob.bytes) {
      partial.clear();
      fail(file, {.failure = "it is longer than the server said"});
    }
    partial.write_at(offset, bytes);
    if (end > kept) bar.update(end - kept);
  };
  // An earlier process may have left bad bytes, so the first wrong hash restarts the download.
  bool was_wrong = false;
  for (int failures = 0;;) {
    const int64_t before = partial.size();
    HttpAnswer answer;
    if (before < blob.bytes) answer = http_.send({path, receive, before, settings_.stall_seconds});
    if (partial.size() >= blob.bytes) {
      if (partial.is_right()) return;
      partial.clear();
      if (std::exchange(was_wrong, true)) fail(file, {.failure = "its hash is wrong"});
      continue;
    }
    if (answer.failure.empty()) answer = {.failure = "it ends early", .may_pass = true};
    failures = partial.size() > before ? 0 : failures + 1;
    if (!wait_to_retry(answer, failures)) fail(file, answer);
  }
}

std::set<std::string> shards_named_by(const Path& index) {
  const auto json = nlohmann::json::parse(read_text_file(index, hub_json_limit), nullptr, false);
  std::set<std::string> files;
  for (const auto& file : member_or_null(json, "weight_map")) files.insert(text_or_empty(file));
  const auto is_shard = [](const std::string& file) {
    return file.ends_with(".safetensors") && std::ranges::none_of(file, [](unsigned char letter) {
             return letter < ' ' || letter == '/';
           });
  };
  if (files.empty() || !std::ranges::all_of(files, is_shard)) {
    throw InputError("{}: its weight_map must name .safetensors files in its own folder",
                     index.string());
  }
  return files;
}

}  // namespace triax
