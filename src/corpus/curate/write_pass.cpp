// The last pass: leaves duplicates out, cuts benchmark text, and writes each part as JSON Lines.
#include <fmt/core.h>
#include <zstd.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/json_string.h"
#include "base/text_tools.h"
#include "corpus/curate/passes.h"
#include "corpus/curate/sorter.h"
#include "corpus/curate/task_index.h"
#include "corpus/curate/work_file.h"
#include "corpus/curate/workspace.h"

namespace triax::corpus::curate {
namespace {

// One JSON Lines file of the output.
class CorpusFile {
 public:
  // It adds ".zst" to the name if it compresses.
  CorpusFile(const Path& path, bool compress) : file_(Path(path) += compress ? ".zst" : "") {
    if (!compress) return;
    compressor_.reset(ZSTD_createCCtx(), ZSTD_freeCCtx);
    ensure(compressor_ != nullptr, "zstd starts");
    ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_checksumFlag, 1);
  }

  void write(std::string_view lines) {
    is_empty_ = is_empty_ && lines.empty();
    if (compressor_) {
      compress(lines, /*is_end=*/false);
    } else {
      file_.write(lines);
    }
  }

  void commit_unless_empty() {
    if (is_empty_) return;
    if (compressor_) compress({}, /*is_end=*/true);
    file_.commit();
  }

 private:
  // The file is one frame, since some readers stop after the first.
  void compress(std::string_view bytes, bool is_end) {
    std::string block(ZSTD_CStreamOutSize(), '\0');
    ZSTD_inBuffer from{bytes.data(), bytes.size(), 0};
    size_t left = 0;
    do {
      ZSTD_outBuffer to{block.data(), block.size(), 0};
      left = ZSTD_compressStream2(compressor_.get(), &to, &from,
                                  is_end ? ZSTD_e_end : ZSTD_e_continue);
      if (ZSTD_isError(left) != 0) throw Error("cannot compress: {}", ZSTD_getErrorName(left));
      file_.write({block.data(), to.pos});
    } while (is_end ? left > 0 : from.pos < from.size);
  }

  FileWriter file_;
  bool is_empty_ = true;
  std::shared_ptr<ZSTD_CCtx> compressor_;
};

constexpr int64_t logged_characters = 200;  // of a match

struct WritePass {
  const Job& job;
  const Parts& parts;
  const TaskIndex* index;
  const std::vector<bool>& common;
};

struct WriteBatch : DocumentBatch {
  std::vector<std::optional<Duplicate>> duplicates;
  std::vector<std::optional<DocumentHit>> hits;

  std::string lines;
  std::string duplicate_lines;
  std::string cut_lines;
  Summary summary;
};

std::string piece_id(const std::string& id, size_t piece) {
  const std::string quoted = id.starts_with('"') ? id : json_string(id);
  return fmt::format("{}#{}\"", quoted.substr(0, quoted.size() - 1), piece);
}

// One thread's work on one batch.
class BatchWriter {
 public:
  BatchWriter(const WritePass& pass, size_t source, WriteBatch& batch)
      : pass_(pass),
        recipe_(pass.job.recipe),
        source_(source),
        batch_(batch),
        fetcher_(pass.parts) {}

  void add(size_t index) {
    const Document& document = batch_.documents[index];
    if (applies(recipe_.dedup, source_) && !is_unique(document, batch_.duplicates[index])) return;
    if (!applies(recipe_.decontaminate, source_))
      return write(document, document.id, document.text);

    StageStats& stats = batch_.summary.stages[decontaminate_stage];
    const std::vector<Cut> cuts = batch_.hits[index] ? find_cuts(document) : std::vector<Cut>();
    if (cuts.empty()) write(document, document.id, document.text);
    stats.count(document, cuts.empty() ? std::nullopt : write_pieces(document, cuts, stats));
  }

 private:
  void write(const Document& document, std::string_view id, std::string_view text) {
    batch_.lines.append(R"({"id":)").append(id).append(R"(,"text":)");
    append_json_string(text, batch_.lines);
    batch_.lines.append(document.fields).append("}\n");
    ++batch_.summary.documents;
    batch_.summary.text_bytes += std::ssize(text);
  }

  std::string source_name(size_t source) const { return json_string(recipe_.sources[source].name); }

  std::string identify(int64_t number) {
    return fmt::format(R"({{"source":{},"id":{}}})",
                       source_name(pass_.parts.part_of(number).source), fetcher_.id(number));
  }

  bool is_unique(const Document& document, const std::optional<Duplicate>& duplicate) {
    StageStats& stats = batch_.summary.stages[dedup_stage];
    if (!duplicate) return stats.count(document, std::nullopt);
    const auto* reason = duplicate->similarity == exact_copy ? "exact_duplicate" : "near_duplicate";
    const std::string kept = identify(duplicate->kept);
    batch_.duplicate_lines += fmt::format(
        R"({{"source":{},"id":{},"reason":"{}","similarity":{},"matched":{},"kept":{}}})"
        "\n",
        source_name(source_), document.id, reason, std::min(duplicate->similarity, 1.0),
        duplicate->matched == duplicate->kept ? kept : identify(duplicate->matched), kept);
    stats.tally("kept_from", recipe_.sources[pass_.parts.part_of(duplicate->kept).source].name);
    return stats.count(document, reason);
  }

