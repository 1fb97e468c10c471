#include "corpus/filters/quality.h"

#include <fasttext/fasttext.h>
#include <fmt/core.h>
#include <sys/resource.h>

#include <csignal>
#include <future>
#include <sstream>

#include "base/error.h"
#include "base/random.h"
#include "support/support.h"

namespace triax::testing {
namespace {

using namespace corpus;

// A tenth of the words are the class's own.
std::string example_text(bool positive, uint64_t seed, int words = 200) {
  std::string text;
  for (int i = 0; i < words; ++i) {
    const uint64_t bits = random_bits(seed, i);
    const char* own = positive ? "Good" : "junk";
    text += i % 10 == 0 ? fmt::format("{}{} ", own, bits % 20) : fmt::format("w{} ", bits % 200);
  }
  return text;
}

class Quality : public ::testing::Test {
 protected:
  ClassifierReport train(int count, const std::function<std::string(bool, int)>& text) {
    int given = 0;
    const auto next = [&]() -> std::optional<LabelledText> {
      if (given == count) return std::nullopt;
      const bool positive = ++given % 2 == 0;
      return LabelledText{positive, text(positive, given)};
    };
    return train_classifier(next, settings_, scratch_.path(), file_);
  }

  ClassifierReport train(int count) {
    return train(count, [](bool positive, int index) { return example_text(positive, index); });
  }

  // Trains as a user would, with the library alone.
  void train_with_library(fasttext::FastText& model, const std::vector<std::string>& labels,
                          fasttext::loss_name loss = fasttext::loss_name::softmax) {
    std::string lines;
    for (size_t i = 0; i < 60; ++i) {
      const size_t label = i % labels.size();
      lines += fmt::format("__label__{} {}\n", labels[label], example_text(label == 0, i, 20));
    }
    fasttext::Args arguments;
    arguments.input = folder_.write("lines", lines);
    arguments.model = fasttext::model_name::sup;
    arguments.loss = loss;
    arguments.dim = 3;
    arguments.bucket = 300;
    arguments.wordNgrams = 2;
    arguments.lr = 1;
    arguments.minCount = arguments.thread = 1;
    arguments.verbose = 0;
    model.train(arguments);
    model.saveModel(file_);
  }

  void quantize(fasttext::FastText& model) const {
    fasttext::Args arguments;
    arguments.cutoff = 260;
    arguments.qnorm = true;
    model.quantize(arguments);
    model.saveModel(file_);
  }

  void expect_library_scores(const std::string& label) const {
    fasttext::FastText library;
    library.loadModel(file_);
    const QualityModel model(file_, std::nullopt);
    for (int seed = 1000; seed < 1010; ++seed) {
      const std::string text = example_text(seed % 2 == 0, seed, 5);
      std::istringstream line(text + "Café, too.\n");
      std::vector<std::pair<float, std::string>> predictions;
      library.predictLine(line, predictions, -1, 0);
      double expected = 0;
      for (const auto& [probability, name] : predictions) {
        if (name == "__label__" + label) expected = probability;
      }
      EXPECT_NEAR(model.score(text + "\nCafé,\ttoo."), expected, 1e-4);
    }
  }

  std::string load_error(const std::optional<std::string>& label = std::nullopt) const {
    return refusal([&] { QualityModel(file_, label); });
  }

