#include "app/cli/project.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/line_log.h"
#include "base/random.h"
#include "model/checkpoint/folder.h"
#include "runtime/backends/reference/reference.h"

namespace triax::testing {
namespace {

using namespace model;
using namespace runtime;

constexpr const char* project_run_file = R"(output = "run"
precision = "fp32"

[model]
layers = 4
hidden = 32
heads = 4
dropout = 0.1

[data]
tokenizer = "tokenizer"
sources = [
  { name = "large", paths = ["tokens/large"], weight = 0.6 },
  { name = "small", paths = ["tokens/small"], weight = 0.4 },
]
document_mask = true

[validation]
fraction = 0.1
every = 5

[train]
steps = 12
sequence_length = 16
global_batch = 8
micro_batch = 1
batch_ramp = { start = 2, step = 3, tokens = 400 }

[optimizer]
lr = 0.01

[lr_schedule]
warmup_steps = 6

[parallel]
threads = 1
)";

// Sentences of a small grammar, as JSON Lines. Each starts with `opening` and its number.
std::string sentences(const std::string& opening, int count) {
  const std::vector<Words> choices = {{"the cat", "a dog", "my friend", "the old king"},
                                      {"sees", "follows", "paints", "remembers"},
                                      {"the river.", "a green hill.", "nothing at all."}};
  std::string lines;
  for (int i = 0; i < count; ++i) {
    std::string text = opening + " " + std::to_string(i);
    for (const Words& words : choices)
      text += " " + words[random_bits(i, text.size()) % words.size()];
    lines += R"({"text": ")" + text + "\"}\n";
  }
  return lines;
}

std::vector<nlohmann::json> json_lines(const Path& path) {
  const std::string text = read_file(path);
  std::vector<nlohmann::json> lines;
  for (const std::string_view line : finished_lines(text))
    lines.push_back(nlohmann::json::parse(line));
  return lines;
}

}  // namespace

Project::Project() {
  write("run.toml", project_run_file);
  write("large.jsonl", sentences("LARGE", 300));
  write("small.jsonl", sentences("SMALL", 10));
  const auto expect_success = [](const Outcome& outcome) {
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  };
  expect_success(triax({"tokenizer", "train", "large.jsonl", "small.jsonl", "--vocab-size", "301",
                        "--output", "tokenizer"}));
  for (const std::string name : {"large", "small"}) {
    expect_success(triax(
        {"tokenize", name + ".jsonl", "--tokenizer", "tokenizer", "--output", "tokens/" + name}));
  }
}

Words Project::train_words(const std::string& output, const Words& extra) const {
  Words words = {triax_program(), "train", "run.toml", "--set", "output=" + output};
  for (const std::string& word : extra) {
    if (!word.starts_with("--") && word.find('=') != std::string::npos) words.emplace_back("--set");
    words.push_back(word);
  }
  return words;
}

Outcome Project::try_train(const std::string& output, const Words& extra, int processes) const {
  Words words = processes > 0 ? mpirun(processes) : Words();
  for (const std::string& word : train_words(output, extra)) words.push_back(word);
  return run_program(words, path());
}

Outcome Project::train(const std::string& output, const Words& extra, int processes) const {
  Outcome outcome = try_train(output, extra, processes);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return outcome;
}

Outcome Project::triax(const Words& words) const {
  Words all = {triax_program()};
  all.insert(all.end(), words.begin(), words.end());
  return run_program(all, path());
}

std::vector<double> Project::metric(const std::string& output, const std::string& field) const {
  std::vector<double> values;
  for (const nlohmann::json& line : json_lines(path() / output / "metrics.jsonl")) {
    values.push_back(line.at(field).is_null() ? NAN : line.at(field).get<double>());
  }
  return values;
}

std::vector<FlatJson> Project::events(const std::string& output, const std::string& kind) const {
  std::vector<FlatJson> found;
  for (const nlohmann::json& line : json_lines(path() / output / "events.jsonl")) {
    if (line.at("event") == kind) found.push_back(flatten_json(line.dump()));
  }
  return found;
}

std::vector<int64_t> Project::saved_steps(const std::string& output) const {
  return list_steps(checkpoints_folder(path() / output));
}

std::map<Path, std::string> Project::snapshot() const {
  std::map<Path, std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(path())) {
    if (entry.path().filename() == ".lock") continue;
    files[entry.path()] = entry.is_regular_file() ? read_file(entry.path()) : "";
  }
  return files;
}

void Project::expect_same_run(const std::string& output, const std::string& expected) const {
  for (const char* field : {"step", "tokens", "loss", "grad_norm", "lr"}) {
    EXPECT_EQ(metric(output, field), metric(expected, field)) << field;
  }
  EXPECT_TRUE(read_values(path() / output) == read_values(path() / expected));
}

void Project::expect_refusal(const Words& settings, const std::string& message,
                             int processes) const {
  const auto before = snapshot();
  const Outcome outcome = try_train("run", settings, processes);
  EXPECT_EQ(outcome.status, 2) << outcome.err;
  EXPECT_EQ(count_of(outcome.err, message), 1) << message << " in: " << outcome.err;
  EXPECT_EQ(count_of(outcome.err, "triax: "), 1) << outcome.err;
  EXPECT_EQ(outcome.out, "");
  EXPECT_TRUE(snapshot() == before) << message;
}

int count_of(const std::string& text, const std::string& part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

FlatJson flatten_json(const std::string& text) {
  const nlohmann::json flat = nlohmann::json::parse(text).flatten();
  FlatJson fields;
  for (const auto& field : flat.items()) fields[field.key()] = field.value().dump();
  return fields;
}

Values read_values(const Path& model) {
  const Checkpoint checkpoint = Checkpoint::open(find_checkpoint(model));
  Values values;
  std::vector<TensorSlice> slices;
  for (const auto& [name, shape] : checkpoint.manifest().matrices) {
    values[name].resize(shape.rows * shape.cols);
    slices.push_back({name, shape.rows, shape.cols, Region{{0, shape.rows}, {0, shape.cols}},
                      Tensor::dense(values[name].data(), DType::fp32, shape.rows, shape.cols)});
  }
  checkpoint.load(slices, *make_reference_device()->open_stream(1));
  return values;
}

}  // namespace triax::testing
