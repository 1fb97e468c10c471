// triax generate: continues a prompt with a model.
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "app/cli/command.h"
#include "app/cli/model_launch.h"
#include "base/error.h"
#include "base/format.h"
#include "base/progress.h"
#include "base/unicode.h"
#include "corpus/records/text_stream.h"
#include "model/infer/generate.h"
#include "model/infer/generation_defaults.h"
#include "runtime/comm/host.h"

namespace triax::app {
namespace {

constexpr int64_t most_samples = 1'000'000;
constexpr int64_t most_prompt_bytes = int64_t{64} << 20;

struct GenerateFlags {
  ModelFlags model;
  std::optional<std::string> prompt;
  std::optional<Path> prompt_file;
  // Those that are absent come from the model.
  std::optional<int64_t> max_tokens;
  std::optional<double> temperature;
  std::optional<int64_t> top_k;
  std::optional<double> top_p;
  std::optional<double> min_p;
  std::optional<double> repetition_penalty;
  int64_t samples = 1;
  std::vector<std::string> stop_strings;
  bool special_tokens = false;
  bool interactive = false;
  bool json = false;
};

model::GenerateOptions choose_options(const GenerateFlags& flags,
                                      const model::GenerationDefaults& defaults) {
  const model::Sampling& own = defaults.sampling;
  const bool greedy = defaults.greedy && !flags.top_k && !flags.top_p && !flags.min_p;
  model::GenerateOptions options{
      .sampling = {.temperature = flags.temperature.value_or(greedy ? 0 : own.temperature),
                   .top_k = flags.top_k.value_or(own.top_k),
                   .top_p = flags.top_p.value_or(own.top_p),
                   .min_p = flags.min_p.value_or(own.min_p),
                   .repetition_penalty = flags.repetition_penalty.value_or(own.repetition_penalty)},
      .seed = static_cast<uint64_t>(flags.model.seed),
      .samples = flags.samples,
      .stop_strings = flags.stop_strings};
  options.max_tokens = flags.max_tokens.value_or(defaults.max_tokens.value_or(options.max_tokens));
  return options;
}

void check_generate_flags(const GenerateFlags& flags) {
  const auto require = [](bool holds, const char* message) {
    if (!holds) throw InputError(message);
  };
  const model::GenerateOptions options = choose_options(flags, {});
  const model::Sampling& sampling = options.sampling;
  require(flags.prompt || flags.prompt_file || flags.interactive,
          "--prompt is required, or --prompt-file or --interactive");
  require(!flags.prompt || !flags.prompt_file, "--prompt and --prompt-file are both set; keep one");
  require(!find_invalid_utf8(flags.prompt.value_or("")), "--prompt is not UTF-8");
  require(options.max_tokens >= 1, "--max-tokens must be at least 1");
  require(options.samples >= 1 && options.samples <= most_samples,
          "--samples must be from 1 to 1,000,000");
  require(std::isfinite(sampling.temperature) && sampling.temperature >= 0,
          "--temperature must be 0 or more");
  require(sampling.top_k >= 0, "--top-k must be at least 1, or 0 for no limit");
  require(sampling.top_p > 0 && sampling.top_p <= 1, "--top-p must be above 0 and at most 1");
  require(sampling.min_p >= 0 && sampling.min_p <= 1, "--min-p must be from 0 to 1");
  require(std::isfinite(sampling.repetition_penalty) && sampling.repetition_penalty > 0,
          "--repetition-penalty must be above 0");
  for (const std::string& stop : options.stop_strings) {
    require(!stop.empty() && !find_invalid_utf8(stop), "--stop must be UTF-8, and not empty");
  }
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

void check_prompt_fits(const std::vector<int32_t>& ids, const model::ModelConfig& model) {
  if (std::ssize(ids) <= model.max_positions) return;
  throw InputError("the prompt has {} tokens, but the model sees at most {}; shorten it",
                   ids.size(), model.max_positions);
}

std::string samples_as_json(const std::string& prompt,
                            const std::vector<model::Continuation>& samples) {
  constexpr std::string_view endings[] = {"max_tokens", "stop_string", "end_of_document"};
  nlohmann::ordered_json line = {{"prompt", prompt}};
  for (const model::Continuation& sample : samples) {
    line["samples"].push_back({{"text", sample.text},
                               {"tokens", sample.tokens},
                               {"ending", endings[static_cast<size_t>(sample.ending)]}});
  }
  return line.dump() + "\n";
}

// Bytes after a "+"; only "+" if none came within a second; or nothing at the input's end.
std::string await_input() {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  if (poll(&input, 1, 1000) <= 0) return "+";
  std::string bytes(size_t{1} << 16, '+');
  const ssize_t count = read(STDIN_FILENO, &bytes[1], bytes.size() - 1);
  if (count < 0 && (errno == EINTR || errno == EAGAIN)) return "+";
  return bytes.substr(0, count > 0 ? count + 1 : 0);
}

// The user's side of --interactive. Rank 0 reads standard input, and all ranks get
// the same turns.
class Dialogue {
 public:
  struct Turn {
    std::string text;
    bool continues = false;  // it starts with an earlier sample
  };

  explicit Dialogue(runtime::Group& world);

  // Collective. Nothing once the input has ended.
  std::optional<Turn> next();

  // The texts that the next turn may go on from.
  void remember(std::vector<std::string> samples) { samples_ = std::move(samples); }

  // Tells the user why a turn got no answer. Input that is not typed ends there, with an
  // InputError, so that answers never slip out of line with their prompts.
  void decline(std::string_view cause) const;

 private:
  std::optional<std::string> read_line();
  void read_more();
  std::optional<Turn> interpret(const std::string& line) const;

  runtime::Group& world_;
  bool typed_;  // on a terminal
  std::string unread_;
  bool ended_ = false;
  int64_t line_number_ = 0;
  std::vector<std::string> samples_;
};

Dialogue::Dialogue(runtime::Group& world)
    : world_(world), typed_(!runtime::on_first_rank(world, [] {
                               return isatty(STDIN_FILENO) ? "yes" : "";
                             }).empty()) {
  if (!typed_ || world.rank() != 0) return;
  note(
      "Type a prompt; end a line with \\ to add another. /1 goes on from sample 1, and /1 TEXT "
      "adds "
      "your text first. Ctrl-D ends.");
}

// The ranks communicate every second, so that waiting for the user does not time out.
void Dialogue::read_more() {
  const std::string input = runtime::on_first_rank(world_, await_input);
  ended_ = input.empty();
  if (!ended_) unread_.append(input, 1);
  runtime::together(world_, [&] {
    if (std::ssize(unread_) > most_prompt_bytes) {
      throw InputError("standard input:{}: is longer than 64 MiB, which is the limit of a prompt",
                       line_number_ + 1);
    }
  });
}

std::optional<std::string> Dialogue::read_line() {
  if (typed_ && world_.rank() == 0) std::fputs("> ", stderr);
  size_t end = unread_.find('\n');
  while (end == std::string::npos && !ended_) {
    const size_t searched = unread_.size();
    read_more();
    end = unread_.find('\n', searched);
  }
  if (unread_.empty()) return std::nullopt;
  std::string line = unread_.substr(0, end);
  unread_.erase(0, line.size() + 1);
  if (++line_number_ == 1 && line.starts_with(utf8_byte_order_mark)) {
    line.erase(0, utf8_byte_order_mark.size());
  }
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

std::optional<Dialogue::Turn> Dialogue::next() {
  while (std::optional<std::string> text = read_line()) {
    while (text->ends_with('\\')) {
      text->back() = '\n';
      *text += read_line().value_or("");
    }
    if (text->empty()) continue;
    if (std::optional<Turn> turn = interpret(*text)) return turn;
  }
  return std::nullopt;
}

std::optional<Dialogue::Turn> Dialogue::interpret(const std::string& line) const {
  if (find_invalid_utf8(line)) {
    decline("the prompt is not UTF-8");
    return std::nullopt;
  }
  size_t number = 0;
  const char* const end = line.data() + line.size();
  const auto [rest, error] = std::from_chars(line.data() + 1, end, number);
  const bool chooses =
      line[0] == '/' && error == std::errc() && (rest == end || *rest == ' ' || *rest == '\n');
  if (!chooses) return Turn{line};
  if (number >= 1 && number <= samples_.size()) return Turn{samples_[number - 1] + rest, true};
  decline(fmt::format("there is no sample {}; the last answer had {}", number, samples_.size()));
  return std::nullopt;
}

void Dialogue::decline(std::string_view cause) const {
  if (!typed_) {
    runtime::together(world_,
                      [&] { throw InputError("standard input:{}: {}", line_number_, cause); });
  }
  if (world_.rank() == 0) note(cause);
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
        options_(choose_options(flags, defaults)) {
    if (world.rank() != 0 || defaults.unsupported.empty()) return;
    note(fmt::format("triax does not apply the model's {}, so transformers may give other text",
                     format_list(defaults.unsupported, "and")));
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

  void run_interactive(const std::optional<std::string>& opening) {
    Dialogue dialogue(world_);
    if (opening) dialogue.remember(continue_text(*opening));
    while (const std::optional<Dialogue::Turn> turn = dialogue.next()) {
      try {
        const std::vector<int32_t> ids =
            model::encode_prompt(turn->text, stored_, flags_.special_tokens);
        if (!turn->continues) check_prompt_fits(ids, stored_.config);
      } catch (const InputError& error) {
        dialogue.decline(error.what());
        continue;
      }
      dialogue.remember(continue_text(turn->text));
    }
  }

 private:
  void note_special_text(std::string_view text) const {
    if (flags_.special_tokens || world_.rank() != 0) return;
    if (const auto id = stored_.tokenizer.find_special(text)) {
      note(fmt::format("the prompt's {} is read as text; --special-tokens reads it as a token",
                       stored_.tokenizer.token_bytes(*id)));
    }
  }

  std::string heading(size_t sample) const {
    return options_.samples > 1 ? fmt::format("--- sample {} ---\n", sample + 1) : "";
  }

  void print(std::string_view text) const {
    if (world_.rank() != 0) return;
    fmt::print("{}", text);
    std::fflush(stdout);
  }

  const GenerateFlags& flags_;
  const model::StoredModel& stored_;
  model::LanguageModel& model_;
  runtime::Group& world_;
  model::GenerateOptions options_;
};

int run_generate(const GenerateFlags& flags) {
  std::optional<std::string> prompt = flags.prompt;
  const model::StoredModel* stored = nullptr;
  model::GenerationDefaults defaults;
  const auto read_inputs = [&] {
    check_generate_flags(flags);
    if (flags.prompt_file) prompt = read_prompt_file(*flags.prompt_file);
  };
  const auto prepare = [&](const model::StoredModel& model) {
    stored = &model;
    defaults = model::read_generation_defaults(model);
    if (!prompt) return;
    check_prompt_fits(model::encode_prompt(*prompt, model, flags.special_tokens), model.config);
  };
  const auto run_rank = [&](model::LanguageModel& model, runtime::Group& world) {
    GenerateRank rank(flags, *stored, defaults, model, world);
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
          {{"--prompt", &flags->prompt, "The text to continue; it may be empty"},
           {"--prompt-file", &flags->prompt_file, "A file with that text"},
           {"--interactive", &flags->interactive, "Read prompts from standard input"},
           {"--max-tokens", &flags->max_tokens, "The most to add (default: the model's, or 100)"},
           {"--temperature", &flags->temperature,
            "0 takes the likeliest (default: the model's, or 1)"},
           {"--top-k", &flags->top_k, "Sample among the K likeliest tokens; 0 for all"},
           {"--top-p", &flags->top_p, "Sample among the likeliest that add up to P"},
           {"--min-p", &flags->min_p, "Sample among those at least P times as likely as the best"},
           {"--repetition-penalty", &flags->repetition_penalty,
            "Above 1, makes repeats less likely"},
           {"--stop", &flags->stop_strings, "End a sample before this text; may be repeated"},
           {"--samples", &flags->samples, "How many to make (default: 1)"},
           {"--special-tokens", &flags->special_tokens,
            "Read the likes of <|im_start|> in the prompt as tokens, not as text"},
           {"--json", &flags->json, "Print a line of JSON for each prompt"}}),
      .run = [flags] { return run_generate(*flags); }};
}

}  // namespace triax::app
