// Training: train_classifier of quality.h. The model is the library's, but the loop is here, since
// FastText::train has no bound on its vocabulary, ignores a full disk, and needs its rate and
// epochs tuned to the number and length of the examples.
#include <fasttext/densematrix.h>
#include <fasttext/dictionary.h>
#include <fasttext/loss.h>
#include <fasttext/model.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <sstream>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/random.h"
#include "corpus/filters/fasttext_input.h"
#include "corpus/filters/quality.h"

namespace triax::corpus {
namespace {

constexpr size_t max_example_bytes = size_t{32} << 10;
constexpr size_t max_vocabulary_words = 200'000;
constexpr size_t max_vocabulary_word_bytes = 48;
constexpr int64_t held_out_period = 10;

using ClassCounts = std::array<int64_t, 2>;  // negative, positive: the order of the labels too

template <typename Number>
std::string_view bytes_of_number(const Number& number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

// Examples in a temporary file, so that their number does not count against the memory.
class ExampleSpool {
 public:
  explicit ExampleSpool(const Path& path) : file_(path) {}

  void add(bool positive, std::string_view bytes) {
    const uint32_t head = 2 * bytes.size() + (positive ? 1 : 0);
    file_.write(std::string(bytes_of_number(head)).append(bytes));
    ++count_;
  }

  void for_each(const std::function<void(bool positive, const std::string& bytes)>& visit) const {
    for (int64_t offset = 0; offset < file_.size();) {
      uint32_t head = 0;
      std::memcpy(&head, file_.read_at(offset, sizeof head).data(), sizeof head);
      offset += sizeof head;
      visit(head % 2 == 1, file_.read_at(offset, head / 2));
      offset += head / 2;
    }
  }

  int64_t count() const { return count_; }

 private:
  AtomicFile file_;  // never committed
  int64_t count_ = 0;
};

// Counts words in bounded memory: when the table is full, its rarer half is forgotten.
class VocabularyCounter {
 public:
  void add_line(std::string_view line) {
    for (size_t size = 0; !line.empty(); line.remove_prefix(size + 1)) {
      size = line.find(' ');
      if (size <= max_vocabulary_word_bytes) ++counts_[std::string(line.substr(0, size))];
      ++tokens_;
    }
    ++counts_[std::string(fasttext_line_end)];
    if (counts_.size() >= 2 * max_vocabulary_words) keep_most_frequent();
  }

  // Through its stored form, since a Dictionary that counts for itself starts with 120 MB.
  std::shared_ptr<fasttext::Dictionary> finish(const std::shared_ptr<fasttext::Args>& arguments,
                                               const ClassCounts& examples) {
    keep_most_frequent();
    const auto words = static_cast<int32_t>(counts_.size());
    std::stringstream stored;
    stored << bytes_of_number(words + 2) << bytes_of_number(words) << bytes_of_number(int32_t{2})
           << bytes_of_number(tokens_) << bytes_of_number(int64_t{-1});  // not pruned
    const auto add = [&](std::string_view word, int64_t count, fasttext::entry_type type) {
      stored << word << '\0' << bytes_of_number(count) << bytes_of_number(type);
    };
    for (const auto& entry : ranked()) add(entry->first, entry->second, fasttext::entry_type::word);
    add("__label__negative", examples[0], fasttext::entry_type::label);
    add("__label__positive", examples[1], fasttext::entry_type::label);
    counts_ = Counts();
    return std::make_shared<fasttext::Dictionary>(arguments, stored);
  }

 private:
  using Counts = std::unordered_map<std::string, int64_t>;

  std::vector<Counts::iterator> ranked() {
    std::vector<Counts::iterator> entries;
    entries.reserve(counts_.size());
    for (auto entry = counts_.begin(); entry != counts_.end(); ++entry) entries.push_back(entry);
    std::ranges::sort(entries, [](const auto& a, const auto& b) {
      return a->second != b->second ? a->second > b->second : a->first < b->first;
    });
    return entries;
  }

  void keep_most_frequent() {
    const std::vector<Counts::iterator> entries = ranked();
    for (size_t i = max_vocabulary_words; i < entries.size(); ++i) counts_.erase(entries[i]);
  }

  Counts counts_;
  int64_t tokens_ = 0;
};

// Lets the library write to an AtomicFile, which reports failures.
class AtomicFileBuffer : public std::streambuf {
 public:
  explicit AtomicFileBuffer(const Path& path) : file_(path) {}

  void commit() {
    file_.write(pending_);
    file_.commit();
  }

 private:
  std::streamsize xsputn(const char* bytes, std::streamsize count) override {
    if (pending_.size() + count < size_t{1} << 16) {
      pending_.append(bytes, count);
    } else {
      file_.write(std::exchange(pending_, {}));
      file_.write({bytes, static_cast<size_t>(count)});
    }
    return count;
  }

  int_type overflow(int_type byte) override {
    if (byte != traits_type::eof()) pending_ += traits_type::to_char_type(byte);
    return traits_type::not_eof(byte);
  }

  AtomicFile file_;
  std::string pending_;
};

class ClassifierTrainer {
 public:
  ClassifierTrainer(std::shared_ptr<fasttext::Args> arguments,
                    std::shared_ptr<fasttext::Dictionary> dictionary, uint64_t seed)
      : arguments_(std::move(arguments)),
        dictionary_(std::move(dictionary)),
        input_(std::make_shared<fasttext::DenseMatrix>(dictionary_->nwords() + arguments_->bucket,
                                                       arguments_->dim)),
        output_(first_output(arguments_->dim, seed)),
        loss_(std::make_shared<fasttext::SoftmaxLoss>(output_)),
        model_(input_, output_, loss_, true),
        state_(arguments_->dim, 2, 0),
        squared_gradients_(input_->size(0), 1) {
    static_cast<fasttext::DenseMatrix&>(*input_).zero();
  }

  void train(const ExampleSpool& lines, const Path& features_file) {
    ExampleSpool examples(features_file);
    lines.for_each([&](bool positive, const std::string& line) {
      const std::vector<int32_t> features = fasttext_features(*dictionary_, line);
      mean_features_ += static_cast<double>(features.size()) / lines.count();
      examples.add(positive, {reinterpret_cast<const char*>(features.data()),
                              features.size() * sizeof(int32_t)});
    });
    const double steps = static_cast<double>(examples.count()) * arguments_->epoch;
    int64_t step = 0;
    std::vector<int32_t> features;
    for (int epoch = 0; epoch < arguments_->epoch; ++epoch) {
      examples.for_each([&](bool positive, const std::string& bytes) {
        features.resize(bytes.size() / sizeof(int32_t));
        std::ranges::copy(bytes, reinterpret_cast<char*>(features.data()));
        learn(features, positive, arguments_->lr * (1 - step++ / steps));
      });
    }
  }

  double accuracy(const ExampleSpool& lines) {
    int64_t right = 0;
    lines.for_each([&](bool positive, const std::string& line) {
      fasttext::Predictions best;
      model_.predict(fasttext_features(*dictionary_, line), 1, 0, best, state_);
      if (!best.empty() && (best[0].second == 1) == positive) ++right;
    });
    return static_cast<double>(right) / std::max<int64_t>(lines.count(), 1);
  }

  void save(const Path& file) const {
    AtomicFileBuffer buffer(file);
    std::ostream stream(&buffer);
    stream.exceptions(std::ios::badbit);
    stream << bytes_of_number(fasttext_magic) << bytes_of_number(fasttext_version);
    arguments_->save(stream);
    dictionary_->save(stream);
    for (const auto& matrix : {input_, output_}) {
      stream << bytes_of_number(false);  // not quantized
      matrix->save(stream);
    }
    buffer.commit();
  }

 private:
  // The input rows take AdaGrad's steps. Under fastText's own, which shrink with the text's length,
  // long documents teach little but their commonest words.
  void learn(const std::vector<int32_t>& features, bool positive, double lr) {
    constexpr float output_lr = 0.001;  // the loss also scales the gradient by it
    fasttext::Vector& gradient = state_.grad;
    gradient.zero();
    model_.computeHidden(features, state_);
    loss_->forward({positive ? 1 : 0}, 0, state_, output_lr, true);
    gradient.mul(mean_features_ / features.size() / output_lr);
    const float square = gradient.norm() * gradient.norm();
    for (const int32_t row : features) {
      squared_gradients_[row] += square;
      input_->addVectorToRow(gradient, row, lr / std::sqrt(squared_gradients_[row]));
    }
  }

  // fastText starts with random inputs and zero outputs. The mean of a long text's random rows is
  // nearly zero, so it learns nothing for thousands of steps. The other way round, it learns from
  // the first, and a bigram that it never saw adds no noise.
  static std::shared_ptr<fasttext::Matrix> first_output(int64_t dim, uint64_t seed) {
    const auto output = std::make_shared<fasttext::DenseMatrix>(2, dim);
    const double size = 0.5 / std::sqrt(dim);
    for (int64_t i = 0; i < dim; ++i) {
      output->at(1, i) = random_bits(seed, i) % 2 == 0 ? size : -size;
      output->at(0, i) = -output->at(1, i);
    }
    return output;
  }

  std::shared_ptr<fasttext::Args> arguments_;
  std::shared_ptr<fasttext::Dictionary> dictionary_;
  std::shared_ptr<fasttext::Matrix> input_;
  std::shared_ptr<fasttext::Matrix> output_;
  std::shared_ptr<fasttext::Loss> loss_;
  fasttext::Model model_;
  fasttext::Model::State state_;
  double mean_features_ = 0;              // of an example
  std::vector<float> squared_gradients_;  // their sum, for each input row
};

void check_classifier_settings(const ClassifierSettings& settings) {
  const auto check = [](std::string_view name, int64_t value, int64_t most) {
    if (value >= 1 && value <= most) return;
    throw InputError("the classifier's {} is {}; use 1 to {}", name, value, most);
  };
  check("dim", settings.dim, 4096);
  check("buckets", settings.buckets, int64_t{1} << 30);
  check("epochs", settings.epochs, 10'000);
  if (!std::isfinite(settings.lr) || settings.lr <= 0) {
    throw InputError("the classifier's lr is {}; use a number above 0", settings.lr);
  }
}

std::shared_ptr<fasttext::Args> classifier_arguments(const ClassifierSettings& settings,
                                                     int64_t examples) {
  const auto arguments = std::make_shared<fasttext::Args>();
  arguments->model = fasttext::model_name::sup;
  arguments->loss = fasttext::loss_name::softmax;
  arguments->wordNgrams = 2;
  arguments->minCount = 1;
  arguments->minn = arguments->maxn = 0;
  arguments->dim = settings.dim;
  arguments->bucket = settings.buckets;
  arguments->lr = settings.lr;
  // Too few steps leave every score near one half.
  const int64_t repeats = std::clamp<int64_t>(2000 / examples, 1, 10);
  arguments->epoch = settings.epochs * repeats;
  return arguments;
}

}  // namespace

ClassifierReport train_classifier(const std::function<std::optional<LabelledText>()>& next,
                                  const ClassifierSettings& settings, const Path& scratch,
                                  const Path& model_file) {
  check_classifier_settings(settings);
  ExampleSpool training(scratch / "classifier-training");
  ExampleSpool held_out(scratch / "classifier-held-out");
  VocabularyCounter vocabulary;
  ClassCounts seen{};
  while (const std::optional<LabelledText> example = next()) {
    const std::string line = fasttext_line(example->text, max_example_bytes);
    const bool hold_out = ++seen[example->positive ? 1 : 0] % held_out_period == 0;
    (hold_out ? held_out : training).add(example->positive, line);
    if (!hold_out) vocabulary.add_line(line);
  }
  if (seen[0] == 0 || seen[1] == 0) {
    throw InputError("the classifier has {} positive and {} negative examples; give it both kinds",
                     seen[1], seen[0]);
  }
  const auto arguments = classifier_arguments(settings, training.count());
  ClassifierTrainer trainer(arguments, vocabulary.finish(arguments, seen), settings.seed);
  try {
    trainer.train(training, scratch / "classifier-features");
    const ClassifierReport report{training.count(), held_out.count(), trainer.accuracy(held_out)};
    trainer.save(model_file);
    return report;
  } catch (const fasttext::DenseMatrix::EncounteredNaNError&) {
    throw InputError("the classifier diverged with lr = {}; use a lower one", settings.lr);
  }
}

int64_t training_memory(const ClassifierSettings& settings) {
  check_classifier_settings(settings);
  const int64_t rows = settings.buckets + static_cast<int64_t>(max_vocabulary_words);
  // With every word distinct and as long as allowed, the whole process took 80 MiB besides.
  constexpr int64_t vocabulary_bytes = int64_t{96} << 20;
  return rows * (settings.dim + 1) * static_cast<int64_t>(sizeof(float)) + vocabulary_bytes;
}

}  // namespace triax::corpus
