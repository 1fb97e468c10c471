// triax tokenize --chat: conversations to token files with a mask.
#pragma once

#include <optional>
#include <string>

#include "app/cli/corpus_flags.h"
#include "corpus/tokens/token_file.h"
#include "model/checkpoint/stored_model.h"

namespace triax::app {

struct ChatTokenizing {
  const CorpusFlags& flags;
  const corpus::InputFiles& inputs;
  const model::StoredTokenizer& stored;
  std::optional<std::string> template_name;  // --chat-template
  Path prefix;
  corpus::TokenFileInfo info;
  Publication::Check check;
};

void tokenize_conversations(ChatTokenizing job);

}  // namespace triax::app
