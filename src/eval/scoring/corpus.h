// The documents whose perplexity is wanted, from text or token files, read a part at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "corpus/tokens/token_file.h"
#include "eval/scoring/entry.h"
#include "eval/scoring/slice.h"

namespace triax::eval {

struct DocumentPart {
  std::string place;
  std::vector<int32_t> tokens;  // without the token that ends a document in a token file
  int64_t bytes = 0;
  bool ends_document = true;
};

// Safe from any thread. All faults are InputErrors.
class EvalCorpus {
 public:
  // Finds the files, and checks the text as far as the entry's limits surely reach.
  explicit EvalCorpus(EvalEntry entry);

  // Stops at the entry's limits. Documents without tokens are left out.
  void read(const EvalSetting& setting, const std::function<void(DocumentPart)>& take) const;

  // Says which token files do not tell their tokenizer, and refuses those of another.
  void check_tokenizer(const model::Tokenizer& tokenizer) const;

 private:
  void add_files(const Path& data);

  EvalEntry entry_;
  std::vector<Path> text_files_;
  std::vector<corpus::TokenFile> token_files_;
};

}  // namespace triax::eval
