#include "corpus/curate/segment_joiner.h"

#include <algorithm>
#include <utility>

namespace triax::corpus::curate {
namespace {

constexpr size_t most_waiting_records = 1000;

const std::string& origin_of(const WarcRecord& segment) {
  return segment.type == "continuation" ? segment.origin_id : segment.id;
}

}  // namespace

bool is_segment(const WarcRecord& record) {
  return record.damage.empty() && (record.segment_number > 0 || record.type == "continuation");
}

std::optional<InputRecord> SegmentJoiner::add(InputRecord segment) {
  auto entry = std::ranges::find(waiting_, origin_of(segment.warc), &Waiting::id);
  if (entry == waiting_.end()) entry = waiting_.insert(entry, {origin_of(segment.warc)});
  const int64_t number = segment.warc.segment_number;
  const int64_t bytes = segment.size;
  if (entry->segments.emplace(number, std::move(segment)).second) entry->bytes += bytes;

  const auto& [last_number, last] = *entry->segments.rbegin();
  const bool has_all =
      entry->segments.begin()->first == 1 && last_number == std::ssize(entry->segments);
  if (!has_all || last.warc.total_length != entry->bytes) return std::nullopt;
  InputRecord whole = std::move(entry->segments.extract(1).mapped());
  for (const auto& [later, part] : entry->segments) {
    whole.bytes += part.bytes;
    whole.warc.truncated |= part.warc.truncated;
  }
  whole.size = entry->bytes;
  waiting_.erase(entry);
  return whole;
}

bool SegmentJoiner::waits_for(const WarcRecord& segment) const {
  return std::ranges::find(waiting_, origin_of(segment), &Waiting::id) != waiting_.end();
}

bool SegmentJoiner::is_full() const {
  int64_t bytes = 0;
  for (const Waiting& entry : waiting_) bytes += entry.bytes;
  return bytes > max_warc_block_bytes || waiting_.size() > most_waiting_records;
}

InputRecord SegmentJoiner::give_up() {
  const Waiting& oldest = waiting_.front();
  const InputRecord& first = oldest.segments.begin()->second;
  int64_t missing = 1;
  while (oldest.segments.contains(missing)) ++missing;
  InputRecord damage{.file = first.file, .position = first.position};
  if (oldest.bytes > max_warc_block_bytes) {
    damage.bytes =
        fmt::format("the record's segments pass the limit of {} MiB", max_warc_block_bytes >> 20);
  } else if (missing > std::ssize(oldest.segments) &&
             oldest.segments.rbegin()->second.warc.total_length) {
    damage.bytes = "the record's segments do not add up to its WARC-Segment-Total-Length";
  } else {
    damage.bytes =
        fmt::format("the record is stored in segments, and segment {} is missing", missing);
  }
  damage.size = std::ssize(damage.bytes);
  waiting_.pop_front();
  return damage;
}

}  // namespace triax::corpus::curate
