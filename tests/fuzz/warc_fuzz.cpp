// Fuzzes the reader of WARC files, and the parser of the HTTP responses in them.
#include <sys/mman.h>
#include <unistd.h>

#include <set>

#include "base/unicode.h"
#include "corpus/web/http.h"
#include "corpus/web/warc.h"
#include "fuzzing.h"

namespace triax {
namespace {

using namespace corpus;

void read_http_response(std::string_view block, bool truncated) {
  try {
    const HttpResponse response = parse_http_response(block, truncated);
    ensure(response.body.size() <= max_http_body_bytes, "a body stays within the limit");
    ensure(!find_invalid_utf8(response.media_type + response.charset), "a type is UTF-8");
  } catch (const InputError& refusal) {
    ensure(*refusal.what() != '\0', "a refusal gives a reason");
  }
}

// The input also counts as a response by itself, since most changes break a record's length.
void read_warc_file(std::string_view bytes) {
  read_http_response(bytes, bytes.size() % 2 == 0);

  static const int file = memfd_create("warc", 0);
  ensure(
      ftruncate(file, 0) == 0 && pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
      "the input is stored");
  WarcReader reader(fmt::format("/proc/self/fd/{}", file));
  std::set<std::string> places;
  while (const std::optional<WarcRecord> record = reader.next()) {
    ensure(places.insert(record->place).second, "no two records share a place");
    for (const std::string& field :
         {record->damage, record->type, record->id, record->url, record->date}) {
      ensure(!find_invalid_utf8(field), "fields are UTF-8");
    }
    if (record->damage.empty()) read_http_response(record->block, record->truncated);
  }
  ensure(reader.stored_bytes_read() == std::ssize(bytes), "the file is read to its end");
}

}  // namespace
}  // namespace triax

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return triax::fuzzing::run(triax::read_warc_file, data, size);
}
