// Experts, context ranks, exact runs and triax verify, as a user meets them.
#include <fmt/ranges.h>

#include <cstdlib>

#include "app/cli/project.h"
#include "base/random.h"

namespace triax::testing {
namespace {

const Words mixture = {"model.family=mixtral", "model.experts=4",          "model.kv_heads=2",
                       "model.layers=2",       "train.router_z_loss=1e-3", "optimizer.eps=1e-5"};

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Outcome verify(const Project& project, const Words& settings, int processes = 0) {
  Words words = project.train_words("run", settings);
  *std::ranges::find(words, "train") = "verify";
  return run_program(processes > 0 ? mpirun(processes) + words : words, project.path());
}

TEST(Axes, ExpertsResumeOnOtherLayoutsAndTransports) {
  const Project project;
  project.train("unbroken", mixture);
  const Words spread = {"parallel.data=2", "parallel.expert=2", "parallel.context=2"};
  project.train("run", mixture + spread + Words{"train.stop_after=3"}, 4);
  project.train("run", mixture + Words{"parallel.data=4", "parallel.expert=4", "parallel.zero=3",
                                       "train.stop_after=6"});
  project.train("run", mixture + Words{"parallel.tensor=2", "parallel.pipeline=2"});
  for (const char* field : {"loss", "balance_loss", "router_z_loss", "grad_norm"}) {
    EXPECT_THAT(
        project.metric("run", field),
        ::testing::Pointwise(::testing::DoubleNear(1e-4), project.metric("unbroken", field)));
  }
  EXPECT_THAT(read_file(project / "run/metrics.jsonl"),
              ::testing::ContainsRegex(R"("expert_load": ?\[[0-9.]+, ?[0-9.]+\])"));
  EXPECT_EQ(project.triax({"report", "run"}).status, 0);
  EXPECT_THAT(read_file(project / "run/report.html"), HasSubstr("Busiest expert"));
  EXPECT_THAT(project.triax({"inspect", "run"}).out,
              HasSubstr("2 of 4 for each token in 2 layers"));

  const Words sample = {"generate",      "run", "--prompt",     "LARGE",
                        "--temperature", "0",   "--max-tokens", "8"};
  const Outcome alone = project.triax(sample);
  EXPECT_EQ(alone.status, 0) << alone.err;
  EXPECT_EQ(project.triax(sample + Words{"--tensor", "2", "--pipeline", "2"}).out, alone.out);
  EXPECT_EQ(project.triax(sample + Words{"--precision", "int8"}).status, 0);
}

TEST(Axes, WhatCannotWorkIsRefusedByName) {
  const Project project;
  project.expect_refusal({"parallel.data=2", "parallel.expert=2"},
                         "expert = 2 needs model.experts");
  project.expect_refusal(mixture + Words{"parallel.expert=2"}, "does not divide data = 1");
  project.expect_refusal(mixture + Words{"parallel.data=3", "parallel.expert=3"},
                         "the model's 4 experts");
  project.expect_refusal(mixture + Words{"model.experts_per_token=5"}, "must be at most 4");
  project.expect_refusal({"train.balance_loss=0.1"}, "needs model.experts");
  project.expect_refusal({"parallel.context=3"}, "sequence_length that divides by 3");
  project.expect_refusal({"train.exact=true", "parallel.context=2"}, "train.exact");
  project.expect_refusal({"train.exact=true", "device=cuda"}, "train.exact does not cover GPUs");
}

// TRIAX_EXACT_LAYOUTS sets how many. The project has dropout, a batch ramp and an odd vocabulary.
TEST(Exact, SeededLayoutsGiveTheSameWeights) {
  const char* wanted = std::getenv("TRIAX_EXACT_LAYOUTS");
  const Project project;
  const Words awkward = {
      "train.exact=true",         "train.steps=20",         "train.sequence_length=24",
      "model.family=gemma3_text", "model.hidden=36",        "model.heads=12",
      "model.kv_heads=6",         "model.head_dim=10",      "model.mlp_hidden=78",
      "model.window=7",           "optimizer.clip_norm=0.5"};
  const Words runs[] = {awkward + Words{"precision=bf16", "optimizer.kind=muon"}, awkward};
  project.train("alone0", runs[0]);
  project.train("alone1", runs[1]);
  EXPECT_GT(std::ranges::max(project.metric("alone1", "grad_norm")), 0.5);
  for (int seed = 0; seed < (wanted != nullptr ? std::stoi(wanted) : 5); ++seed) {
    uint64_t position = 0;
    const auto draw = [&](const Words& values) {
      return values[random_bits(seed, position++) % values.size()];
    };
    const std::string tensor = draw({"1", "2", "3", "6"});
    const std::string pipeline = draw({"1", "2"});
    const std::string data = draw({"1", "2", "3", "5"});
    const Words layout = {
        "parallel.tensor=" + tensor,
        "parallel.pipeline=" + pipeline,
        "parallel.data=" + data,
        "parallel.pipeline_schedule=" + draw({"1f1b", "gpipe", "interleaved", "zero-bubble"}),
        "parallel.zero=" + draw({"0", "1", "2", "3"}),
        "parallel.sequence_parallel=" + draw({"true", "false"}),
        "parallel.recompute=" + draw({"none", "selective", "full"}),
        "parallel.threads=" + draw({"1", "2", "3"}),
        "train.micro_batch=" + draw({"1", "2", "3"})};
    const int ranks = std::stoi(tensor) * std::stoi(pipeline) * std::stoi(data);
    const int processes = ranks <= 8 && draw({"threads", "mpi"}) == "mpi" ? ranks : 0;
    SCOPED_TRACE(fmt::format("{} on {} processes", fmt::join(layout, " "), processes));
    const std::string output = "run" + std::to_string(seed);
    project.train(output, runs[seed % 2] + layout, processes);
    project.expect_same_run(output, "alone" + std::to_string(seed % 2));
  }
}

TEST(Verify, AcceptsSoundLayoutsAndWritesNothing) {
  const Project project;
  const auto before = project.snapshot();
  const Words layout = {"parallel.tensor=2", "parallel.data=2"};
  EXPECT_THAT(verify(project, layout + Words{"train.exact=true"}, 4).out,
              HasSubstr("agrees with one rank bit for bit"));
  for (const Words& settings : {Words{"parallel.pipeline=2"},
                                {"precision=bf16"},
                                mixture + Words{"parallel.expert=2", "parallel.context=2"}}) {
    const Outcome outcome = verify(project, layout + settings);
    EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
    EXPECT_THAT(outcome.out, HasSubstr("within the tolerance"));
  }
  EXPECT_EQ(project.snapshot(), before);
}

// The second process gets another dropout rate, as a damaged rank might compute other values.
TEST(Verify, NamesTheFirstGradientThatDiffers) {
  const Project project;
  for (const char* exact : {"true", "false"}) {
    const std::string script = fmt::format(
        R"(exec "$0" verify run.toml --set train.exact={} --set model.dropout=0.$((1 + OMPI_COMM_WORLD_RANK)))",
        exact);
    const Outcome outcome =
        run_program(mpirun(2) + Words{"sh", "-c", script, triax_program()}, project.path());
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.out, HasSubstr("step 1: the gradient of embedding.tokens differs"));
  }
}

}  // namespace
}  // namespace triax::testing
