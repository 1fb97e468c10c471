// triax plan, as users run it: against real runs, and against the papers' measurements.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "app/cli/project.h"

namespace triax::testing {
namespace {

using Json = nlohmann::json;
using ::testing::AllOf;

Outcome try_plan(const Path& run_file, const Words& extra, const Path& folder = ".") {
  Words words = {triax_program(), "plan", run_file};
  for (const std::string& word : extra) {
    if (!word.starts_with("--") && word.find('=') != std::string::npos) words.emplace_back("--set");
    words.push_back(word);
  }
  return run_program(words, folder);
}

Json plan_of(const Path& run_file, Words extra) {
  extra.emplace_back("--json");
  const Outcome outcome = try_plan(run_file, extra);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return Json::parse(outcome.out);
}

struct PublishedRow {
  double billions;
  int heads, hidden, layers, tensor, pipeline, gpus, batch, micro_batch, chunks;
  double tflops;
};

// Narayanan et al. 2021, table 1.
constexpr PublishedRow published_rows[] = {{1.7, 24, 2304, 24, 1, 1, 32, 512, 16, 1, 137},
                                           {3.6, 32, 3072, 30, 2, 1, 64, 512, 16, 1, 138},
                                           {7.5, 32, 4096, 36, 4, 1, 128, 512, 16, 1, 142},
                                           {18.4, 48, 6144, 40, 8, 1, 256, 1024, 8, 1, 135},
                                           {39.1, 64, 8192, 48, 8, 2, 512, 1536, 4, 1, 138},
                                           {76.1, 80, 10240, 60, 8, 4, 1024, 1792, 2, 3, 140},
                                           {145.6, 96, 12288, 80, 8, 8, 1536, 2304, 2, 2, 148},
                                           {310.1, 128, 16384, 96, 8, 16, 1920, 2160, 1, 2, 155},
                                           {529.6, 128, 20480, 105, 8, 35, 2520, 2520, 1, 3, 163},
                                           {1008.0, 160, 25600, 128, 8, 64, 3072, 3072, 1, 1, 163}};

Json plan_of(const PublishedRow& row, Words extra = {}) {
  const TemporaryFolder folder;
  const std::string text = fmt::format(
      "model = {{ layers = {}, hidden = {}, heads = {}, vocab = 51200, dropout = 0.1 }}\n"
      "train = {{ steps = 1, sequence_length = 2048, global_batch = {}, micro_batch = {} }}\n"
      "validation = {{ fraction = 0 }}\n"
      "[parallel]\ntensor = {}\npipeline = {}\nchunks = {}\npipeline_schedule = '{}'\n"
      "zero = 0\nrecompute = 'full'\n",
      row.layers, row.hidden, row.heads, row.batch, row.micro_batch, row.tensor, row.pipeline,
      row.chunks, row.chunks > 1 ? "interleaved" : "1f1b");
  extra.insert(extra.end(), {"--cluster", "selene", "--devices", std::to_string(row.gpus)});
  return plan_of(folder.write("run.toml", text), extra);
}

TEST(Plan, PredictsNarayanansTable) {
  std::vector<double> rates;
  for (const PublishedRow& row : published_rows) {
    const Json plan = plan_of(row);
    EXPECT_NEAR(plan["parameters"].get<double>() / 1e9, row.billions, 0.06);
    EXPECT_NEAR(rates.emplace_back(plan["tflops_per_device"]), row.tflops, 0.05 * row.tflops);
    fmt::print("{}B: {:.0f} predicted, {} measured\n", row.billions, rates.back(), row.tflops);
  }
  // As measured, the rate dips at the narrowest eight-way split and rises with the width.
  EXPECT_GT(rates[2], rates[3]);
  EXPECT_TRUE(std::is_sorted(rates.begin() + 4, rates.begin() + 9));
  EXPECT_GT(rates[8], 1.1 * rates[3]);
}

TEST(Plan, PredictsKorthikantisRuns) {
  for (const auto& [row, seconds] :
       {std::pair(PublishedRow{22, 64, 6144, 48, 8, 1, 8, 4, 4, 1}, 1.42),
        {{1008, 160, 25600, 128, 8, 64, 512, 512, 1, 1}, 94.42}}) {
    EXPECT_NEAR(plan_of(row, {"plan.stack=megatron-2022"})["step_seconds"].get<double>(), seconds,
                0.05 * seconds);
  }
}

TEST(Plan, FollowsTheKnownTrends) {
  const auto rate = [](const Words& settings) -> double {
    return plan_of(published_rows[6], settings)["tokens_per_s"];
  };
  const double usual = rate({});
  EXPECT_LT(rate({"parallel.chunks=1", "parallel.pipeline_schedule=1f1b"}), usual);
  EXPECT_LT(rate({"train.global_batch=576"}), 0.9 * usual);
  EXPECT_LT(rate({"parallel.tensor=32", "parallel.pipeline=2"}), 0.7 * usual);  // across nodes
  EXPECT_LT(rate({"cluster.links.between_nodes.gb_per_s=2"}), 0.9 * usual);
  EXPECT_GT(rate({"parallel.recompute=none"}), 1.15 * usual);
  EXPECT_GT(rate({"cluster.software.fused_attention=true"}), 1.03 * usual);
}

TEST(Plan, PredictsMtNlg) {
  double before = 1000;
  for (const auto& [gpus, tflops] : {std::pair(2240, 126), {2800, 121}, {3360, 113}}) {
    Words words = {"--cluster", "selene", "--devices", std::to_string(gpus)};
    if (gpus > 2240) {
      words.insert(words.end(), {"train.batch_ramp.start=1920", "validation.fraction=0"});
    }
    const Json plan = plan_of(source_path("configs/mt-nlg-530b.toml"), words);
    EXPECT_NEAR(plan["parameters"].get<double>(), 529.6e9, 0.05e9);
    EXPECT_EQ(plan["fits"], true);
    EXPECT_NEAR(plan["tflops_per_device"].get<double>(), tflops, 0.05 * tflops);
    EXPECT_LT(plan["tflops_per_device"], before);
    before = plan["tflops_per_device"];
    fmt::print("{} GPUs: {:.0f} predicted, {} measured\n", gpus, before, tflops);
  }
}

TEST(Plan, KnowsTheShippedModels) {
  EXPECT_EQ(plan_of(source_path("configs/gpt2-124m.toml"), {"--cluster", "h100"})["parameters"],
            124'439'808);
  EXPECT_EQ(plan_of(source_path("configs/llama-small.toml"), {"--cluster", "h100"})["parameters"],
            134'515'008);
  const Json llama = plan_of(source_path("configs/llama3-405b.toml"), {"--cluster", "h100"});
  EXPECT_EQ(llama["parameters"], 405'853'388'800);
  EXPECT_EQ(llama["devices"], 16'384);
  EXPECT_EQ(llama["fits"], true);
  const Json mixtral = plan_of(source_path("configs/mixtral-8x7b.toml"), {"--cluster", "h100"});
  EXPECT_EQ(mixtral["parameters"], 46'702'792'704);
  EXPECT_NEAR(mixtral["active_parameters"].get<double>(), 12.9e9, 0.05e9);
  EXPECT_EQ(mixtral["fits"], true);
}

TEST(Plan, GivesRangesWhereEfficienciesAreGuessed) {
  const Path run = source_path("configs/gpt2-124m.toml");
  const TemporaryFolder folder;
  const Json plan = plan_of(run, {"--cluster", "h100", "--output", folder.path()});
  EXPECT_EQ(plan["estimated"], true);
  for (const char* key : {"step_seconds", "tokens_per_s", "tflops_per_device", "mfu", "days"}) {
    EXPECT_LT(plan["range"][key][0], plan[key]);
    EXPECT_GT(plan["range"][key][1], plan[key]);
  }
  const std::string mfu =
      fmt::format("{:.1f}% to {:.1f}%", 100 * plan["range"]["mfu"][0].get<double>(),
                  100 * plan["range"]["mfu"][1].get<double>());
  const auto says_so = AllOf(HasSubstr(mfu), HasSubstr("estimates, not measurements"));
  EXPECT_THAT(try_plan(run, {"--cluster", "h100"}).out, says_so);
  ASSERT_EQ(run_program({triax_program(), "report", folder.path()}).status, 0);
  EXPECT_THAT(read_file(folder / "report.html"), says_so);

  EXPECT_EQ(plan_of(run, {"--cluster", "h100", "data.document_mask=true"})["tiled_attention"],
            false);
  const Json masked = plan_of(run, {"--cluster", "h100", "data.document_mask=true",
                                    "cluster.software.fused_documents=false"});
  EXPECT_EQ(plan["tiled_attention"], false);
  EXPECT_EQ(masked["tiled_attention"], true);
  EXPECT_GT(masked["step_seconds"], 1.5 * plan["step_seconds"].get<double>());
}

// A cluster of processors on which anything fits.
constexpr const char* small_cluster = R"(
devices = { kind = "cpu", per_node = 16, memory = "1 GiB", memory_gb_per_s = 10, fp32_tflops = 0.1, bf16_tflops = 0.2 }
links = { inside_node = { gb_per_s = 5 }, between_nodes = { gb_per_s = 1 } }
efficiency = { products = [{ size = 100, share = 0.5 }] }
)";

TEST(Plan, MemoryIsWhatARunReserves) {
  const Project project;
  const std::string cluster = project.write("small.toml", small_cluster);
  for (int index = 0; index < 24; ++index) {
    const char* schedules[] = {"1f1b", "gpipe", "interleaved", "zero-bubble"};
    const char* recomputes[] = {"none", "selective", "full"};
    const Words settings = {fmt::format("parallel.tensor={}", 1 + index % 2),
                            fmt::format("parallel.pipeline={}", 1 + index / 2 % 2),
                            fmt::format("parallel.data={}", 1 + index / 4 % 3),
                            fmt::format("parallel.zero={}", index / 3 % 4),
                            fmt::format("parallel.pipeline_schedule={}", schedules[index / 5 % 4]),
                            fmt::format("parallel.recompute={}", recomputes[index % 3]),
                            fmt::format("parallel.sequence_parallel={}", index / 7 % 2 == 1),
                            fmt::format("precision={}", index % 5 < 2 ? "bf16" : "fp32"),
                            fmt::format("model.family={}", index % 7 < 3 ? "llama" : "gpt2"),
                            "train.stop_after=1"};
    SCOPED_TRACE(index);
    const std::string output = "run" + std::to_string(index);
    project.train(output, settings);
    Words words = settings;
    words.insert(words.end(), {"--cluster", cluster});
    EXPECT_EQ(plan_of(project / "run.toml", words)["peak_bytes"].dump(),
              project.events(output, "start").at(0).at("/peak_bytes"));
  }
}

TEST(Plan, TheSearchsTableTrains) {
  const Project project;
  const std::string cluster = project.write("small.toml", small_cluster);
  const Outcome search =
      try_plan("run.toml", {"--cluster", cluster, "--search", "--devices", "4"}, project.path());
  ASSERT_EQ(search.status, 0) << search.err;
  const Json best =
      plan_of(project / "run.toml", {"--cluster", cluster, "--search", "--devices", "4"});
  EXPECT_EQ(best["layouts"][0]["step_seconds"], best["step_seconds"]);

  const std::string before = read_file(project / "run.toml");
  project.write("run.toml", before.substr(0, before.find("[parallel]")) +
                                search.out.substr(search.out.find("# In [train]")));
  const std::string micro_batch = "train.micro_batch=" + best["micro_batch"].dump();
  EXPECT_EQ(plan_of(project / "run.toml", {"--cluster", cluster, micro_batch})["step_seconds"],
            best["step_seconds"]);
  project.train("run", {micro_batch});
}

TEST(Plan, MeasuresThisMachineAndCanKeepTheResult) {
  const Project project;
  const Json measured =
      plan_of(project / "run.toml", {"parallel.data=2", "--output", project / "plan"});
  EXPECT_EQ(measured["cluster"], "this machine");
  EXPECT_EQ(measured["estimated"], false);
  EXPECT_GT(measured["communication_seconds"], 0);
  EXPECT_EQ(plan_of(project / "run.toml",
                    {"parallel.data=2", "--cluster", project / "plan/cluster.toml"}),
            measured);
  EXPECT_THAT(try_plan(project / "run.toml", {"--output", project / "plan"}).err,
              HasSubstr("--overwrite"));
}

TEST(Plan, TimesThisMachineOnlyOnce) {
  const Project project;
  const auto plan = [&](const std::string& setting) {
    return run_program({"env", "TRIAX_CACHE=cache", triax_program(), "plan", "run.toml", "--json",
                        "--set", setting},
                       project / ".");
  };
  const auto seconds = [](const Outcome& outcome) {
    return Json::parse(outcome.out)["step_seconds"].get<double>();
  };
  const Outcome first = plan("precision=fp32");
  EXPECT_THAT(first.err, HasSubstr("measuring this machine"));
  const Outcome second = plan("precision=fp32");
  EXPECT_THAT(second.err, HasSubstr("timings in cache/timings-"));
  EXPECT_EQ(seconds(second), seconds(first));

  const Path file = *std::filesystem::directory_iterator(project / "cache");
  write_file(file, "damaged");
  EXPECT_THAT(plan("precision=fp32").err, HasSubstr("measuring this machine"));
  EXPECT_THAT(plan("precision=bf16").err, HasSubstr("measuring this machine"));
}

TEST(Plan, NeedsNoDataButUsesItForEpochs) {
  const Project project;
  std::string text = read_file(project / "run.toml");
  project.write("run.toml", text.replace(text.find("steps = 12"), 10, "epochs = 1"));
  project.train("run");
  const Words words = {"--cluster", "h100", "model.vocab=301"};
  EXPECT_EQ(plan_of(project / "run.toml", words)["steps"], project.metric("run", "step").size());
  remove_all(project / "tokens");
  remove_all(project / "tokenizer");
  EXPECT_TRUE(plan_of(project / "run.toml", words)["days"].is_null());
  EXPECT_THAT(try_plan(project / "run.toml", {"--cluster", "h100"}).err,
              HasSubstr("With model.vocab"));
}

TEST(Plan, SaysWhatIsWrong) {
  const Path run = source_path("configs/gpt2-124m.toml");
  const auto refused = [&](Words words) {
    if (words[0] != "--cluster") words.insert(words.end(), {"--cluster", "h100"});
    const Outcome outcome = try_plan(run, words);
    EXPECT_EQ(outcome.status, 2);
    return outcome.err;
  };
  EXPECT_THAT(refused({"--cluster", "h10"}), HasSubstr("nor one of h100 and selene"));
  EXPECT_THAT(refused({"cluster.devices.memroy=3"}), HasSubstr("did you mean devices.memory"));
  EXPECT_THAT(refused({"cluster.efficiency.links=80"}), HasSubstr("efficiency.links"));
  EXPECT_THAT(refused({"parallel.tensor=2", "--devices", "3"}), HasSubstr("not a multiple"));
  EXPECT_THAT(refused({"--search", "--devices", "1009"}), HasSubstr("no layout uses exactly"));
  EXPECT_THAT(refused({"--search", "cluster.devices.memory=1GiB"}), HasSubstr("no layout fits"));
  EXPECT_EQ(plan_of(run, {"--cluster", "h100", "cluster.devices.memory=1GiB"})["fits"], false);
  EXPECT_THAT(try_plan(run, {"--cluster", "h100", "cluster.devices.memory=1GiB"}).out,
              AllOf(HasSubstr("DOES NOT FIT"), HasSubstr("--search")));
}

}  // namespace
}  // namespace triax::testing