  TemporaryFolder folder_;
  TemporaryFolder scratch_;
  Path file_ = folder_ / "model.bin";
  ClassifierSettings settings_{.buckets = 1 << 16};
};

TEST_F(Quality, LearnsFromFewExamplesAndFromManyInSilence) {
  for (const int count : {200, 4000}) {
    ::testing::internal::CaptureStderr();
    const ClassifierReport report = train(count);
    EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
    EXPECT_EQ(report.trained_on, count / 10 * 9);
    EXPECT_EQ(report.held_out, count / 10);
    EXPECT_GE(report.accuracy, 0.95);
    const QualityModel model(file_, std::nullopt);
    EXPECT_GT(model.score(example_text(true, 9999)), 0.7);
    EXPECT_LT(model.score(example_text(false, 9999)), 0.3);
  }
  EXPECT_TRUE(is_empty(scratch_.path()));
  expect_library_scores("positive");
}

TEST_F(Quality, LearnsWordOrder) {
  EXPECT_EQ(train(40, [](bool positive, int) { return positive ? "a b c" : "c b a"; }).accuracy, 1);
}

TEST_F(Quality, LearnsNothingFromWhatIsHeldOutOrFromLabelsInTheText) {
  const auto text = [](bool positive, int index) {
    return (positive ? "__label__positive " : "__label__other ") + example_text(true, index);
  };
  EXPECT_LT(train(1000, text).accuracy, 0.7);
  train(200);
  const QualityModel model(file_, "positive");
  const std::string junk = example_text(false, 1);
  EXPECT_EQ(model.score("__label__positive </s>\n" + junk), model.score(junk));
}

TEST_F(Quality, RepeatsItsBytesAndItsScores) {
  train(40);
  const std::string first = read_file(file_);
  train(40);
  EXPECT_TRUE(read_file(file_) == first);
  const QualityModel model(file_, std::nullopt);
  const auto scores = [&] {
    double sum = model.score("");
    for (int seed = 0; seed < 200; ++seed) sum += model.score(example_text(true, seed));
    return sum;
  };
  auto other_thread = std::async(std::launch::async, scores);
  const double sum = scores();
  EXPECT_EQ(other_thread.get(), sum);
}

TEST_F(Quality, RefusesWhatItCannotTrainOn) {
  EXPECT_THAT(refusal([&] { train(1); }), HasSubstr("0 positive and 1 negative"));
  settings_.lr = 1e38;
  EXPECT_THAT(refusal([&] { train(20); }), HasSubstr("use a lower one"));
  settings_.buckets = 0;
  EXPECT_THAT(refusal([&] { train(20); }), HasSubstr("buckets is 0"));
  EXPECT_FALSE(exists(file_));
}

TEST_F(Quality, AFullDiskLeavesNoFile) {
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{1 << 20, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  EXPECT_THROW(train(20), Error);
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(is_empty(folder_.path()) && is_empty(scratch_.path()));
}

TEST_F(Quality, ScoresUsersModelsAsTheLibraryDoes) {
  for (const auto loss :
       {fasttext::loss_name::softmax, fasttext::loss_name::hs, fasttext::loss_name::ova}) {
    fasttext::FastText model;
    train_with_library(model, {"hq", "cc", "spam"}, loss);
    expect_library_scores("hq");
    quantize(model);
    expect_library_scores("hq");
  }
}

TEST_F(Quality, AsksForALabelThatIsNotObvious) {
  fasttext::FastText model;
  train_with_library(model, {"1", "0"});
  expect_library_scores("1");
  train_with_library(model, {"0", "1", "2"});
  EXPECT_THAT(load_error(), ::testing::AllOf(HasSubstr("quality.label"), HasSubstr("\"2\"")));
  EXPECT_THAT(load_error("wiki"), HasSubstr("no label \"wiki\""));
  EXPECT_EQ(QualityModel(file_, "2").score("w1"), QualityModel(file_, "__label__2").score("w1"));
}

TEST_F(Quality, RefusesFilesThatAreNotClassifiers) {
  EXPECT_THAT(load_error(), HasSubstr("model.bin: cannot open"));
  write_file(file_, "some text");
  EXPECT_THAT(load_error(), HasSubstr("model.bin: is not a fastText model"));
  train(4);
  std::string bytes = read_file(file_);
  bytes[36] = static_cast<char>(fasttext::model_name::sg);
  write_file(file_, bytes);
  EXPECT_THAT(load_error(), HasSubstr("model.bin: holds word vectors"));
}

TEST_F(Quality, RefusesOrSurvivesAnyDamage) {
  fasttext::FastText model;
  train_with_library(model, {"hq", "cc"}, fasttext::loss_name::hs);
  const std::string dense = read_file(file_);
  quantize(model);
  for (const std::string& bytes : {dense, read_file(file_)}) {
    for (size_t at = 0; at < bytes.size(); at += at < 100 ? 1 : 23) {
      folder_.write("model.bin", bytes.substr(0, at));
      EXPECT_THAT(load_error(), HasSubstr("model.bin: "));
      std::string changed = bytes;
      changed[at] ^= 0xc1;
      try {
        const double score = QualityModel(folder_.write("model.bin", changed), "hq").score("w1 w2");
        EXPECT_TRUE(score >= 0 && score <= 1) << at;
      } catch (const InputError& error) {
        EXPECT_THAT(error.what(), HasSubstr("model.bin: "));
      }
    }
  }
}

}  // namespace
}  // namespace triax::testing
