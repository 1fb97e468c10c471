// Trains the quality classifier on the parts that were read, and runs the remaining filters.
// Its own examples are scored by cross-validation, each by a model that was trained on other folds.
#include <algorithm>
#include <array>
#include <set>
#include <unordered_set>

#include "base/error.h"
#include "base/format.h"
#include "base/hash.h"
#include "base/random.h"
#include "corpus/curate/filter_chain.h"
#include "corpus/curate/passes.h"
#include "corpus/curate/sorter.h"
#include "corpus/curate/workspace.h"

namespace triax::corpus::curate {
namespace {

constexpr int64_t fewest_examples = 10;  // of each class, so that one is held out
constexpr int32_t classifier_folds = 3;

Path classifier_report_file(const Workspace& workspace) { return workspace.scored / "classifier"; }

Path example_scores_file(const Workspace& workspace) { return workspace.scored / "example-scores"; }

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

struct TrainingExample {
  int64_t document;
  uint64_t text_hash;
  bool positive;
  int32_t fold = 0;
};

// As many of each class, sorted by the hashes of their texts.
std::vector<TrainingExample> draw_examples(const Job& job, const Parts& parts, uint64_t key) {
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
  std::vector<TrainingExample> examples;
  Fetcher fetcher(parts);
  for (const bool positive : {true, false}) {
    const SourceSet& sources = positive ? origin.positives : origin.negatives;
    for (const int64_t number :
         draw_documents(parts, sources, count, random_bits(key, positive ? 0 : 1))) {
      examples.push_back({number, hash_bytes(fetcher.document(number).text), positive});
    }
  }
  std::ranges::stable_sort(examples, {}, &TrainingExample::text_hash);
  return examples;
}

// Each class is spread evenly over the folds, and copies of a text share one.
void assign_folds(const Recipe& recipe, std::vector<TrainingExample>& examples) {
  std::array<int32_t, 2> texts{};  // of each class so far
  std::array<std::set<int32_t>, 2> folds;
  const TrainingExample* last = nullptr;
  for (TrainingExample& example : examples) {
    const size_t label = example.positive ? 1 : 0;
    const bool is_copy = last != nullptr && last->text_hash == example.text_hash;
    example.fold = is_copy ? last->fold : texts[label]++ % classifier_folds;
    folds[label].insert(example.fold);
    last = &example;
  }
  if (folds[0].size() > 1 && folds[1].size() > 1) return;
  throw InputError(
      "{}: the classifier's {} examples are all the same text; add others, or give quality.model",
      recipe.file.string(), folds[0].size() > 1 ? "positive" : "negative");
}

ClassifierReport train_without_fold(const Job& job, const Parts& parts,
                                    const std::vector<TrainingExample>& examples,
                                    std::optional<int32_t> fold, uint64_t key, const Path& file) {
  Fetcher fetcher(parts);
  size_t left = examples.size();
  const auto next = [&]() -> std::optional<LabelledText> {
    while (left > 0 && examples[left - 1].fold == fold) --left;
    if (left == 0) return std::nullopt;
    const TrainingExample& example = examples[--left];
    return LabelledText{example.positive, fetcher.document(example.document).text};
  };
  return train_classifier(next, {.seed = key}, job.workspace.scored, file);
}

// One model at a time, so that it takes no more memory than the classifier itself.
void score_examples(const Job& job, const Parts& parts,
                    const std::vector<TrainingExample>& examples, uint64_t key) {
  const Path file = job.workspace.scored / "fold.bin";
  std::vector<KnownScore> scores;
  Fetcher fetcher(parts);
  for (int32_t fold = 0; fold < classifier_folds; ++fold) {
    train_without_fold(job, parts, examples, fold, key, file);
    const QualityModel model(file, std::nullopt);
    remove_path(file);
    for (const TrainingExample& example : examples) {
      if (example.fold != fold) continue;
      scores.push_back({example.text_hash, model.score(fetcher.document(example.document).text)});
    }
  }
  std::ranges::sort(scores, {}, &KnownScore::text_hash);
  write_file(example_scores_file(job.workspace), bytes_of<KnownScore>(scores));
}

void train(const Job& job, const Parts& parts) {
  const uint64_t key = derive_key(job.recipe.seed, "classifier");
  std::vector<TrainingExample> examples = draw_examples(job, parts, key);
  assign_folds(job.recipe, examples);
  std::ranges::sort(examples, {}, [&](const TrainingExample& example) {
    return random_bits(key, example.document + 2);
  });
  if (!is_there(example_scores_file(job.workspace))) score_examples(job, parts, examples, key);
  const ClassifierReport report = train_without_fold(job, parts, examples, std::nullopt, key,
                                                     job.workspace.done / classifier_file);
  write_file(classifier_report_file(job.workspace), bytes_of(std::span(&report, 1)));
}

QualityModel load_classifier(const Workspace& workspace) {
  QualityModel model(workspace.done / classifier_file, std::nullopt);
  std::vector<KnownScore> scores;
  for_each_record<KnownScore>(example_scores_file(workspace),
                              [&](const KnownScore& score) { scores.push_back(score); });
  model.replace_scores(std::move(scores));
  return model;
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
  job.pool.run_on_all([&] { model = load_classifier(job.workspace); });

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
