#include "app/cli/tokenize_chat.h"

#include <algorithm>
#include <utility>

#include "app/cli/output.h"
#include "base/format.h"
#include "base/progress.h"
#include "base/unicode.h"
#include "model/chat/chat_template.h"
#include "model/load/model_files.h"
#include "model/load/open_model.h"

namespace triax::app {
namespace {

// A file of Jinja, a JSON file with a "chat_template", or a model.
model::TemplateSource read_named_template(const std::string& name) {
  const Path path = name.ends_with(".jinja")
                        ? expand_home(name)
                        : model::find_model(name, {}, model::ModelFiles::chat_template);
  std::optional<model::TemplateSource> source;
  if (std::error_code ignored; is_directory(path, ignored)) {
    const model::Companions files = model::is_triax_model(path) ? model::open_model(path).companions
                                                                : model::read_companions(path);
    source = model::find_chat_template(files, path);
  } else if (const std::string text = read_text_file(path, 32 << 20); path.extension() == ".json") {
    source =
        model::find_chat_template({{path.filename(), text}}, path.parent_path(), path.filename());
  } else {
    source = {text, path};
  }
  if (!source) throw InputError("--chat-template {}: has no chat template", name);
  if (find_invalid_utf8(source->text))
    throw InputError("{}: is not UTF-8; save it as UTF-8", source->name);
  return *source;
}

struct ChatTotals {
  int64_t without_answer = 0;
  int64_t plain = 0;
  int64_t longest = 0;
};

class ChatWorker : public corpus::DocumentWorker {
 public:
  ChatWorker(const ChatTokenizing& job, const std::optional<model::ChatTemplate>& chat,
             corpus::TokenFileWriter& writer, ChatTotals& totals)
      : job_(job), chat_(chat), encoder_(job.stored.tokenizer), writer_(writer), totals_(totals) {}

  void add(std::string_view json, corpus::TextPart /*part*/) override {
    const auto record = model::read_chat_record(model::parse_object(json));
    if (const auto* pair = std::get_if<model::Completion>(&record)) {
      examples_.push_back(
          model::completion_example(*pair, job_.stored, job_.info.end_of_document, encoder_));
      ++plain_;
      return;
    }
    // Not an InputError, which would count as damage to the record.
    if (!chat_) throw MissingTemplate();
    examples_.push_back(chat_->example(std::get<model::Conversation>(record), encoder_));
  }

  void deliver() override {
    stop_if_interrupted();
    for (const auto& [ids, learned] : examples_) {
      if (ids.empty() || std::count(learned.begin() + 1, learned.end(), 1) == 0) {
        ++totals_.without_answer;
        continue;
      }
      writer_.add_conversation(ids, learned);
      totals_.longest = std::max(totals_.longest, std::ssize(ids));
    }
    totals_.plain += std::exchange(plain_, 0);
    examples_.clear();
  }

  struct MissingTemplate : std::exception {};

 private:
  const ChatTokenizing& job_;
  const std::optional<model::ChatTemplate>& chat_;
  model::Encoder encoder_;
  corpus::TokenFileWriter& writer_;
  ChatTotals& totals_;
  std::vector<model::MarkedTokens> examples_;
  int64_t plain_ = 0;
};

std::optional<model::ChatTemplate> choose_template(ChatTokenizing& job) {
  const auto source = job.template_name
                          ? read_named_template(*job.template_name)
                          : model::find_chat_template(job.stored.companions, job.stored.folder);
  job.info.chat.emplace();
  if (!source) return std::nullopt;
  model::ChatTemplate chat(*source, job.stored);
  if (!chat.end_of_turn()) {
    throw InputError(
        "{}: puts none of the tokenizer's special tokens after an assistant's message, so a model "
        "could not learn to stop; end each with {{{{ eos_token }}}}, or add the template's tokens "
        "with "
        "triax tokenizer add --special",
        source->name);
  }
  job.info.chat = {source->text, chat.end_of_turn()};
  return chat;
}

}  // namespace

void tokenize_conversations(ChatTokenizing job) {
  const std::optional<model::ChatTemplate> chat = choose_template(job);
  job.info.start_of_document.reset();
  corpus::TokenFileWriter writer(job.prefix, job.info, job.check);
  ChatTotals totals;
  std::vector<ChatWorker> workers;
  workers.reserve(job.flags.threads);
  for (int64_t i = 0; i < job.flags.threads; ++i) workers.emplace_back(job, chat, writer, totals);
  try {
    read_corpus(job.flags, job.inputs, job.stored.tokenizer, addresses_of(workers), "tokenizing");
  } catch (const ChatWorker::MissingTemplate&) {
    throw InputError(
        "{}: has no chat template, like most base models; give one with --chat-template",
        job.stored.folder.string());
  }
  if (writer.documents() == 0) {
    throw InputError("{}: no conversation has an assistant's message to learn; nothing was written",
                     job.flags.describe_inputs());
  }
  if (totals.without_answer > 0) {
    note("skipped conversations with nothing to learn: " + format_count(totals.without_answer));
  }
  if (totals.plain > 0 && chat) {
    note(fmt::format(
        "note: in {}, the prompt and the completion are plain text, which gets no chat template",
        describe_documents(totals.plain, "record")));
  }
  writer.commit();
  fmt::print("{}: {} tokens in {}, of which {} are learned; the longest has {}\n",
             corpus::token_path(job.prefix, ".bin").string(), format_count(writer.tokens()),
             describe_documents(writer.documents(), "conversation"),
             format_count(writer.learned_tokens()), format_count(totals.longest));
}

}  // namespace triax::app