  std::vector<Cut> find_cuts(const Document& document) {
    const std::vector<NgramHit> hits =
        pass_.index->without_stock_phrases(pass_.index->find(document.text, words_), pass_.common);
    return plan_cuts(document.text, hits, recipe_.decontaminate->margin);
  }

  // Gives the reason to drop the document instead, if there is one.
  std::optional<Reason> write_pieces(const Document& document, const std::vector<Cut>& cuts,
                                     StageStats& stats) {
    const DecontaminateStage& stage = *recipe_.decontaminate;
    const std::vector<std::string_view> pieces =
        pieces_between(document.text, cuts, stage.min_piece);
    const bool is_kept = !pieces.empty() && std::ssize(pieces) <= stage.max_pieces;
    log_cuts(document, cuts, is_kept ? pieces.size() : 0, stats);
    if (!is_kept) return pieces.empty() ? "nothing_left" : "too_many_pieces";
    stats.tally("changes", "cut");
    stats.tally("changes", "extra_pieces", std::ssize(pieces) - 1);
    for (size_t i = 0; i < pieces.size(); ++i) {
      write(document, pieces.size() == 1 ? document.id : piece_id(document.id, i + 1), pieces[i]);
    }
    return std::nullopt;
  }

  void log_cuts(const Document& document, const std::vector<Cut>& cuts, size_t pieces,
                StageStats& stats) {
    std::set<std::string_view> tasks;
    for (const Cut& cut : cuts) {
      for (const NgramHit& match : cut.matches) {
        const TaskText& origin = pass_.index->origin(match.ngram);
        tasks.insert(origin.task);
        std::string_view text(&document.text[match.bytes.begin], match.bytes.size());
        text = text.substr(0, character_offset(text, logged_characters));
        batch_.cut_lines += fmt::format(
            R"({{"source":{},"id":{},"task":{},"example":{},"match":{},"cut":[{},{}],"pieces":{}}})"
            "\n",
            source_name(source_), document.id, json_string(origin.task), json_string(origin.place),
            json_string(text), cut.bytes.begin, cut.bytes.end, pieces);
      }
    }
    for (const std::string_view task : tasks) stats.tally("tasks", task);
  }

  const WritePass& pass_;
  const Recipe& recipe_;
  size_t source_;
  WriteBatch& batch_;
  Fetcher fetcher_;
  Words words_;
};

std::optional<Path> hits_file_for(const Job& job, const Part& part) {
  if (!applies(job.recipe.decontaminate, part.source)) return std::nullopt;
  return hits_file(job, part);
}

class WriteStream : public BatchStreamOf<WriteBatch> {
 public:
  WriteStream(const WritePass& pass, const Part& part, const Path& file)
      : pass_(pass),
        source_(part.source),
        stem_(pass.job.workspace.written / part.name),
        reader_(pass.parts, part),
        duplicates_(duplicates_file_for(pass.job, part), part.documents),
        hits_(hits_file_for(pass.job, part), part.documents),
        file_(file, pass.job.recipe.compress),
        duplicates_log_(part_file(stem_, duplicates_log)),
        cuts_log_(part_file(stem_, cuts_log)) {
    summary_.stages = load_summary(part_file(pass.parts.stem(part), ".json")).stages;
  }

 private:
  bool read(WriteBatch& batch) override {
    if (!reader_.read(pass_.job.batch_bytes(), batch)) return false;
    batch.duplicates = duplicates_.take(batch.numbers);
    batch.hits = hits_.take(batch.numbers);
    return true;
  }

  void work(WriteBatch& batch) const override {
    batch.lines.reserve(batch.bytes + batch.bytes / 8);
    BatchWriter writer(pass_, source_, batch);
    for (size_t index = 0; index < batch.documents.size(); ++index) writer.add(index);
  }

  void deliver(WriteBatch& batch) override {
    file_.write(batch.lines);
    duplicates_log_.write(batch.duplicate_lines);
    cuts_log_.write(batch.cut_lines);
    summary_.add(batch.summary);
  }

  void finish() override {
    file_.commit_unless_empty();
    duplicates_log_.commit_unless_empty();
    cuts_log_.commit_unless_empty();
    save_summary(summary_, part_file(stem_, ".json"));
  }

  const WritePass& pass_;
  size_t source_;
  Path stem_;
  PartReader reader_;
  Annotations<Duplicate> duplicates_;
  Annotations<DocumentHit> hits_;
  CorpusFile file_;
  FileWriter duplicates_log_;
  FileWriter cuts_log_;
  Summary summary_;
};

}  // namespace

void write_corpus(const Job& job, const Parts& parts, const TaskIndex* index,
                  const std::vector<bool>& common) {
  job.pool.run_once("making folders", [&] {
    for (const Source& source : job.recipe.sources) {
      if (!source.is_earlier_corpus) make_folder(job.workspace.done / source.name);
    }
    return "";
  });
  const WritePass pass{job, parts, index, common};
  job.pool.run("writing", parts.weights(), [&](size_t number) -> std::unique_ptr<BatchStream> {
    const Part& part = parts.list[number];
    if (job.recipe.sources[part.source].is_earlier_corpus) return nullptr;
    if (is_there(part_file(job.workspace.written / part.name, ".json"))) return nullptr;
    const Part& first = *std::ranges::find(parts.list, part.source, &Part::source);
    const Path file = job.workspace.done / job.recipe.sources[part.source].name /
                      fmt::format("part-{:06}.jsonl", &part - &first);
    return std::make_unique<WriteStream>(pass, part, file);
  });
}

}  // namespace triax::corpus::curate
