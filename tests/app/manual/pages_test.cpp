// Keeps the manual true: its commands, its defaults, its flags and its links.
#include <fmt/core.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "app/cli/project.h"
#include "base/text_tools.h"
#include "corpus/curate/recipe.h"
#include "train/config/run_fields.h"
#include "train/config/run_file.h"

namespace triax::testing {
namespace {

using namespace corpus;
using namespace train;

// All that lies between an `opening` and the next `closing`.
Words spans_of(const std::string& text, const std::string& opening, const std::string& closing) {
  Words spans;
  for (size_t at = 0; (at = text.find(opening, at)) != std::string::npos;) {
    at += opening.size();
    const size_t end = text.find(closing, at);
    spans.push_back(text.substr(at, end - at));
    at = end;
  }
  return spans;
}

std::string page(const std::string& name) { return read_file(source_path("docs/" + name)); }

// The rows whose second cell is a value as TOML has it: a key and that value.
std::vector<std::pair<std::string, std::string>> stated_defaults(const std::string& text) {
  std::vector<std::pair<std::string, std::string>> defaults;
  for (const std::string& row : spans_of(text, "\n| `", "\n")) {
    const size_t start = row.find("| ") + 2;
    const std::string cell = replace_all(row.substr(start, row.find(" |", start) - start), "`", "");
    const bool is_number =
        cell.find_first_not_of("0123456789.,e-") == std::string::npos && !cell.empty();
    const bool is_enclosed = cell.ends_with('"') || cell.ends_with(']');
    if (!is_number && !is_enclosed && cell != "true" && cell != "false") continue;
    defaults.emplace_back(row.substr(0, row.find('`')),
                          is_number ? replace_all(cell, ",", "") : cell);
  }
  return defaults;
}

TEST(Manual, TheWalkthroughRuns) {
  SKIP_WITHOUT(shared_path("web/warc"));
  const TemporaryFolder folder;
  create_symlink(shared_path("web/warc/sample-0001.warc.gz"), folder / "crawl.warc.gz");
  create_symlink(shared_path("text/openwebtext/openwebtext-1000.jsonl"), folder / "trusted.jsonl");
  create_symlink(shared_path("eval/lambada/lambada_test.jsonl"), folder / "lambada_test.jsonl");
  std::string script = fmt::format("PATH='{}':$PATH\n", triax_program().parent_path().string());
  for (const std::string& block : spans_of(page("walkthrough.md"), "```sh\n", "```\n"))
    script += block;
  const Outcome outcome = run_program({"bash", "-euc", script}, folder.path());
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const auto scores = nlohmann::json::parse(read_file(folder / "scores/results.json"));
  EXPECT_EQ(scores["results"][0]["examples"], 500);
  EXPECT_THAT(read_file(folder / "report.html"), HasSubstr("Source: crawl"));
}

TEST(Manual, AChatFileBecomesAServedModel) {
  SKIP_WITHOUT(hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"));
  const TemporaryFolder folder;
  std::string script = fmt::format("PATH='{}':$PATH\ntrap 'kill $(jobs -p) || true' EXIT\n",
                                   triax_program().parent_path().string());
  for (const std::string& block : spans_of(page("fine-tuning.md"), "```sh\n", "```\n"))
    script += block;
  // The page's port may be in use.
  script = replace_all(script, "8000", std::to_string(20'000 + getpid() % 10'000));
  const Outcome outcome = run_program({"bash", "-euc", script}, folder.path());
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("\nI am Marvin, a gloomy robot.\n"));
  EXPECT_THAT(outcome.out, HasSubstr(R"("content":"I am Marvin)"));
  EXPECT_TRUE(exists(folder / "marvin.gguf"));
}

TEST(Manual, TheRunFilesDefaultsAreAsStated) {
  const Project project;
  const std::string least = R"(output = "run"
model = { layers = 1, hidden = 8, heads = 2 }
data = { tokenizer = "tokenizer", sources = [{ name = "a", paths = ["tokens/large"] }] }
train = { steps = 1, sequence_length = 4, global_batch = 1 }
optimizer = { lr = 0.1 }
[spike_guard]
)";
  const auto settings = [&](const Words& overrides) {
    const auto find = [](const std::string& name, const Path& base, bool) { return base / name; };
    RunConfig config =
        open_job(Config::parse(least, project / "run.toml", overrides), {find}).config;
    const bool is_auto = !std::exchange(config.precision, DType::fp32);
    return std::pair(resolved_config(config), is_auto);
  };
  const auto defaults = stated_defaults(page("run-file.md"));
  EXPECT_GE(defaults.size(), 30);
  for (const auto& [key, value] : defaults) {
    Words overrides;
    if (key.starts_with("lora.")) {
      EXPECT_EQ(value, std::to_string(model::LoraKeys().rank));
      continue;
    }
    if (key.starts_with("model.rope_")) overrides = {"model.family=llama"};
    if (key != "model.experts" && key.find("expert") != std::string::npos)
      overrides = {"model.experts=4"};
    if (key == "model.window_pattern") overrides = {"model.window=2"};
    if (key == "optimizer.momentum") overrides = {"optimizer.kind=muon"};
    if (key == "lr_schedule.cooldown") overrides = {"lr_schedule.kind=wsd"};
    const auto unset = settings(overrides);
    overrides.push_back(fmt::format("{}={}", key, value));
    EXPECT_EQ(settings(overrides), unset) << key;
  }
}

TEST(Manual, TheRecipesKeysAndDefaultsAreAsStated) {
  const std::string manual = page("curation.md") + page("filters.md");
  for (const std::string& key : curate::recipe_keys()) {
    EXPECT_THAT(manual, HasSubstr(fmt::format("`{}`", key)));
  }
  const TemporaryFolder folder;
  folder.write("a.jsonl", R"({"text": "one two"})");
  const std::string least = R"(output = "corpus"
sources = [{ name = "a", paths = ["a.jsonl"] }, { name = "b", paths = ["a.jsonl"] }]
quality = { positives = ["a"] }
urls = { extra_domains = "a.org" }
where = { keep = [{ field = "a", equals = 1 }] }
decontaminate = { tasks = [{ task = "lambada_openai", data = "a.jsonl" }] }
[language]
[gopher_repetition]
[gopher_quality]
[c4]
[fineweb]
[clean]
[pii]
[dedup]
)";
  const auto settings = [&](const Words& overrides) {
    const curate::Recipe recipe =
        curate::read_recipe(Config::parse(least, folder / "recipe.toml", overrides));
    return std::pair(curate::describe_settings(recipe), recipe.strict);
  };
  const auto defaults = stated_defaults(manual);
  EXPECT_GE(defaults.size(), 20);
  for (const auto& [key, value] : defaults) {
    EXPECT_EQ(settings({fmt::format("{}={}", key, value)}), settings({})) << key;
  }
}

TEST(Manual, EveryCommandHasAnExampleAndEveryFlagIsDescribed) {
  std::string manual;
  for (const Path& file : expand_glob(source_path("docs/*.md"))) manual += read_file(file);
  const std::string script = run_program({triax_program(), "completion", "bash"}).out;
  int commands = 0;
  for (const std::string& branch : spans_of(script, "    \"", "\" ;;")) {
    const std::string command(strip(branch.substr(0, branch.find('"'))));
    std::istringstream offered(branch.substr(branch.rfind('"') + 1));
    const Words flags(std::istream_iterator<std::string>(offered), {});
    if (command.empty() || flags[0] != "--help") continue;
    ++commands;
    const Outcome help =
        run_program({"sh", "-c", "\"$0\" " + command + " --help", triax_program()});
    EXPECT_THAT(help.out.substr(help.out.find("Example:")), HasSubstr("triax " + command));
    for (const std::string& flag : flags)
      EXPECT_NE(manual.find(flag), std::string::npos) << command << " " << flag;
  }
  EXPECT_GE(commands, 14);
}

TEST(Manual, LinksLeadSomewhereAndTheReadmeListsEveryPage) {
  const std::string readme = read_file(source_path("README.md"));
  std::vector<Path> files = expand_glob(source_path("docs/*.md"));
  for (const Path& file : files)
    EXPECT_THAT(readme, HasSubstr("(docs/" + file.filename().string()));
  files.push_back(source_path("README.md"));
  for (const Path& file : files) {
    for (const std::string& link : spans_of(read_file(file), "](", ")")) {
      if (link.starts_with("https://")) continue;
      const size_t mark = link.find('#');
      const Path target = mark == 0 ? file : file.parent_path() / link.substr(0, mark);
      ASSERT_TRUE(exists(target)) << file << " links to " << link;
      if (mark == std::string::npos) continue;
      const std::string headings =
          replace_all(replace_all(ascii_lowered(read_file(target)), "`", ""), " ", "-");
      EXPECT_NE(headings.find("#-" + link.substr(mark + 1) + "\n"), std::string::npos) << link;
    }
  }
}

}  // namespace
}  // namespace triax::testing
