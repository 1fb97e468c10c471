// Stopping, resuming, branching and surviving, as users meet them.
#include <algorithm>
#include <cmath>
#include <ranges>
#include <sstream>

#include "app/cli/project.h"
#include "base/folder_lock.h"
#include "runtime/backends/cpu/cpu.h"
#include "train/loop/trial.h"

namespace triax::testing {
namespace {

using ::testing::ElementsAre;

// The "source NAME, sample N" of each sequence of these steps.
std::vector<std::string> samples_of(const Project& project, const std::string& run, int first,
                                    int last) {
  std::vector<std::string> samples;
  for (int step = first; step <= last; ++step) {
    const Outcome outcome = project.triax({"inspect", run, "--step", std::to_string(step)});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    std::istringstream lines(outcome.out);
    for (std::string line; std::getline(lines, line);) {
      if (!line.starts_with("--- step")) continue;
      const size_t begin = line.find("source ");
      samples.push_back(line.substr(begin, line.find(", epoch") - begin));
    }
  }
  return samples;
}

TEST(Resume, TwelveStepsEqualThreeTimesFour) {
  for (const std::string precision : {"precision=fp32", "precision=bf16"}) {
    const Project project;
    const auto train = [&](const std::string& output, Words settings) {
      settings.insert(settings.end(), {precision, "parallel.tensor=2", "parallel.data=2"});
      return project.train(output, settings);
    };
    train("whole", {});
    train("parts", {"train.stop_after=4"});
    EXPECT_THAT(train("parts", {"train.stop_after=4"}).out, HasSubstr("raise or remove"));
    train("parts", {"train.stop_after=8", "parallel.pipeline=2", "checkpoint.every=3"});
    train("parts", {"parallel.pipeline=3", "parallel.recompute=full"});
    project.expect_same_run("parts", "whole");
    EXPECT_THAT(project.saved_steps("parts"), ElementsAre(4, 6, 8, 12));
    EXPECT_THAT(project.triax({"inspect", "parts", "--step", "12"}).out, HasSubstr("epoch 2"));

    const auto before = project.snapshot();
    EXPECT_THAT(train("parts", {}).out, HasSubstr("the run is finished"));
    EXPECT_TRUE(project.snapshot() == before);
  }
}

TEST(Resume, AnyLayoutGoesOnFromAnyOther) {
  const Project project;
  project.train("whole");
  project.train("parts", {"train.stop_after=3", "parallel.tensor=2", "parallel.pipeline=2"}, 8);
  project.train("parts", {"train.stop_after=6", "train.micro_batch=3"});
  project.train("parts", {"train.stop_after=9", "parallel.data=3", "parallel.zero=3"});
  project.train("parts", {"parallel.tensor=4", "parallel.pipeline=4", "parallel.zero=0"});
  EXPECT_THAT(project.metric("parts", "loss"),
              ::testing::Pointwise(::testing::DoubleNear(1e-4), project.metric("whole", "loss")));
}

TEST(Resume, GatedAndGroupedMatricesKeepTheirOrderAcrossLayouts) {
  const Project project;
  const auto train = [&](const std::string& output, Words settings) {
    settings.insert(settings.end(), {"model.family=llama", "model.kv_heads=2"});
    project.train(output, settings);
  };
  train("whole", {"checkpoint.every=2", "train.stop_after=6"});
  train("parts", {"train.stop_after=2", "parallel.tensor=2", "parallel.pipeline=2"});
  train("parts", {"train.stop_after=4"});
  train("parts", {"train.stop_after=6", "parallel.pipeline=4"});
  EXPECT_THAT(project.metric("parts", "loss"),
              ::testing::Pointwise(::testing::DoubleNear(1e-5), project.metric("whole", "loss")));
  for (const char* step : {"step-2", "step-4", "step-6"}) {
    const Values parts = read_values(project / "parts/checkpoints" / step);
    for (const auto& [name, values] : read_values(project / "whole/checkpoints" / step)) {
      EXPECT_LE(distance(parts.at(name), values), 1e-4 * norm_of(values)) << step << ": " << name;
    }
  }
}

TEST(Resume, OnlyRotaryPositionsCanGrow) {
  const Words longer = {"train.sequence_length=32", "--allow-changes"};
  const Project project;
  project.train("run", {"train.stop_after=2"});
  project.expect_refusal(longer, "the kind of optimizer cannot change");
  project.train("llama", {"model.family=llama", "train.stop_after=2"});
  project.train("llama", {"model.family=llama", "model.rope_theta=5e4", longer[0], longer[1]});
}

TEST(Resume, AStepAtRateZeroChangesNoMasterWeight) {
  const Project project;
  project.train("run",
                {"precision=bf16", "train.stop_after=3", "parallel.tensor=2", "parallel.data=2"});
  project.train("run", {"precision=bf16", "train.stop_after=4", "parallel.pipeline=4",
                        "optimizer.lr=0", "--allow-changes"});
  const Values after = read_values(project / "run");
  for (const auto& [name, values] : read_values(project / "run/checkpoints/step-3")) {
    EXPECT_EQ(after.at(name) == values, !name.starts_with("moment")) << name;
  }
}

TEST(Resume, ChangesAreListedAndRefusedUnlessAllowed) {
  const Project project;
  project.train("run", {"train.stop_after=4"});
  const auto before = project.snapshot();
  const Outcome refused = project.try_train("run", {"optimizer.lr=0.02", "seed=5"});
  EXPECT_EQ(refused.status, 2);
  for (const char* part :
       {"optimizer.lr: was 0.01, is now 0.02", "seed: was 1234", "--allow-changes"}) {
    EXPECT_THAT(refused.err, HasSubstr(part));
  }
  const Outcome reshaped = project.try_train("run", {"model.heads=2", "--allow-changes"});
  EXPECT_EQ(reshaped.status, 2);
  EXPECT_THAT(reshaped.err, HasSubstr("shape"));
  EXPECT_TRUE(project.snapshot() == before);

  project.train("run", {"train.steps=20", "--allow-changes"});
  EXPECT_EQ(project.metric("run", "step").size(), 20);
  EXPECT_THAT(project.events("run", "resume").at(0).at("/changes/0"), HasSubstr("train.steps"));
}

TEST(Resume, ANewBlendAndBatchRepeatAndLoseNoSample) {
  const Project project;
  const Words changes = {"data.sources.0.weight=0.1", "train.global_batch=5", "--allow-changes"};
  for (const char* run : {"run", "parts"}) project.train(run, {"train.stop_after=5"});
  project.train("run", changes);
  Words stopping = changes;
  stopping.emplace_back("train.stop_after=9");
  project.train("parts", stopping);
  project.train("parts", {changes[0], changes[1]});
  project.expect_same_run("parts", "run");

  std::map<std::string, int> taken;
  for (const std::string& sample : samples_of(project, "run", 1, 12)) {
    const std::string source = sample.substr(0, sample.find(','));
    EXPECT_EQ(sample, source + ", sample " + std::to_string(taken[source]++));
  }
  // 10 samples at 0.6 to 0.4, then 14 at 0.2 to 0.8.
  EXPECT_EQ(taken["source large"], 6 + 3);
  EXPECT_EQ(taken["source small"], 4 + 11);
}

TEST(Resume, ANewSequenceLengthKeepsEachSourcesPlaceAndSaysThatTheOrderIsNew) {
  const Project project;
  project.train("run", {"train.stop_after=5", "model.max_positions=32"});
  const Outcome outcome = project.train("run", {"train.sequence_length=32", "--allow-changes"});
  EXPECT_THAT(outcome.err, HasSubstr("a new sample order"));
  // 6 and 4 samples of 16 tokens were taken.
  EXPECT_THAT(samples_of(project, "run", 6, 6),
              ElementsAre("source large, sample 3", "source small, sample 2"));

  const Outcome renamed = project.try_train(
      "run", {"train.sequence_length=32", "data.sources.0.name=web", "--allow-changes"});
  EXPECT_EQ(renamed.status, 2);
  EXPECT_THAT(renamed.err, HasSubstr("keep the old name"));
}

TEST(Resume, TrainedTextIsNeverHeldOut) {
  const Project project;
  project.train("run", {"train.stop_after=4"});
  project.write("more.txt", "the cat sees the river. the dog sees the hill.");
  project.triax({"tokenize", "more.txt", "--tokenizer", "tokenizer", "--output", "tokens/more"});
  for (const char* change : {"validation.fraction=0.3", "validation.split=end",
                             "data.sources.0.paths=['tokens/more', 'tokens/large']",
                             "validation={sources=[{name='v', paths='tokens/large'}]}"}) {
    project.expect_refusal({change, "--allow-changes"}, "that the run has trained on");
  }
  project.train("run", {"validation.fraction=0.05", "train.stop_after=6", "--allow-changes"});
  project.expect_refusal({"--allow-changes"}, "that the run has trained on");
}

TEST(Resume, TheRateOfALengthenedRunGoesOnFromWhereItWas) {
  const Project project;
  project.train("finished");
  project.train("finished", {"train.steps=48", "--allow-changes"});
  for (const double lr : project.metric("finished", "lr") | std::views::drop(11)) {
    EXPECT_NEAR(lr, 0.001, 1e-12);
  }

  const Words longer = {"train.steps=48", "--allow-changes"};
  project.train("midway", {"train.stop_after=10"});
  copy(project / "midway", project / "again", std::filesystem::copy_options::recursive);
  project.train("midway", longer);
  const std::vector<double> lr = project.metric("midway", "lr");
  EXPECT_NEAR(lr[10], lr[9], 0.03 * lr[9]);
  EXPECT_TRUE(std::ranges::is_sorted(lr | std::views::drop(9), std::greater()));
  EXPECT_NEAR(lr.back(), 0.001, 1e-12);
  project.train("again", {longer[0], longer[1], "train.stop_after=20"});
  project.train("again", {longer[0]});
  project.expect_same_run("again", "midway");
}

TEST(Resume, ARerunCompletesTheEndingOfAKilledJob) {
  const Project project;
  project.train("run", {"checkpoint.every=4"});
  const std::string events = read_file(project / "run/events.jsonl");
  project.write("run/events.jsonl", events.substr(0, events.rfind(R"("event":"saved")") + 5));
  for (int rerun = 0; rerun < 2; ++rerun) {
    EXPECT_THAT(project.train("run", {"checkpoint.keep=1"}).out, HasSubstr("is finished"));
    EXPECT_THAT(project.saved_steps("run"), ElementsAre(12));
    EXPECT_EQ(project.events("run", "saved").size(), 3);
    EXPECT_EQ(project.events("run", "saved").back().at("/checkpoint"), R"("checkpoints/step-12")");
    EXPECT_EQ(project.events("run", "finish").size(), 1);
  }
}

TEST(Resume, KeepsWhatTheUserWroteInTheRunFolder) {
  const Project project;
  project.train("run", {"train.stop_after=4"});
  const std::string resolved = read_file(project / "run/config.toml");
  project.triax({"train", "run/config.toml", "--set", "train.stop_after=6"});
  EXPECT_EQ(read_file(project / "run/config.toml"), resolved);

  project.write("run/config.toml", resolved + "# my note\n");
  project.write("run/metrics.jsonl", "\n" + read_file(project / "run/metrics.jsonl"));
  project.train("run");
  EXPECT_THAT(read_file(project / "run/config.toml"), HasSubstr("my note"));
  EXPECT_EQ(std::ranges::count(read_file(project / "run/metrics.jsonl"), '\n'), 13);

  rename(project / "run/checkpoints", project / "elsewhere");
  EXPECT_THAT(project.try_train("run").err, HasSubstr("checkpoints are gone"));
}

// The folder is what the first release wrote, and must never be written again.
TEST(Resume, ARunOfTheFirstReleaseGoesOnAfterMoving) {
  const Project project;
  copy(source_path("tests/app/cli/release-1"), project / "old",
       std::filesystem::copy_options::recursive);
  EXPECT_THAT(project.triax({"inspect", "old/run", "--step", "3"}).out,
              HasSubstr(read_file(project / "old/step-3.txt")));
  EXPECT_EQ(project.triax({"generate", "old/run", "--prompt", "the"}).status, 0);
  const Outcome outcome = project.triax({"train", "old/run.toml"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("resuming after step 4"));
  EXPECT_THAT(
      project.metric("old/run", "loss"),
      ::testing::Pointwise(::testing::DoubleNear(1e-4), project.metric("old/unbroken", "loss")));
  EXPECT_THAT(read_file(project / "old/run/config.toml"), HasSubstr(R"(split = "end")"));
}

TEST(Resume, ALengthenedRunOfTheFirstReleaseKeepsItsRate) {
  const Project project;
  copy(source_path("tests/app/cli/release-1"), project / "old",
       std::filesystem::copy_options::recursive);
  project.triax({"train", "old/run.toml", "--set", "train.steps=100", "--set", "train.stop_after=5",
                 "--allow-changes"});
  const std::vector<double> lr = project.metric("old/run", "lr");
  EXPECT_NEAR(lr.at(4), lr[3], 0.01 * lr[3]);
}

TEST(Resume, AnAutomaticPrecisionKeepsARunThatBeganInFp32) {
  const Project project;
  project.train("whole");
  project.train("run", {"train.stop_after=5"});
  project.train("run", {"precision=auto"});
  EXPECT_EQ(project.metric("run", "loss"), project.metric("whole", "loss"));
}

TEST(Resume, Int8GoesOnWithTheSameBitsOrIsRefusedByName) {
  const Project project;
  Words capped = project.train_words("run", {"precision=int8"});
  capped.insert(capped.begin(), {"env", "TRIAX_MAX_ISA=portable"});
  const Outcome refused = run_program(capped, project.path());
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, HasSubstr("AVX-512 VNNI"));
  EXPECT_FALSE(exists(project / "run"));
  if (!runtime::make_cpu_device()->multiplies_in_int8()) return;
  project.train("whole", {"precision=int8"});
  project.train("run", {"precision=int8", "train.stop_after=5"});
  project.train("run", {"precision=int8"});
  project.expect_same_run("run", "whole");
  const Outcome plan =
      project.triax({"plan", "run.toml", "--set", "precision=int8", "--cluster", "h100"});
  EXPECT_THAT(plan.err, HasSubstr("AVX-512 VNNI"));
}

TEST(Resume, ABranchCarriesTheOptimizerAndTheDataPosition) {
  const Project project;
  project.train("run", {"checkpoint.every=4"});
  const Words from = {"--resume-from", "run/checkpoints/step-4"};
  project.train("branch", {from[0], from[1], "train.stop_after=7"});
  project.train("branch", from);  // the same command again
  EXPECT_TRUE(read_values(project / "branch") == read_values(project / "run"));
  EXPECT_EQ(project.metric("branch", "step").front(), 5);

  EXPECT_EQ(project.try_train("idle", {"--resume-from", "run"}).status, 2);
  const Outcome refused = project.try_train("run", {"--resume-from", "branch"});
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, HasSubstr("needs a new output"));
}

TEST(Resume, ADamagedCheckpointIsNamedKeptAndPassedOver) {
  const Project project;
  const Words settings = {"parallel.data=2", "checkpoint.every=4"};
  project.train("whole", settings);
  int case_number = 0;
  for (const std::string file :
       {"manifest.json", "rank-00001.safetensors", "model.toml", "tokenizer.json"}) {
    for (const bool cut : {false, true}) {
      const std::string run = "run" + std::to_string(++case_number);
      copy(project / "whole", project / run, std::filesystem::copy_options::recursive);
      const Path name = Path(run) / "checkpoints/step-12" / file;
      std::string bytes = read_file(project / name);
      bytes[bytes.size() / 2] ^= 1;
      project.write(name, bytes.substr(0, cut ? bytes.size() / 2 : bytes.size()));

      EXPECT_EQ(project.triax({"inspect", run}).status, 2);
      EXPECT_THAT(project.train(run, settings).err, HasSubstr(name.string()));
      project.expect_same_run(run, "whole");
      EXPECT_TRUE(exists(project / run / "checkpoints/step-12.damaged" / file));
      EXPECT_EQ(project.events(run, "damaged_checkpoint").size(), 1);
    }
  }
}

TEST(Resume, OldCheckpointsGoOnlyWhenToldTo) {
  const Project project;
  project.train("run", {"checkpoint.every=1", "checkpoint.keep=2", "checkpoint.keep_every=5"});
  EXPECT_THAT(project.saved_steps("run"), ElementsAre(5, 10, 11, 12));
  project.train("blocking", {"checkpoint.every=5", "checkpoint.background=false"});
  EXPECT_TRUE(read_values(project / "run/checkpoints/step-5") ==
              read_values(project / "blocking/checkpoints/step-5"));
}

TEST(Resume, ASecondJobOnTheFolderIsRefused) {
  const Project project;
  const FolderLock first_job(project / "run");
  const Outcome second = project.try_train("run");
  EXPECT_EQ(second.status, 2);
  EXPECT_THAT(second.err, HasSubstr("another job"));
}

// Starts a long run, and runs the shell's `action`, with the job's id in $job, once it has stepped.
Outcome disturb(const Project& project, const std::string& action, const Words& settings,
                int processes) {
  Words words = {
      "bash", "-c",
      R"("$@" & job=$!; until [ -s run/metrics.jsonl ] || ! kill -0 $job; do sleep 0.02; done; )" +
          action + "; wait $job",
      "bash"};
  if (processes > 0) std::ranges::copy(mpirun(processes), std::back_inserter(words));
  std::ranges::copy(project.train_words("run", settings), std::back_inserter(words));
  return run_program(words, project.path());
}

class StopRequest : public ::testing::TestWithParam<int> {};

TEST_P(StopRequest, SavesExits75AndLosesNothing) {
  const std::tuple<std::string, std::string, int> cases[] = {
      {"kill -TERM $job", "SIGTERM", 0}, {"kill -INT $job", "SIGINT", 0},
      {"kill -USR1 $job", "SIGUSR1", 0}, {"touch run/STOP", "STOP file", 0},
      {"kill -USR1 $job", "SIGUSR1", 2}, {"touch run/STOP", "STOP file", 2},
      {"true", "time limit", 2},         {"kill -HUP $job", "SIGHUP", 0}};
  const auto& [action, reason, processes] = cases[GetParam()];
  const Project project;
  Words settings = {"train.steps=1e6", "parallel.pipeline=2", "validation.every=1",
                    "validation.tokens=1"};
  settings.emplace_back(reason == "time limit" ? "train.time_limit=0.1s" : "train.time_limit=5m");
  const Outcome outcome = disturb(project, action, settings, processes);
  ASSERT_EQ(outcome.status, 75) << outcome.err;
  EXPECT_EQ(project.events("run", "stop").at(0).at("/reason"), '"' + reason + '"');
  EXPECT_FALSE(exists(project / "run/STOP"));

  const int64_t step = project.saved_steps("run").back();
  EXPECT_EQ(project.metric("run", "step").size(), step);
  settings.back() = "train.stop_after=" + std::to_string(step + 2);
  project.train("run", settings);
  project.train("whole", settings);
  project.expect_same_run("run", "whole");
  EXPECT_EQ(project.events("run", "validation").size(), step + 3);
}

INSTANTIATE_TEST_SUITE_P(Way, StopRequest, ::testing::Range(0, 8));

TEST(Faults, AFrozenOrDeadRankEndsTheJob) {
  const Words plain = {"parallel.tensor=2", "parallel.pipeline=2"};
  const Words experts = {"model.experts=4", "parallel.expert=2", "parallel.context=2"};
  for (const auto& [signal, layout] : std::vector<std::pair<std::string, Words>>{
           {"STOP", plain}, {"KILL", plain}, {"KILL", experts}}) {
    const Project project;
    // The ranks are mpirun's children.
    const std::string action =
        "ranks=$(cat /proc/$job/task/*/children); echo $ranks; for rank in $ranks; "
        "do grep -qz ^OMPI_COMM_WORLD_RANK=2 /proc/$rank/environ && kill -" +
        signal + " $rank; done";
    Words settings = {"train.steps=1e6", "parallel.timeout=5"};
    settings.insert(settings.end(), layout.begin(), layout.end());
    const Outcome outcome = disturb(project, action, settings, 4);
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.err, HasSubstr("rank 2"));
    std::istringstream ranks(outcome.out);
    int count = 0;
    for (std::string id; ranks >> id; ++count) {
      EXPECT_TRUE(eventually([&] { return !exists(Path("/proc") / id / "exe"); }));
    }
    EXPECT_EQ(count, 4);
  }
}

