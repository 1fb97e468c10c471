// What the commands that read a corpus share.
#pragma once

#include <string>
#include <vector>

#include "app/cli/command.h"
#include "base/machine.h"
#include "corpus/records/documents.h"
#include "model/tokenizer/tokenizer.h"

namespace triax::app {

struct CorpusFlags {
  std::vector<std::string> inputs;
  corpus::ReadOptions reading;
  int64_t threads = usable_cores();
  bool overwrite = false;

  std::string describe_inputs() const {
    return inputs[0] + (inputs.size() > 1 ? " and the other inputs" : "");
  }
};

// INPUT, then the command's own arguments, then the other flags.
std::vector<Argument> with_corpus_arguments(CorpusFlags& flags, const std::vector<Argument>& own);

// Checks the flags and finds the files. Refuses to go on if one of `outputs` is an input, or exists
// without --overwrite.
corpus::InputFiles plan_corpus(const CorpusFlags& flags, const std::vector<Path>& outputs);

// Runs the workers over the documents and says what was left out. Refuses input without any text.
corpus::ReadCounts read_corpus(const CorpusFlags& flags, const corpus::InputFiles& inputs,
                               const model::Tokenizer& tokenizer,
                               const std::vector<corpus::DocumentWorker*>& workers,
                               const std::string& label);

template <typename Worker>
std::vector<corpus::DocumentWorker*> addresses_of(std::vector<Worker>& workers) {
  std::vector<corpus::DocumentWorker*> addresses;
  addresses.reserve(workers.size());
  for (Worker& worker : workers) addresses.push_back(&worker);
  return addresses;
}

std::string describe_documents(int64_t count, const std::string& noun = "document");

}  // namespace triax::app
