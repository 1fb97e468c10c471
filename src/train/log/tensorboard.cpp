// The file is a series of TFRecords, each of which holds an Event of TensorFlow's event.proto. Its
// few fields are encoded here, so that a build without root needs no protobuf library.
#include "train/log/tensorboard.h"

#include <fcntl.h>

#include <bit>
#include <chrono>

#include "base/error.h"
#include "base/file_system.h"

namespace triax::train {
namespace {

enum WireType { varint_type = 0, fixed64_type = 1, bytes_type = 2, fixed32_type = 5 };

enum EventField {
  wall_time_field = 1,
  step_field,
  version_field,
  summary_field = 5,
  session_field = 7
};

double unix_seconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

template <typename Number>
std::string little_endian(Number value) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string proto_field(int number, WireType type, const std::string& value) {
  return varint(number << 3 | type) + (type == bytes_type ? varint(value.size()) : "") + value;
}

// CRC-32C, turned and shifted as TFRecords store it.
std::string masked_checksum(const std::string& bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0x82f63b78U);
  }
  return little_endian(std::rotr(~crc, 15) + 0xa282ead8U);
}

WritableFile start_event_file(const Path& folder) {
  make_folders(folder);
  return {folder / fmt::format("events.out.tfevents.{:.6f}.triax", unix_seconds()),
          O_WRONLY | O_APPEND};
}

}  // namespace

TensorboardLog::TensorboardLog(const Path& folder) : file_(start_event_file(folder)) {
  write_event(0, proto_field(version_field, bytes_type, "brain.Event:2"));
}

void TensorboardLog::go_on_from(int64_t step) {
  const std::string status_start = proto_field(1, varint_type, varint(1));
  write_event(step + 1, proto_field(session_field, bytes_type, status_start));
}

void TensorboardLog::add(int64_t step, const std::map<std::string, double>& values) {
  std::string summary;
  for (const auto& [tag, value] : values) {
    summary +=
        proto_field(1, bytes_type,
                    proto_field(1, bytes_type, tag) +
                        proto_field(2, fixed32_type, little_endian(static_cast<float>(value))));
  }
  write_event(step, proto_field(summary_field, bytes_type, summary));
}

void TensorboardLog::write_event(int64_t step, const std::string& content) {
  const std::string event =
      proto_field(wall_time_field, fixed64_type, little_endian(unix_seconds())) +
      proto_field(step_field, varint_type, varint(step)) + content;
  const std::string length = little_endian(uint64_t{event.size()});
  file_.check(write_all(file_.descriptor,
                        length + masked_checksum(length) + event + masked_checksum(event)));
}

}  // namespace triax::train
