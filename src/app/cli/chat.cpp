// triax chat: a conversation with a model in the terminal.
#include <memory>

#include "app/cli/line_input.h"
#include "app/cli/model_launch.h"
#include "app/cli/sampling_flags.h"
#include "base/progress.h"
#include "base/unicode.h"
#include "model/chat/chat_template.h"
#include "model/infer/batcher.h"

namespace triax::app {
namespace {

struct ChatFlags {
  ModelFlags model{.is_one_copy = true};
  SamplingFlags sampling;
  std::optional<std::string> system;
  std::optional<int64_t> context;
};

// What a process settles before the weights are read.
struct ChatSetup {
  const model::StoredModel& stored;
  model::ChatTemplate chat;
  model::GenerationDefaults defaults;
  model::BatcherSize size;
};

class ChatRank {
 public:
  ChatRank(const ChatFlags& flags, const ChatSetup& setup, model::LoadedModel& model,
           runtime::Group& world)
      : setup_(setup),
        world_(world),
        batcher_(model::start_batcher(model, setup.stored.tokenizer, setup.size)),
        encoder_(setup.stored.tokenizer),
        input_(world,
               "Type a message; end a line with \\ to add another. /reset starts afresh, and "
               "Ctrl-D ends."),
        request_{.options = model::choose_options(flags.sampling.choices, setup.defaults),
                 .stop_tokens = setup.chat.stops(),
                 .reuses_cache = true} {
    model::GenerateOptions& options = request_.options;
    options.max_tokens = flags.sampling.choices.max_tokens.value_or(setup.size.context);
    options.seed = flags.model.seed;
    options.stop_strings = flags.sampling.stop_strings;
    options.opens_text = true;
    if (flags.system) opening_.add("system", *flags.system);
    if (world_.rank() == 0) note_unsupported(setup.defaults);
  }

  void run() {
    model::Conversation conversation = opening_;
    while (const std::optional<std::string> line = input_.next()) {
      if (*line == "/reset") {
        conversation = opening_;
        continue;
      }
      model::Conversation asked = conversation;
      asked.add("user", *line);
      try {
        request_.prompt = fit_prompt(asked);
      } catch (const InputError& error) {
        input_.decline(error.what());
        continue;
      }
      conversation = std::move(asked);
      conversation.add("assistant", answer());
    }
  }

 private:
  // Drops the oldest turns until a quarter of the context, or all that it can need, is left for the
  // answer.
  std::vector<int32_t> fit_prompt(model::Conversation& conversation) {
    const int64_t context = setup_.size.context;
    const int64_t most = context - std::min(context / 4, request_.options.max_tokens);
    const int64_t first = std::ssize(opening_.learned);
    std::vector<int32_t> ids = setup_.chat.prompt(conversation, encoder_);
    bool forgets = false;
    while (std::ssize(ids) > most && std::ssize(conversation.learned) > first + 1) {
      conversation.messages.erase(conversation.messages.begin() + first,
                                  conversation.messages.begin() + first + 2);
      conversation.learned.erase(conversation.learned.begin() + first,
                                 conversation.learned.begin() + first + 2);
      ids = setup_.chat.prompt(conversation, encoder_);
      forgets = true;
    }
    if (ids.empty() || std::ssize(ids) > context) {
      throw InputError("the message makes {} tokens, and --context allows 1 to {}", ids.size(),
                       context);
    }
    if (forgets && world_.rank() == 0)
      note("note: the oldest turns no longer fit in --context, and are left out");
    return ids;
  }

  std::string answer() {
    batcher_->add(request_);
    std::string text;
    bool is_cut = false;
    while (!batcher_->is_idle()) {
      for (const model::BatchUpdate& update : batcher_->step()) {
        print_on_first_rank(world_, update.text);
        text += update.text;
        is_cut = update.ending == model::Continuation::Ending::max_tokens;
      }
    }
    print_on_first_rank(world_, "\n");
    if (is_cut && world_.rank() == 0)
      note("note: the answer was cut short by --max-tokens or --context");
    ++request_.options.seed;  // so that asking again gives another answer
    return text;
  }

  const ChatSetup& setup_;
  runtime::Group& world_;
  std::unique_ptr<model::Batcher> batcher_;
  model::Encoder encoder_;
  LineInput input_;
  model::BatchRequest request_;
  model::Conversation opening_;
};

int run_chat(const ChatFlags& flags) {
  std::optional<ChatSetup> setup;
  const auto read_inputs = [&] {
    check_sampling_flags(flags.sampling);
    if (find_invalid_utf8(flags.system.value_or(""))) throw InputError("--system is not UTF-8");
  };
  const auto prepare = [&](const model::StoredModel& stored) {
    setup.emplace(ChatSetup{stored,
                            model::own_chat_template(stored),
                            model::read_generation_defaults(stored),
                            {1, choose_context(flags.context, stored.config)}});
  };
  const auto run_rank = [&](model::LoadedModel& model, runtime::Group& world) {
    ChatRank(flags, *setup, model, world).run();
  };
  return run_model_command(flags.model, {read_inputs, prepare, run_rank});
}

}  // namespace

Command chat_command() {
  const auto flags = std::make_shared<ChatFlags>();
  return {.name = "chat",
          .summary = "Talk with a model in the terminal",
          .example = "triax chat HuggingFaceTB/SmolLM2-135M-Instruct --system \"Answer briefly.\"",
          .arguments = with_model_arguments(
              flags->model, with_sampling_arguments(
                                flags->sampling, "The most in an answer (default: what fits)",
                                {{"--system", &flags->system, "A system message to begin with"}},
                                {context_argument(flags->context)})),
          .run = [flags] { return run_chat(*flags); }};
}

}  // namespace triax::app