TEST(Faults, StepsThatAreNotFiniteAreSkippedAndThenStopTheRun) {
  const Project project;
  const Words layout = {"parallel.tensor=2", "parallel.pipeline=2", "parallel.data=2"};
  project.train("run", {"train.stop_after=2"});
  Words settings = {"optimizer.lr=1e30", "--allow-changes", "checkpoint.every=1",
                    "train.max_skipped_steps=3"};
  settings.insert(settings.end(), layout.begin(), layout.end());
  const Outcome outcome = project.try_train("run", settings);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err,
              HasSubstr("step 6: the loss or the gradient was not finite for 3 steps"));
  EXPECT_EQ(project.events("run", "skip").size(), 3);
  EXPECT_TRUE(std::isnan(project.metric("run", "grad_norm").back()));
  EXPECT_THAT(project.saved_steps("run"), ElementsAre(2, 3));

  // The skipped steps change nothing, and a run that ends in one has failed.
  settings.emplace_back("train.steps=5");
  EXPECT_EQ(project.try_train("run", settings).status, 1);
  EXPECT_TRUE(read_values(project / "run/checkpoints/step-5") ==
              read_values(project / "run/checkpoints/step-3"));
}

// A rare source of noise makes one spike, about 300 steps in.
Words spiking_run(const Project& project) {
  std::string noise;
  for (int i = 0; i < 3000; ++i) noise += static_cast<char>('!' + i * i % 15);
  project.write("noise.txt", noise);
  project.triax({"tokenize", "noise.txt", "--tokenizer", "tokenizer", "--output", "tokens/noise"});
  return {"data.sources.1={name='noise', paths='tokens/noise', weight=0.002}",
          "train.steps=330",
          "train.global_batch=1",
          "train.batch_ramp.start=1",
          "model.layers=2",
          "checkpoint.every=50",
          "validation.fraction=0",
          "spike_guard={factor=2.5, window=20, skip_steps=3}"};
}

