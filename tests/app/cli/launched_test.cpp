// The commands that launch ranks: how they find a model, and how many threads they take.
#include "app/cli/project.h"
#include "model/load/mock_hub.h"

namespace triax::testing {
namespace {

class Launched : public ::testing::Test {
 protected:
  Launched() {
    project_.train("made", {"train.stop_after=1"});
    EXPECT_EQ(project_.triax({"export", "made", "--output", "model"}).status, 0);
    for (const Path& file : expand_glob(project_ / "model/*")) {
      hub_.put(file.filename(), read_file(file));
    }
  }

  // On three ranks, each of which runs `before` in its shell.
  Outcome launch(const Words& command, const std::string& before = "true") const {
    Words words = {"env",
                   "-u",
                   "HF_HUB_OFFLINE",
                   "-u",
                   "HF_TOKEN",
                   "-u",
                   "HF_HUB_CACHE",
                   "HF_HOME=" + (project_ / "cache").string(),
                   "HF_ENDPOINT=" + hub_.front.url()};
    std::ranges::copy(mpirun(3), std::back_inserter(words));
    words.insert(words.end(), {"sh", "-c", before + R"( && exec "$@")", "sh", triax_program()});
    words.insert(words.end(), command.begin(), command.end());
    hub_.synchronize();
    return run_program(words, project_.path());
  }

  int64_t listings_for(const Words& command, const std::string& before = "true") {
    const Outcome outcome = launch(command, before);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return std::ranges::count_if(hub_.front.take_requests(), [](const MockRequest& request) {
      return request.path.starts_with("/api/models/");
    });
  }

  static Words generate(const std::string& model) {
    return {"generate", model, "--prompt", "the", "--max-tokens", "2"};
  }

  Project project_;
  MockHub hub_;
};

TEST_F(Launched, OneRankAsksTheHub) {
  EXPECT_EQ(listings_for(generate(MockHub::name)), 1);
  const Words train = {"train", "run.toml",           "--set", "output=run",
                       "--set", "train.stop_after=1", "--set", "data.tokenizer=owner/model"};
  EXPECT_EQ(listings_for(train), 1);

  const Outcome absent = launch(generate("owner/absent"));
  EXPECT_EQ(absent.status, 2);
  EXPECT_THAT(absent.err, HasSubstr("triax: owner/absent"));
  EXPECT_EQ(absent.err.find("triax: "), absent.err.rfind("triax: "));
}

TEST_F(Launched, ANodeWithACacheOfItsOwnAsksOnceMore) {
  // This path leads each rank to its own working folder.
  create_directory(project_ / "other");
  EXPECT_EQ(listings_for(generate(MockHub::name),
                         "export HF_HOME=/proc/self/cwd/own && "
                         "{ [ $OMPI_COMM_WORLD_RANK = 0 ] || cd other; }"),
            2);
}

TEST_F(Launched, ARankThatFailsBeforeTheLookupEndsTheJobWithItsMessage) {
  const Outcome outcome = launch(
      generate(MockHub::name), R"({ [ $OMPI_COMM_WORLD_RANK != 1 ] || set -- "$@" --threads 0; })");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("triax: --threads is 0; use 1 to 1024"));
}

TEST_F(Launched, InferenceTakesThreads) {
  Words words = generate("model");
  const std::string expected = project_.triax(words).out;
  words.insert(words.end(), {"--threads", "1", "--data-parallel", "2"});
  const Outcome outcome = project_.triax(words);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, expected);
}

}  // namespace
}  // namespace triax::testing
