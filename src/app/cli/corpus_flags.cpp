#include "app/cli/corpus_flags.h"

#include "app/cli/output.h"
#include "base/format.h"
#include "base/progress.h"

namespace triax::app {
namespace {

constexpr int64_t max_reading_threads = 1024;

}  // namespace

std::vector<Argument> with_corpus_arguments(CorpusFlags& flags, const std::vector<Argument>& own) {
  std::vector<Argument> arguments = {
      {"INPUT", &flags.inputs, "Files, globs or folders of JSON Lines or text, also .gz and .zst",
       true},
      {"--text-field", &flags.reading.text_field, "The JSON field with the text (default: text)"},
      {"--separator", &flags.reading.separator,
       "The line between documents in plain text (default: a file is one document)"},
      {"--skip-damaged", &flags.reading.skip_damaged, "Skip and count damaged input; do not stop"},
      {"--threads", &flags.threads, "Threads to use (default: all cores)"},
      {"--overwrite", &flags.overwrite, "Replace existing output"}};
  arguments.insert(arguments.begin() + 1, own.begin(), own.end());
  return arguments;
}

corpus::InputFiles plan_corpus(const CorpusFlags& flags, const std::vector<Path>& outputs) {
  if (flags.threads < 1 || flags.threads > max_reading_threads) {
    throw InputError("--threads is {}; use 1 to {}", flags.threads, max_reading_threads);
  }
  if (flags.reading.separator.value_or("").find_first_of("\r\n") != std::string::npos) {
    throw InputError("--separator is one line, without a line break; use \"\" for blank lines");
  }
  corpus::InputFiles inputs = corpus::find_input_files(flags.inputs);
  check_outputs(outputs, flags.overwrite, inputs.files);
  return inputs;
}

corpus::ReadCounts read_corpus(const CorpusFlags& flags, const corpus::InputFiles& inputs,
                               const model::Tokenizer& tokenizer,
                               const std::vector<corpus::DocumentWorker*>& workers,
                               const std::string& label) {
  const auto find_cut = [&](std::string_view text) { return tokenizer.last_safe_cut(text); };
  if (!inputs.skipped.empty()) note("skipped files: " + corpus::describe_skipped(inputs.skipped));
  const corpus::ReadCounts counts =
      corpus::read_documents(inputs, flags.reading, find_cut, workers, label);
  if (counts.empty > 0) note("skipped empty documents: " + format_count(counts.empty));
  if (counts.damaged > 0) note("skipped damaged parts: " + format_count(counts.damaged));
  if (counts.documents == 0) {
    throw InputError("{}: no document has any text; nothing was written", flags.describe_inputs());
  }
  return counts;
}

std::string describe_documents(int64_t count, const std::string& noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

}  // namespace triax::app
