// The first pass: from the input files to parts.
#include <atomic>
#include <utility>

#include "base/format.h"
#include "base/json_string.h"
#include "base/progress.h"
#include "base/unicode.h"
#include "corpus/curate/filter_chain.h"
#include "corpus/curate/input_reader.h"
#include "corpus/curate/passes.h"
#include "corpus/records/byte_source.h"

namespace triax::corpus::curate {
namespace {

constexpr int64_t most_damage_notes = 20;  // of each rank
constexpr int64_t bytes_per_record = 64;   // added to its size, so that tiny ones fill a batch too

std::string part_name(size_t group, int64_t part) { return fmt::format("{}-{}", group, part); }

struct ReadPass {
  const Job& job;
  const QualityModel* model;
  FilterChain::Pass filters;
  std::atomic<int64_t> damage_notes = 0;
};

struct RecordBatch : StreamBatch {
  std::vector<InputRecord> records;
  PartBlock block;
  std::vector<std::string> damage;  // messages
  std::string damage_log;
};

// How far earlier jobs came with a group.
struct ResumePoint {
  int64_t parts = 0;
  Summary last;
};

ResumePoint find_resume_point(const Path& folder, size_t group) {
  const auto summary_file = [&](int64_t part) {
    return part_file(folder / part_name(group, part), ".json");
  };
  ResumePoint resume_point;
  while (is_there(summary_file(resume_point.parts))) ++resume_point.parts;
  if (resume_point.parts > 0)
    resume_point.last = load_summary(summary_file(resume_point.parts - 1));
  return resume_point;
}

class GroupStream : public BatchStreamOf<RecordBatch> {
 public:
  GroupStream(ReadPass& pass, size_t index, const InputGroup& group,
              const ResumePoint& resume_point)
      : pass_(pass),
        recipe_(pass.job.recipe),
        index_(index),
        source_(group.source),
        reader_(group, recipe_.sources[source_]),
        parts_(resume_point.parts),
        records_(resume_point.last.records) {
    // Compressed files cannot be entered midway, but passing over records is quick.
    for (int64_t record = 0; record < records_; ++record) reader_.next();
    start_part();
  }

 private:
  bool read(RecordBatch& batch) override {
    while (batch.bytes < pass_.job.batch_bytes()) {
      std::optional<InputRecord> record = reader_.next();
      if (!record) break;
      batch.bytes += record->size + bytes_per_record;
      batch.records.push_back(std::move(*record));
    }
    if (batch.records.empty()) return false;
    if (const int64_t lack = batch.bytes * memory_per_batch_byte - pass_.job.pool.memory();
        lack > 0) {
      throw InputError(
          "{}: a record of about {} does not fit in the memory limit; raise `memory` by {} and run "
          "again, which resumes",
          batch.records.back().place(), format_bytes(batch.bytes), format_bytes(lack));
    }
    const int64_t stored = reader_.stored_bytes_read();
    batch.progress = stored - std::exchange(stored_bytes_, stored);
    return true;
  }

  void work(RecordBatch& batch) const override {
    TextField field(recipe_.sources[source_].text_field, "the source's text_field");
    FilterChain filters(recipe_, source_, pass_.filters, pass_.model);
    StageStats& stats = batch.block.summary.stages[read_stage];
    for (InputRecord& record : batch.records) {
      Document document;
      const std::optional<Reason> reason = parse_or_report(record, field, document, batch);
      std::string().swap(record.bytes);
      record.row = {};
      if (!stats.count(document, reason)) continue;
      at_place(record.place(), [&] { filters.add(document, batch.block); });
    }
  }

  // Gives the reason to drop the document. A damaged one gets the cause as its text.
  std::optional<Reason> parse_or_report(InputRecord& record, TextField& field, Document& document,
                                        RecordBatch& batch) const {
    try {
      return parse_document(record, field, document);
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
    writer_.emplace(stem, FilterChain::keys_per_document(recipe_, source_, pass_.filters));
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

  InputReader reader_;
  int64_t stored_bytes_ = 0;

  int64_t parts_;
  int64_t records_;
  std::optional<PartWriter> writer_;
  std::optional<FileWriter> log_;
};

// A source with nothing but damage has the wrong format or text field, so it stops the job.
void check_source(const Job& job, size_t source, const StageStats& stats) {
  const auto damage = stats.examples.find(damaged_reason);
  if (damage == stats.examples.end()) return;
  const std::string& name = job.recipe.sources[source].name;
  const Excerpt& first = damage->second[0];
  if (stats.reasons.size() == 1 && stats.kept == 0) {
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
  std::vector<StageStats> stats(job.recipe.sources.size());
  for (size_t group = 0; group < inputs.groups.size(); ++group) {
    const size_t source = inputs.groups[group].source;
    Summary summary;
    for (int64_t part = 0; !summary.is_last; ++part) {
      const std::string name = part_name(group, part);
      summary = load_summary(part_file(job.workspace.read / name, ".json"));
      encoded += Parts::encode(source, name, summary);
      stats[source].add(summary.stages[read_stage]);
    }
  }
  for (size_t source = 0; source < stats.size(); ++source) {
    check_source(job, source, stats[source]);
  }
  return encoded;
}

}  // namespace

Parts read_inputs(const Job& job, const Inputs& inputs, const QualityModel* model) {
  using Pass = FilterChain::Pass;
  ReadPass pass{job, model, job.recipe.trains_classifier() ? Pass::before_training : Pass::only};
  std::vector<int64_t> weights;
  weights.reserve(inputs.groups.size());
  for (const InputGroup& group : inputs.groups) weights.push_back(group.bytes);
  job.pool.run("reading", weights, [&](size_t group) -> std::unique_ptr<BatchStream> {
    const ResumePoint resume_point = find_resume_point(job.workspace.read, group);
    if (resume_point.last.is_last) return nullptr;
    return std::make_unique<GroupStream>(pass, group, inputs.groups[group], resume_point);
  });
  return Parts::decode(job.workspace.read,
                       job.pool.run_once("listing", [&] { return list_read_parts(job, inputs); }));
}

}  // namespace triax::corpus::curate
