// triax generate: continues a prompt with a model.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "app/cli/command.h"
#include "app/cli/line_input.h"
#include "app/cli/model_launch.h"
#include "app/cli/sampling_flags.h"
#include "base/error.h"
#include "base/line_log.h"
#include "base/progress.h"
#include "base/text_tools.h"
#include "base/unicode.h"
#include "corpus/records/input_files.h"
#include "corpus/records/record_reader.h"
#include "corpus/records/text_stream.h"
#include "model/infer/generate.h"
#include "model/infer/generation_defaults.h"
#include "runtime/comm/host.h"

namespace triax::app {
namespace {

constexpr int64_t most_samples = 1'000'000;

struct GenerateFlags {
  ModelFlags model;
  std::optional<std::string> prompt;
  std::optional<Path> prompt_file;
  std::optional<Path> prompts;
  SamplingFlags sampling;
  int64_t samples = 1;
  bool special_tokens = false;
  bool interactive = false;
  bool json = false;
};

void check_generate_flags(const GenerateFlags& flags) {
  const auto require = [](bool holds, const char* message) {
    if (!holds) throw InputError(message);
  };
  require(flags.prompt || flags.prompt_file || flags.prompts || flags.interactive,
          "--prompt is required, or --prompt-file, --prompts or --interactive");
  require(!flags.prompts || (!flags.prompt && !flags.prompt_file && !flags.interactive),
          "--prompts cannot go with --prompt, --prompt-file or --interactive");
  require(!flags.prompt || !flags.prompt_file, "--prompt and --prompt-file are both set; keep one");
  require(!find_invalid_utf8(flags.prompt.value_or("")), "--prompt is not UTF-8");
  require(flags.samples >= 1 && flags.samples <= most_samples,
          "--samples must be from 1 to 1,000,000");
  check_sampling_flags(flags.sampling);
}

// Editors end a file with a line end, which its author does not mean as part of the prompt.
std::string read_prompt_file(const Path& path) {
  std::string text;
  for (corpus::TextStream stream(path); stream.append_to(text);) {
    if (std::ssize(text) > most_prompt_bytes) {
      throw InputError("{}: is longer than 64 MiB, which is the limit of a prompt", path.string());
    }
  }
  if (const auto place = find_invalid_utf8(text)) {
    throw InputError("{}:{}: is not UTF-8; save the file as UTF-8", path.string(),
                     1 + std::count(text.begin(), text.begin() + *place, '\n'));
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

struct Prompt {
  std::string place;
  std::string text;
};

// The field "prompt" of each record, or each line of plain text that is not blank.
std::vector<Prompt> read_prompts(const Path& file) {
  std::vector<Prompt> prompts;
  if (corpus::plain_name(file).extension() == ".txt") {
    const std::string text = corpus::read_whole_text(file) + "\n";
    for (int64_t number = 0; const std::string_view line : finished_lines(text)) {
      ++number;
      if (!strip(line).empty())
        prompts.push_back({corpus::Location{file, number}.text(), std::string(line)});
    }
  } else {
    for (const corpus::Record& record :
         corpus::read_records(*corpus::open_records(file, {.fields = {"prompt"}}), file)) {
      const std::string place = record.where.text();
      const corpus::Value* text =
          corpus::at_place(place, [&] { return record.fields.find("prompt"); });
      if (text == nullptr || text->kind != corpus::Value::Kind::text) {
        throw InputError(R"({}: the record has no text in a field "prompt" (it has {}))", place,
                         record.fields.describe_keys());
      }
      prompts.push_back({place, text->text});
    }
  }
  if (prompts.empty())
    throw InputError(
        "{}: has no prompts; give records with a \"prompt\", or a .txt file with one on each line",
        file.string());
  return prompts;
}

void check_prompt_fits(const std::vector<int32_t>& ids, const model::ModelConfig& model) {
  if (std::ssize(ids) <= model.max_positions) return;
  throw InputError("the prompt has {} tokens, but the model sees at most {}; shorten it",
                   ids.size(), model.max_positions);
}

std::string samples_as_json(const std::string& prompt,
                            std::span<const model::Continuation> samples) {
  constexpr std::string_view endings[] = {"max_tokens", "stop_string", "end_of_document"};
  nlohmann::ordered_json line = {{"prompt", prompt}};
  for (const model::Continuation& sample : samples) {
    line["samples"].push_back({{"text", sample.text},
                               {"tokens", sample.tokens},
                               {"ending", endings[static_cast<size_t>(sample.ending)]}});
  }
  return line.dump() + "\n";
}

// A line of "/N" or "/N TEXT" goes on from sample N. Gives N and what follows it.
std::optional<std::pair<size_t, std::string>> chosen_sample(const std::string& line) {
  size_t number = 0;
  const char* const end = line.data() + line.size();
  const auto [rest, error] = std::from_chars(line.data() + 1, end, number);
  if (line[0] != '/' || error != std::errc() || (rest != end && *rest != ' ' && *rest != '\n'))
    return std::nullopt;
  return std::pair(number, std::string(rest, end));
}

// One rank's side of the command.
class GenerateRank {
 public:
  GenerateRank(const GenerateFlags& flags, const model::StoredModel& stored,
               const model::GenerationDefaults& defaults, model::LanguageModel& model,
               runtime::Group& world)
      : flags_(flags),
        stored_(stored),
        model_(model),
        world_(world),
        options_(model::choose_options(flags.sampling.choices, defaults)) {
    options_.seed = flags.model.seed;
    options_.samples = flags.samples;
    options_.stop_strings = flags.sampling.stop_strings;
    if (world.rank() == 0) note_unsupported(defaults);
  }

  // Prints the samples, streaming the first, and returns their whole texts. A text that is longer
  // than the model's context is cut to its last half context.
  std::vector<std::string> continue_text(const std::string& text) {
    std::vector<int32_t> ids = model::encode_prompt(text, stored_, flags_.special_tokens);
    note_special_text(text);
    const int64_t most = stored_.config.max_positions;
    if (std::ssize(ids) > most) ids.erase(ids.begin(), ids.end() - ceil_div(most, 2));

    const auto print_plain = [&](std::string_view part) { print(flags_.json ? "" : part); };
    print_plain(heading(0) + text);
    const std::vector<model::Continuation> samples = model_.generate(ids, options_, print_plain);
    print_plain("\n");
    std::vector<std::string> texts;
    texts.reserve(samples.size());
    for (const model::Continuation& sample : samples) texts.push_back(text + sample.text);
    for (size_t i = 1; i < texts.size(); ++i) print_plain(heading(i) + texts[i] + "\n");
    if (flags_.json) print(samples_as_json(text, samples));
    ++options_.seed;  // so that asking again gives another answer
    return texts;
  }

  // It prints after each part, so that a long job shows its results on the way.
  void continue_each(std::span<const Prompt> prompts) {
    const auto part_size = static_cast<size_t>(ceil_div(1024, options_.samples));
    for (size_t first = 0; first < prompts.size(); first += part_size) {
      const auto part = prompts.subspan(first, std::min(part_size, prompts.size() - first));
      std::vector<std::vector<int32_t>> ids;
      for (const Prompt& prompt : part)
        ids.push_back(model::encode_prompt(prompt.text, stored_, flags_.special_tokens));
      const std::vector<model::Continuation> all = model_.generate_each(ids, options_, {});
      for (size_t i = 0; i < part.size(); ++i) {
        print_samples(part[i], std::span(all).subspan(i * options_.samples, options_.samples));
      }
      options_.seed += part.size();
    }
  }

  void run_interactive(const std::optional<std::string>& opening) {
    LineInput input(world_,
                    "Type a prompt; end a line with \\ to add another. /1 goes on from sample 1, "
                    "and /1 TEXT adds your text first. Ctrl-D ends.");
    std::vector<std::string> samples;
    if (opening) samples = continue_text(*opening);
    while (std::optional<std::string> text = input.next()) {
      try {
        const auto chosen = chosen_sample(*text);
        if (chosen && (chosen->first < 1 || chosen->first > samples.size())) {
          throw InputError("there is no sample {}; the last answer had {}", chosen->first,
                           samples.size());
        }
        if (chosen) text = samples[chosen->first - 1] + chosen->second;
        const std::vector<int32_t> ids =
            model::encode_prompt(*text, stored_, flags_.special_tokens);
        if (!chosen) check_prompt_fits(ids, stored_.config);
      } catch (const InputError& error) {
        input.decline(error.what());
        continue;
      }
      samples = continue_text(*text);
    }
  }

 private:
  void print_samples(const Prompt& prompt, std::span<const model::Continuation> samples) const {
    note_special_text(prompt.text);
    if (flags_.json) return print(samples_as_json(prompt.text, samples));
    print(fmt::format("=== {} ===\n", prompt.place));
    for (size_t i = 0; i < samples.size(); ++i)
      print(heading(i) + prompt.text + samples[i].text + "\n");
  }

  void note_special_text(std::string_view text) const {
    if (flags_.special_tokens || world_.rank() != 0) return;
    if (const auto match = stored_.tokenizer.find_special(text)) {
      note(fmt::format("the prompt's {} is read as text; --special-tokens reads it as a token",
                       stored_.tokenizer.token_bytes(match->id)));
    }
  }

  std::string heading(size_t sample) const {
    return options_.samples > 1 ? fmt::format("--- sample {} ---\n", sample + 1) : "";
  }

  void print(std::string_view text) const { print_on_first_rank(world_, text); }

  const GenerateFlags& flags_;
  const model::StoredModel& stored_;
  model::LanguageModel& model_;
  runtime::Group& world_;
  model::GenerateOptions options_;
};

int run_generate(const GenerateFlags& flags) {
  std::optional<std::string> prompt = flags.prompt;
  std::vector<Prompt> prompts;
  const model::StoredModel* stored = nullptr;
  model::GenerationDefaults defaults;
  const auto read_inputs = [&] {
    check_generate_flags(flags);
    if (flags.prompt_file) prompt = read_prompt_file(*flags.prompt_file);
    if (flags.prompts) prompts = read_prompts(*flags.prompts);
  };
  const auto prepare = [&](const model::StoredModel& model) {
    stored = &model;
    defaults = model::read_generation_defaults(model);
    for (const Prompt& each : prompts) {
      corpus::at_place(each.place, [&] {
        check_prompt_fits(model::encode_prompt(each.text, model, flags.special_tokens),
                          model.config);
      });
    }
    if (!prompt) return;
    check_prompt_fits(model::encode_prompt(*prompt, model, flags.special_tokens), model.config);
  };
  const auto run_rank = [&](model::LanguageModel& model, runtime::Group& world) {
    GenerateRank rank(flags, *stored, defaults, model, world);
    if (flags.prompts) return rank.continue_each(prompts);
    // The file may be /dev/stdin, which a launcher gives to the first process alone.
    std::optional<std::string> shared;
    if (prompt) shared = runtime::on_first_rank(world, [&] { return *prompt; });
    if (flags.interactive) return rank.run_interactive(shared);
    rank.continue_text(*shared);
  };
  return run_model_command(flags.model, {read_inputs, prepare, run_rank});
}

}  // namespace

Command generate_command() {
  const auto flags = std::make_shared<GenerateFlags>();
  return {
      .name = "generate",
      .summary = "Continue a prompt with a model",
      .example = "triax generate openai-community/gpt2 --prompt \"Once upon a time\" --top-p 0.9",
      .arguments = with_model_arguments(
          flags->model,
          with_sampling_arguments(
              flags->sampling, "The most to add (default: the model's, or 100)",
              {{"--prompt", &flags->prompt, "The text to continue; it may be empty"},
               {"--prompt-file", &flags->prompt_file, "A file with that text"},
               {"--prompts", &flags->prompts,
                "A file of records that each have a \"prompt\", to continue in batches"},
               {"--interactive", &flags->interactive, "Read prompts from standard input"}},
              {{"--samples", &flags->samples, "How many to make (default: 1)"},
               {"--special-tokens", &flags->special_tokens,
                "Read the likes of <|im_start|> in the prompt as tokens, not as text"},
               {"--json", &flags->json, "Print a line of JSON for each prompt"}})),
      .run = [flags] { return run_generate(*flags); }};
}

}  // namespace triax::app
