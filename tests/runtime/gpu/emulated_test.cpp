// The program as users run it, on emulated GPUs.
#include <fmt/core.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "app/cli/project.h"
#include "runtime/gpu/gpus.h"

namespace triax::testing {
namespace {

using ::testing::AllOf;
using ::testing::Not;

class Emulated : public ::testing::Test {
 protected:
  void SetUp() override {
    SKIP_WITHOUT(emulated_plugin("cuda"));
    setenv("TRIAX_PLUGINS", emulated_plugin("cuda").parent_path().c_str(), 1);
  }

  void TearDown() override {
    for (const char* name : {"GPUS", "FAULT", "COUNTS"}) unsetenv(variable(name).c_str());
  }

  static std::string variable(const char* name) { return std::string("TRIAX_EMULATED_") + name; }
  static void emulate(const char* name, const char* value) {
    setenv(variable(name).c_str(), value, 1);
  }

  static Words with(Words settings) {
    settings.insert(settings.begin(),
                    {"train.steps=4", "model.layers=2", "lr_schedule.warmup_steps=2"});
    return settings;
  }

  void expect_losses_of_the_cpu(const std::string& output) const {
    project_.train("cpu", with({"device=cpu"}));
    for (const char* field : {"loss", "grad_norm"}) {
      const std::vector<double> expected = project_.metric("cpu", field);
      const std::vector<double> actual = project_.metric(output, field);
      ASSERT_EQ(actual.size(), expected.size());
      for (size_t i = 0; i < actual.size(); ++i) {
        EXPECT_NEAR(actual[i], expected[i], 1e-4 * expected[i]);
      }
    }
  }

  nlohmann::json doctor(Words words, int status) const {
    words.insert(words.end(), {triax_program(), "doctor", "--json"});
    const Outcome outcome = run_program(words);
    EXPECT_EQ(outcome.status, status) << outcome.err;
    return nlohmann::json::parse(outcome.out);
  }

