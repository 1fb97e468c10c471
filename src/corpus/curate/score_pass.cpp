// Trains the quality classifier on the parts that were read, and runs the remaining filters.
#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "base/format.h"
#include "base/random.h"
#include "corpus/curate/filter_chain.h"
#include "corpus/curate/passes.h"
#include "corpus/curate/workspace.h"

namespace triax::corpus::curate {
namespace {

constexpr int64_t fewest_examples = 10;  // of each class, so that one is held out

Path classifier_report_file(const Workspace& workspace) { return workspace.scored / "classifier"; }

int64_t count_documents(const Parts& parts, const SourceSet& sources) {
  int64_t count = 0;
  for (const Part& part : parts.list) count += sources[part.source] ? part.documents.size() : 0;
  return count;
}

// `count` different documents of these sources, by Floyd's algorithm.
std::vector<int64_t> draw_documents(const Parts& parts, const SourceSet& sources, int64_t count,
                                    uint64_t key) {
  const int64_t total = count_documents(parts, sources);
  std::unordered_set<int64_t> chosen;
  for (int64_t last = total - count; last < total; ++last) {
    if (!chosen.insert(random_bits(key, last) % (last + 1)).second) chosen.insert(last);
  }
  std::vector<int64_t> numbers(chosen.begin(), chosen.end());
  std::ranges::sort(numbers);
  auto number = numbers.begin();
  int64_t passed = 0;  // documents of other sources
  for (const Part& part : parts.list) {
    if (!sources[part.source]) passed += part.documents.size();
    for (; number != numbers.end() && *number + passed < part.documents.end; ++number) {
      *number += passed;
    }
  }
  return numbers;
}

void train(const Job& job, const Parts& parts) {
  const ClassifierSource& origin = *job.recipe.classifier;
  const int64_t positives = count_documents(parts, origin.positives);
  const int64_t negatives = count_documents(parts, origin.negatives);
  const int64_t count = std::min({positives, negatives, origin.examples});
  if (count < fewest_examples) {
    throw InputError(
        "{}: the classifier needs {} documents of each class, but {} positive and {} negative "
        "ones reach it; add more, or give quality.model",
        job.recipe.file.string(), fewest_examples, format_count(positives),
        format_count(negatives));
  }
  const uint64_t key = derive_key(job.recipe.seed, "classifier");
  std::vector<int64_t> numbers =
      draw_documents(parts, origin.positives, count, random_bits(key, 0));
  for (const int64_t number : draw_documents(parts, origin.negatives, count, random_bits(key, 1))) {
    numbers.push_back(number);
  }
  std::ranges::sort(numbers, {}, [&](int64_t number) { return random_bits(key, number + 2); });

  Fetcher fetcher(parts);
  const auto next = [&]() -> std::optional<LabelledText> {
    if (numbers.empty()) return std::nullopt;
    const int64_t number = numbers.back();
    numbers.pop_back();
    return LabelledText{origin.positives[parts.part_of(number).source],
                        fetcher.document(number).text};
  };
  const ClassifierReport report = train_classifier(next, {.seed = key}, job.workspace.scored,
                                                   job.workspace.done / classifier_file);
  write_file(classifier_report_file(job.workspace), bytes_of(std::span(&report, 1)));
}

struct ScoreBatch : DocumentBatch {
  PartBlock block;
};

class ScoreStream : public BatchStreamOf<ScoreBatch> {
 public:
  ScoreStream(const Job& job, const Parts& read, const Part& part, const QualityModel& model)
      : recipe_(job.recipe),
        source_(part.source),
        model_(model),
        read_stem_(read.stem(part)),
        reader_(read, part),
        batch_bytes_(job.batch_bytes()),
        writer_(job.workspace.scored / part.name,
                FilterChain::keys_per_document(recipe_, source_, pass)) {
    writer_.summary().stages = load_summary(part_file(read_stem_, ".json")).stages;
  }

 private:
  static constexpr FilterChain::Pass pass = FilterChain::Pass::after_training;

  bool read(ScoreBatch& batch) override { return reader_.read(batch_bytes_, batch); }

  void work(ScoreBatch& batch) const override {
    FilterChain filters(recipe_, source_, pass, &model_);
    for (Document& document : batch.documents) filters.add(document, batch.block);
  }

  void deliver(ScoreBatch& batch) override { writer_.append(batch.block); }

  void finish() override {
    writer_.commit();
    remove_path(part_file(read_stem_, ".docs"));
  }

  const Recipe& recipe_;
  size_t source_;
  const QualityModel& model_;
  Path read_stem_;
  PartReader reader_;
  int64_t batch_bytes_;
  PartWriter writer_;
};

}  // namespace

ClassifierReport load_classifier_report(const Workspace& workspace) {
  return WorkFile(classifier_report_file(workspace)).at<ClassifierReport>(0);
}

Parts train_and_score(const Job& job, const Parts& read) {
  job.pool.run_once("training the classifier", [&] {
    if (!is_there(classifier_report_file(job.workspace))) train(job, read);
    return "";
  });
  std::optional<QualityModel> model;
  job.pool.run_on_all([&] { model.emplace(job.workspace.done / classifier_file, std::nullopt); });

  const auto summary_file = [&](const Part& part) {
    return part_file(job.workspace.scored / part.name, ".json");
  };
  job.pool.run("scoring", read.weights(), [&](size_t index) -> std::unique_ptr<BatchStream> {
    if (is_there(summary_file(read.list[index]))) return nullptr;
    return std::make_unique<ScoreStream>(job, read, read.list[index], *model);
  });
  const auto list_parts = [&] {
    std::string encoded;
    for (const Part& part : read.list) {
      encoded += Parts::encode(part.source, part.name, load_summary(summary_file(part)));
    }
    return encoded;
  };
  return Parts::decode(job.workspace.scored, job.pool.run_once("listing", list_parts));
}

}  // namespace triax::corpus::curate
