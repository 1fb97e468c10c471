#include "corpus/curate/read_pass.h"

#include <atomic>
#include <utility>

#include "base/json_string.h"
#include "base/progress.h"
#include "base/unicode.h"
#include "corpus/curate/parser.h"
#include "corpus/curate/screen.h"

namespace triax::corpus::curate {
namespace {

constexpr int64_t most_damage_notes = 20;  // of each rank
constexpr int64_t bytes_per_record = 64;   // counted beside its own, so tiny ones end a batch too

std::string part_name(size_t group, int64_t part) { return fmt::format("{}-{}", group, part); }

struct ReadPass {
  const Job& job;
  const QualityModel* model;
  std::atomic<int64_t> damage_notes = 0;
};

struct RecordBatch : Batch {
  std::vector<RawRecord> records;
  PartBlock block;
  std::vector<std::string> damage;  // messages
  std::string damage_log;
};

// How far earlier jobs came with a group.
struct Bookmark {
  int64_t parts = 0;
  Summary last;
};

Bookmark find_bookmark(const Path& folder, size_t group) {
  const auto summary_file = [&](int64_t part) {
    return part_file(folder / part_name(group, part), ".json");
  };
  Bookmark bookmark;
  while (is_there(summary_file(bookmark.parts))) ++bookmark.parts;
  if (bookmark.parts > 0) bookmark.last = load_summary(summary_file(bookmark.parts - 1));
  return bookmark;
}

class GroupLane : public LaneOf<RecordBatch> {
 public:
  GroupLane(ReadPass& pass, size_t index, const InputGroup& group, const Bookmark& bookmark)
      : pass_(pass),
        recipe_(pass.job.recipe),
        index_(index),
        source_(group.source),
        reader_(group, recipe_.sources[source_]),
        parts_(bookmark.parts),
        records_(bookmark.last.records) {
    // Compressed files cannot be entered midway, but passing over records is quick.
    for (int64_t record = 0; record < records_; ++record) reader_.next();
    start_part();
  }

 private:
  bool read(RecordBatch& batch) override {
    while (batch.bytes < pass_.job.batch_bytes()) {
      std::optional<RawRecord> record = reader_.next();
      if (!record) break;
      batch.bytes += std::ssize(record->bytes) + bytes_per_record;
      batch.records.push_back(std::move(*record));
    }
    if (batch.records.empty()) return false;
    batch.place = batch.records.back().place();
    const int64_t stored = reader_.stored_bytes_read();
    batch.progress = stored - std::exchange(stored_bytes_, stored);
    return true;
  }

  void work(RecordBatch& batch) const override {
    Parser parser(recipe_.sources[source_]);
    Screen screen(recipe_, source_, pass_.model);
    Accounts& accounts = batch.block.summary.accounts;
    for (RawRecord& record : batch.records) {
      Document document;
      const std::string_view reason = parse_or_report(parser, record, document, batch);
      std::string().swap(record.bytes);
      if (!accounts.enter(Stage::read).settle(document, reason)) continue;
      if (!screen.passes_language(document, accounts)) continue;
      if (recipe_.trains_classifier()) {
        batch.block.add(document);
      } else {
        screen.admit(document, batch.block);
      }
    }
  }

  // Gives the reason to drop the document. A damaged one gets the cause as its text.
  std::string_view parse_or_report(Parser& parser, RawRecord& record, Document& document,
                                   RecordBatch& batch) const {
    try {
      return parser.parse(record, document);
    } catch (const DamageError& damage) {
      document.text = to_valid_utf8(damage.what());
    }
    batch.damage_log += fmt::format("{{\"source\":{},\"file\":{},\"position\":{},\"cause\":{}}}\n",
                                    json_string(recipe_.sources[source_].name),
                                    json_string(to_valid_utf8(record.file->path)),
                                    json_string(record.position), json_string(document.text));
    batch.damage.push_back(fmt::format("{}: {}", record.place(), document.text));
    return damaged_reason;
  }

  void deliver(RecordBatch& batch) override {
    for (const std::string& message : batch.damage) {
      if (recipe_.strict) throw InputError("{}; or set strict = false to skip it", message);
      const int64_t earlier = pass_.damage_notes++;
      if (earlier < most_damage_notes) note(message + " (skipped)");
      if (earlier == most_damage_notes) note("further damage is only logged");
    }
    if (writer_->bytes() >= recipe_.part_size) {
      commit_part(/*is_last=*/false);
      start_part();
    }
    writer_->append(batch.block);
    log_->write(batch.damage_log);
    records_ += std::ssize(batch.records);
  }

  void finish() override { commit_part(/*is_last=*/true); }

  void start_part() {
    const Path stem = pass_.job.workspace.read / part_name(index_, parts_++);
    writer_.emplace(stem, recipe_.trains_classifier() ? 0 : admitted_keys(recipe_, source_));
    log_.emplace(part_file(stem, ".log"));
  }

  void commit_part(bool is_last) {
    log_->commit_unless_empty();
    writer_->summary().records = records_;
    writer_->summary().is_last = is_last;
    writer_->commit();
  }

  ReadPass& pass_;
  const Recipe& recipe_;
  size_t index_;
  size_t source_;

  RawReader reader_;
  int64_t stored_bytes_ = 0;

  int64_t parts_;
  int64_t records_;
  std::optional<PartWriter> writer_;
  std::optional<FileWriter> log_;
};

// A source that is all damage has the wrong format or text field, and is not to be passed over.
void check_source(const Job& job, size_t source, const Account& account) {
  const auto damage = account.examples.find(damaged_reason);
  if (damage == account.examples.end()) return;
  const std::string& name = job.recipe.sources[source].name;
  const DroppedExample& first = damage->second[0];
  if (account.reasons.size() == 1 && account.kept == 0) {
    throw InputError("{}: no record of the source {} can be read; the first is {}: {}",
                     job.recipe.file.string(), name, first.id, first.excerpt);
  }
  if (job.recipe.strict) {
    throw InputError("{}: an earlier job skipped {} as damaged: {}; set strict = false to go on",
                     job.recipe.file.string(), first.id, first.excerpt);
  }
}

std::string list_read_parts(const Job& job, const Inputs& inputs) {
  std::string encoded;
  std::vector<Account> accounts(job.recipe.sources.size());
  for (size_t group = 0; group < inputs.groups.size(); ++group) {
    const size_t source = inputs.groups[group].source;
    Summary summary;
    for (int64_t part = 0; !summary.is_last; ++part) {
      const std::string name = part_name(group, part);
      summary = load_summary(part_file(job.workspace.read / name, ".json"));
      encoded += Parts::encode(source, name, summary);
      accounts[source].add(summary.accounts[Stage::read]);
    }
  }
  for (size_t source = 0; source < accounts.size(); ++source) {
    check_source(job, source, accounts[source]);
  }
  return encoded;
}

}  // namespace

Parts read_inputs(const Job& job, const Inputs& inputs, const QualityModel* model) {
  ReadPass pass{job, model};
  std::vector<int64_t> weights;
  weights.reserve(inputs.groups.size());
  for (const InputGroup& group : inputs.groups) weights.push_back(group.bytes);
  job.crew.run("reading", weights, [&](size_t group) -> std::unique_ptr<Lane> {
    const Bookmark bookmark = find_bookmark(job.workspace.read, group);
    if (bookmark.last.is_last) return nullptr;
    return std::make_unique<GroupLane>(pass, group, inputs.groups[group], bookmark);
  });
  return Parts::decode(job.workspace.read,
                       job.crew.run_once("listing", [&] { return list_read_parts(job, inputs); }));
}

}  // namespace triax::corpus::curate