TEST(SpikeGuard, RollsBackAndSkipsAlsoAfterARestart) {
  const Project project;
  Words settings = spiking_run(project);
  project.train("run", settings);
  const auto rollbacks = project.events("run", "rollback");
  ASSERT_EQ(rollbacks.size(), 1);
  const int spike = std::stoi(rollbacks[0].at("/step"));
  const int back = std::stoi(rollbacks[0].at("/to_step"));
  EXPECT_EQ(back, (spike - 1) / 50 * 50);
  EXPECT_EQ(project.metric("run", "step").size(), 330);
  EXPECT_THAT(samples_of(project, "run", spike - 3, spike + 1),
              ::testing::Each(HasSubstr("source large")));

  // A job that died soon after the rollback left no checkpoint that knows of the skip.
  copy(project / "run", project / "died", std::filesystem::copy_options::recursive);
  for (const int64_t step : project.saved_steps("died")) {
    if (step > back) remove_all(project / "died/checkpoints" / ("step-" + std::to_string(step)));
  }
  project.train("died", settings);
  EXPECT_EQ(project.events("died", "rollback").size(), 1);
  project.expect_same_run("died", "run");

  settings.emplace_back("spike_guard.max_rollbacks=0");
  EXPECT_THAT(project.try_train("strict", settings).err, HasSubstr("has used its 0 rollbacks"));
}