  Project project_;
};

TEST_F(Emulated, EightProcessesWithNcclTrainAsTheCpuDoes) {
  emulate("GPUS", "90,90,90,90,90,90,90,90");
  project_.train("run", with({"device=cuda", "parallel.tensor=2", "parallel.pipeline=2"}), 8);
  expect_losses_of_the_cpu("run");
}

TEST_F(Emulated, EveryOverlapIsSafeWithNccl) {
  emulate("GPUS", "80,80,80,80,80,80,80,80");
  const Words settings = {"device=cuda",
                          "parallel.tensor=2",
                          "parallel.pipeline=2",
                          "parallel.zero=3",
                          "parallel.sequence_parallel=true",
                          "parallel.pipeline_schedule=zero-bubble"};
  project_.train("run", with(settings), 8);
  expect_losses_of_the_cpu("run");
}

TEST_F(Emulated, MuonMovesItsMatricesThroughNccl) {
  emulate("GPUS", "90,90,90,90");
  const Words muon = {"optimizer.kind=muon", "model.layers=1", "model.window=5"};
  Words settings = with(muon);
  project_.train("cpu", with({"device=cpu", muon[0], muon[1], muon[2]}));
  settings.insert(settings.end(), {"device=cuda", "parallel.tensor=2"});
  project_.train("run", settings, 4);
  EXPECT_THAT(project_.metric("run", "loss"),
              ::testing::Pointwise(::testing::DoubleNear(1e-4), project_.metric("cpu", "loss")));
}

TEST_F(Emulated, ThreadRanksShareTheGpusRoundRobin) {
  emulate("GPUS", "90,90");
  const Outcome outcome = project_.train("run", with({"parallel.tensor=2", "parallel.data=2"}));
  EXPECT_THAT(outcome.err, Not(HasSubstr("share the first")));
  EXPECT_THAT(read_file(project_ / "run/config.toml"), HasSubstr(R"(device = "cuda")"));
  expect_losses_of_the_cpu("run");

  emulate("GPUS", "90,80");
  EXPECT_THAT(project_.train("mixed", with({"parallel.data=2"})).err, HasSubstr("share the first"));
}

TEST_F(Emulated, ARunMovesBetweenDevicesAndResumesExactly) {
  project_.train("whole", with({"checkpoint.every=2", "checkpoint.keep=5"}));
  const std::string start = project_ / "whole/checkpoints/step-2";
  project_.train("resumed", with({"--resume-from", start}));
  EXPECT_EQ(read_values(project_ / "resumed"), read_values(project_ / "whole"));
  project_.train("moved", with({"device=cpu", "--resume-from", start}));
  EXPECT_NEAR(project_.metric("moved", "loss").back(), project_.metric("whole", "loss").back(),
              1e-4);
}

TEST_F(Emulated, EvaluationAndGenerationAgreeWithTheCpu) {
  project_.train("run", {"device=cpu", "train.steps=40", "model.layers=2"});
  const auto output_on = [&](const char* device, Words words) {
    words.insert(words.end(), {"--device", device, "--precision", "fp32", "--tensor", "2"});
    const Outcome outcome = project_.triax(words);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  };
  const Words generate = {"generate", "run", "--prompt", "LARGE 12", "--temperature", "0"};
  EXPECT_EQ(output_on("cuda", generate), output_on("cpu", generate));
  const Words eval = {"eval", "run", "--task", "perplexity", "--data", "small.jsonl"};
  EXPECT_EQ(output_on("cuda", eval), output_on("cpu", eval));
}

TEST_F(Emulated, TheHostWaitsOnceInAStep) {
  emulate("GPUS", "90,90,90,90");
  emulate("COUNTS", "1");
  for (const int processes : {0, 4}) {
    const auto waits = [&](int steps) {
      Words settings = with({"validation.every=100", fmt::format("train.steps={}", steps)});
      if (processes > 0) settings.emplace_back("parallel.pipeline=2");
      const std::string log =
          project_.train(fmt::format("{}-{}", processes, steps), settings, processes).err;
      int total = 0;
      for (size_t at = 0; (at = log.find("emulator: ", at)) != std::string::npos; ++at) {
        total += std::stoi(log.substr(at + 10));
      }
      return total;
    };
    EXPECT_EQ(waits(6) - waits(3), 3 * std::max(1, processes));
  }
}

TEST_F(Emulated, AWrongKernelStopsTheRunBeforeItStarts) {
  emulate("FAULT", "product");
  const Outcome outcome = project_.try_train("run");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("GPU 0 fails 16 of"), HasSubstr("triax doctor")));
  EXPECT_FALSE(exists(project_ / "run"));
  EXPECT_EQ(doctor({}, 1)["healthy"], false);

  setenv("TRIAX_GPU_CHECK", "warn", 1);
  EXPECT_THAT(project_.train("run", with({})).err, HasSubstr("warning: GPU 0 fails"));
  unsetenv("TRIAX_GPU_CHECK");
}

TEST_F(Emulated, EachSlowPathIsNamedOnce) {
  const Words masked = with({"precision=bf16", "data.document_mask=true"});
  EXPECT_THAT(project_.train("hopper", masked).err, Not(HasSubstr("slower")));
  emulate("GPUS", "80");
  const std::string log = project_.train("ampere", masked).err;
  const std::string wanted = "gradient under the document mask runs on a much slower kernel";
  EXPECT_THAT(log, HasSubstr(wanted));
  EXPECT_EQ(log.find(wanted), log.rfind(wanted));
  EXPECT_NEAR(project_.metric("hopper", "loss").back(), project_.metric("ampere", "loss").back(),
              0.01);

  emulate("FAULT", "epilogue");
  EXPECT_THAT(project_.train("run", with({})).err, HasSubstr("cuBLASLt cannot fuse it"));
  expect_losses_of_the_cpu("run");
}

TEST_F(Emulated, APaddedVocabularyLeavesNoProductOfAnOddSize) {
  emulate("FAULT", "odd");
  EXPECT_THAT(project_.train("run", with({"model.vocab=1001", "parallel.tensor=2"})).err,
              Not(HasSubstr("padded copies")));
  EXPECT_THAT(project_.train("odd", with({"train.sequence_length=13", "train.micro_batch=1"})).err,
              HasSubstr("padded copies"));
}