TEST(Inspect, DescribesAndVerifies) {
  const Project project;
  project.train("run");
  const std::string checkpoint = project.triax({"inspect", "run"}).out;
  for (const char* part : {"step-12", "4 layers", "small: weight 0.4", "every byte"}) {
    EXPECT_THAT(checkpoint, HasSubstr(part));
  }
  EXPECT_THAT(project.triax({"inspect", "tokens/large"}).out, HasSubstr("documents       300"));
  std::string ids = read_file(project / "tokens/small.bin");
  ids[10] ^= 1;
  project.write("tokens/small.bin", ids);
  EXPECT_EQ(project.triax({"inspect", "tokens/small.bin"}).status, 2);
  EXPECT_EQ(project.triax({"inspect", "nowhere"}).status, 2);
}

TEST(Inspect, ShowsEachSamplesTextUnderItsSource) {
  const Project project;
  project.train("run", {"train.sequence_length=48"});
  const std::string shown = project.triax({"inspect", "run", "--step", "12"}).out;
  int samples = 0;
  for (size_t at = shown.find("--- step"); at != std::string::npos; ++samples) {
    const size_t next = shown.find("--- step", at + 1);
    const std::string sample = shown.substr(at, next - at);
    const bool is_large = sample.find("source large") != std::string::npos;
    EXPECT_THAT(sample, HasSubstr(is_large ? "<|endoftext|>LARGE" : "<|endoftext|>SMALL"));
    at = next;
  }
  EXPECT_EQ(samples, 8);
  EXPECT_THAT(project.triax({"inspect", "run", "--step", "13"}).err, HasSubstr("steps 1 to 12"));
}

}  // namespace
}  // namespace triax::testing