TEST_F(Emulated, ProductsLeaveRoomOnlyWhereNcclCanOverlap) {
  emulate("GPUS", "90,90");
  emulate("COUNTS", "1");
  EXPECT_THAT(
      project_.train("data", with({"parallel.overlap=true"}), 2).err,
      AllOf(HasSubstr("aims at 116 multiprocessors"), HasSubstr("keeps to 8 multiprocessors")));
  EXPECT_THAT(project_.train("tensor", with({"parallel.tensor=2"}), 2).err,
              Not(HasSubstr("aims at")));
}

TEST_F(Emulated, UnderSlurmAFailureToConnectNamesTheRemedy) {
  emulate("GPUS", "90,90");
  emulate("FAULT", "hidden");
  Words words = mpirun(2);
  words.insert(words.end(), {"env", "SLURM_JOB_ID=1", triax_program(), "train", "run.toml"});
  EXPECT_THAT(run_program(words, project_.path()).err, HasSubstr("--gpu-bind=none"));
}

TEST_F(Emulated, AStallOrANetworkErrorEndsTheJob) {
  emulate("GPUS", "90,90");
  for (const auto& [fault, message] : {std::pair("stall", "waited 3 s for an all-"),
                                       {"network", "rank 1 lost the tensor group"}}) {
    emulate("FAULT", fault);
    const Outcome outcome =
        project_.try_train(fault, {"parallel.tensor=2", "parallel.timeout=3"}, 2);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST_F(Emulated, GpusThatCannotServeAreRefusedOrPassedOver) {
  project_.expect_refusal({"device=cuda"}, "ranks 0 and 1 would share a GPU", 2);
  project_.expect_refusal({"model.hidden=16384", "model.heads=64", "model.layers=8"},
                          "of memory on GPU 0");
  // The reserved blocks would fit, but not with 1 GiB of working memory for each rank.
  project_.expect_refusal({"precision=bf16", "train.sequence_length=128", "parallel.data=16",
                           "train.global_batch=16384", "train.micro_batch=1024", "model.layers=1"},
                          "and working memory");
  emulate("GPUS", "89");
  project_.expect_refusal({"model.hidden=256", "model.heads=1"}, "this GPU takes at most 128");
  emulate("GPUS", "");
  project_.expect_refusal({"device=cuda"}, "no GPU is visible");
  emulate("GPUS", "75");
  project_.expect_refusal({"device=cuda"}, "has compute capability 7.5, and triax needs 8.0");
  EXPECT_THAT(project_.train("run", with({})).err, HasSubstr("note: computing on the CPU, since"));
}

TEST_F(Emulated, TheBundlesTrainingFollowsPyTorch) {
  SKIP_WITHOUT(torch_python());
  const Outcome outcome = run_program({"env", "TRIAX_PYTHON=" + torch_python().string(),
                                       source_path("scripts/gpu_check.sh"), "training"},
                                      project_.path());
  EXPECT_EQ(outcome.status, 0) << outcome.out;
  EXPECT_THAT(read_file(project_ / "logs/summary.txt"), HasSubstr("training: passed"));
}

TEST_F(Emulated, TheDoctorChecksEachRanksGpuAndNccl) {
  emulate("GPUS", "80,80");
  const nlohmann::json found = doctor(mpirun(2), 0);
  EXPECT_EQ(found["healthy"], true);
  EXPECT_EQ(found["machines"][0]["gpus"][1]["compute_capability"], 8.0);
  ASSERT_EQ(found["checks"].size(), 3);
  EXPECT_EQ(found["checks"][2]["device"], "GPU 1");
  EXPECT_EQ(found["transports"][1]["name"], "NCCL");
  EXPECT_EQ(found["transports"][1]["timings"].size(), 8);
}

}  // namespace
}  // namespace triax::testing
