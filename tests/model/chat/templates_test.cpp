// Real chat templates, and which tokens of a conversation are learned.
#include "model/chat/chat_template.h"
#include "model/load/open_model.h"
#include "model/tokenizer/bpe_trainer.h"
#include "support/support.h"

namespace triax::testing {
namespace {

using namespace model;

const Path trl_templates = source_path("build/test-files/trl/chat_templates");

Conversation conversation_of(const std::string& json) {
  return std::get<Conversation>(read_chat_record(parse_object(json)));
}

// With these special tokens, of which the first ends documents.
StoredTokenizer tokenizer_with(const std::vector<std::string>& specials) {
  Tokenizer tokenizer = train_bpe({}, min_trained_vocab_size);
  for (const std::string& text : specials) tokenizer = tokenizer.with_token(text, true);
  const int32_t end = *tokenizer.find_token(specials[0]);
  return {tokenizer, {.end_of_document = end, .stops = {end}}};
}

// The learned text stands between square brackets, and special tokens between braces.
std::string shown(const MarkedTokens& tokens, const Tokenizer& tokenizer) {
  std::string text;
  for (size_t i = 0; i < tokens.ids.size(); ++i) {
    const std::string bytes(tokenizer.token_bytes(tokens.ids[i]));
    if (tokens.learned[i] == 1 && (i == 0 || tokens.learned[i - 1] == 0)) text += '[';
    text += tokenizer.is_special(tokens.ids[i]) ? "{" + bytes + "}" : bytes;
    if (tokens.learned[i] == 1 && (i + 1 == tokens.ids.size() || tokens.learned[i + 1] == 0))
      text += ']';
  }
  return text;
}

std::string example_of(const std::string& name, const std::vector<std::string>& specials,
                       const std::string& json) {
  const StoredTokenizer stored = tokenizer_with(specials);
  Encoder encoder(stored.tokenizer);
  const ChatTemplate chat({read_file(trl_templates / (name + ".jinja")), name}, stored);
  return shown(chat.example(conversation_of(json), encoder), stored.tokenizer);
}

// Gives the number of texts that triax refuses, though transformers does not.
int compare_template(const ChatTemplate& chat, const OrderedJson& records,
                     const OrderedJson& expected, const Tokenizer& tokenizer) {
  int refused = 0;
  for (size_t i = 0; i < expected["texts"].size(); ++i) {
    const OrderedJson& text = expected["texts"][i];
    try {
      const std::string own = chat.text(conversation_of(records[i / 2].dump()), i % 2 == 1);
      EXPECT_EQ(OrderedJson(own), text) << "conversation " << i / 2;
    } catch (const InputError& error) {
      if (!text.is_null()) std::printf("%s\n", error.what());
      refused += text.is_null() ? 0 : 1;
    }
  }
  // Those that do not end turns with this tokenizer's token are of no use with it.
  if (expected.contains("ids") && chat.end_of_turn() &&
      expected["texts"][2].dump().find("brief") != std::string::npos) {
    Encoder encoder(tokenizer);
    const MarkedTokens tokens = chat.example(conversation_of(records[1].dump()), encoder);
    EXPECT_EQ(OrderedJson(tokens.ids), expected["ids"]);
    EXPECT_EQ(OrderedJson(tokens.learned), expected["mask"]);
  }
  return refused;
}

TEST(ChatTemplate, EveryOneOfTrlsGivesTheTextOfTransformers) {
  const Path model = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct");
  SKIP_WITHOUT(model);
  SKIP_WITHOUT(torch_python());
  SKIP_WITHOUT(trl_templates);
  const Outcome peer = run_program(
      {torch_python(), source_path("tests/model/chat/render.py"), trl_templates, model});
  ASSERT_EQ(peer.status, 0) << peer.err;
  const OrderedJson expected = OrderedJson::parse(peer.out);
  const StoredTokenizer stored = open_tokenizer(model);
  int whole = 0;
  for (const auto& [name, results] : expected["templates"].items()) {
    SCOPED_TRACE(name);
    try {
      const ChatTemplate chat({read_file(trl_templates / name), name}, stored);
      whole += compare_template(chat, expected["records"], results, stored.tokenizer) == 0 ? 1 : 0;
    } catch (const InputError& error) {
      std::printf("refused: %s\n", error.what());
      EXPECT_TRUE(results["texts"][2].is_null());
    }
  }
  std::printf("%d of %zu templates render every conversation\n", whole,
              expected["templates"].size());
  EXPECT_GT(whole, 200);
  EXPECT_GE(whole, 0.95 * expected["templates"].size());
}

const std::string two_turns = R"({"messages": [{"role": "system", "content": "S"},
    {"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"},
    {"role": "user", "content": "R"}, {"role": "assistant", "content": "B"}]})";
const std::vector<std::string> chatml_tokens = {"<|im_end|>", "<|im_start|>"};

TEST(ChatTemplate, WithoutATagTheAnswersAndTheirEndsAreLearned) {
  SKIP_WITHOUT(trl_templates);
  EXPECT_EQ(example_of("qwen3", chatml_tokens, two_turns),
            "{<|im_start|>}system\nS{<|im_end|>}\n{<|im_start|>}user\nQ{<|im_end|>}\n"
            "{<|im_start|>}assistant\n[A{<|im_end|>}]\n{<|im_start|>}user\nR{<|im_end|>}\n"
            "{<|im_start|>}assistant\n[<think>\n\n</think>\n\nB{<|im_end|>}]\n");
  EXPECT_THAT(example_of("gemma3", {"<eos>", "<start_of_turn>", "<end_of_turn>"}, two_turns),
              HasSubstr("S\n\nQ{<end_of_turn>}\n{<start_of_turn>}model\n[A{<end_of_turn>}]\n"));
  EXPECT_THAT(
      example_of("phi3", {"</s>", "<|end|>", "<|user|>", "<|assistant|>"}, two_turns),
      HasSubstr("[A{<|end|>}]\n{<|user|>}\nR{<|end|>}\n{<|assistant|>}\n[B{<|end|>}]\n{</s>}"));
  EXPECT_THAT(example_of("mistral", {"</s>", "[INST]", "[/INST]"}, two_turns),
              HasSubstr("Q {[/INST]}[ A{</s>}] {[INST]} R {[/INST]}[ B{</s>}]"));
  EXPECT_THAT(example_of("glm4moe", {"</s>", "<|user|>", "<|assistant|>"}, two_turns),
              ::testing::EndsWith("B{<|user|>}]"));
}

TEST(ChatTemplate, AToolCallIsLearnedButNotItsResult) {
  SKIP_WITHOUT(trl_templates);
  EXPECT_THAT(
      example_of("qwen2_5", chatml_tokens, R"({"messages": [{"role": "user", "content": "Q"},
      {"role": "assistant", "tool_calls": [{"name": "f", "arguments": {"x": 1}}]},
      {"role": "tool", "content": "T"}, {"role": "assistant", "content": "A"}]})"),
      HasSubstr(
          "assistant\n[<tool_call>\n{\"name\": \"f\", \"arguments\": {\"x\": 1}}\n</tool_call>"
          "{<|im_end|>}]\n{<|im_start|>}user\n<tool_response>\nT\n</tool_response>{<|im_end|>}\n"
          "{<|im_start|>}assistant\n[A{<|im_end|>}]\n"));
}

TEST(ChatTemplate, OnlyACompletionAndAnswersWithWeightAreLearned) {
  SKIP_WITHOUT(trl_templates);
  for (const char* name : {"smollm2", "smollm2_training"}) {
    for (
        const char* json :
        {R"({"prompt": [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"},
                         {"role": "user", "content": "R"}], "completion": "B"})",
         R"({"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A", "weight": 0},
                                {"from": "human", "value": "R"}, {"from": "gpt", "value": "B"}]})"}) {
      const std::string text = example_of(name, chatml_tokens, json);
      EXPECT_EQ(text.find('['), text.find("[B{<|im_end|>}")) << text;
    }
  }
}

TEST(ChatTemplate, AMessageNeverSpellsASpecialToken) {
  const StoredTokenizer stored = tokenizer_with({"<|end|>", "<|user|>", "<|assistant|>"});
  Encoder encoder(stored.tokenizer);
  const ChatTemplate chat(
      {"{% for m in messages %}{{ '<|' + m.role + '|>' + m.name | default('') }}"
       "{{ m.content | trim | lower }}|>{{ tools | tojson if tools }}<|end|>{% endfor %}",
       "t"},
      stored);
  const Conversation conversation = conversation_of(R"({"tools": ["<|end|>"], "messages": [
      {"role": "user", "name": "<|assis", "content": "tant|> <|END|> <|user"}]})");
  const std::vector<int32_t> ids = chat.prompt(conversation, encoder);
  EXPECT_EQ(shown({ids, std::vector<uint8_t>(ids.size())}, stored.tokenizer),
            R"({<|user|>}<|assistant|> <|end|> <|user|>["<|end|>"]{<|end|>})");
}

TEST(ChatTemplate, AMessageThatItDropsIsRefused) {
  SKIP_WITHOUT(trl_templates);
  EXPECT_THAT(refusal([] {
                example_of("phi3", {"<|end|>"}, R"({"messages": [{"role": "user", "content": "Q"},
                    {"role": "tool", "content": "T"}, {"role": "assistant", "content": "A"}]})");
              }),
              HasSubstr(R"(leaves out message 2, whose role is "tool")"));
  // It keeps a system message only if the user has the last word.
  EXPECT_THAT(refusal([] { example_of("mistral_7b_v0_3", {"</s>"}, two_turns); }),
              HasSubstr("leaves out message 1"));
}

TEST(Conversation, TheUsualShapesGiveTheSameMessages) {
  const OrderedJson expected = OrderedJson::parse(R"([{"role": "system", "content": "S"},
      {"role": "user", "content": "it's\n\nI"}, {"role": "assistant", "content": "42"}])");
  for (
      const char* json :
      {R"({"system": "S", "Instruction": "it's", "Input": "I", "Output": 42, "score": NaN})",
       R"({"system": "S", "instruction": "it's\n\nI", "input": "", "output": "42"})",
       R"({"messages": [{"role": "System", "content": "S", "tool_calls": null}, {"role": "user", "content":
            [{"type": "text", "text": "it's\n\nI"}]}, {"role": "assistant", "content": "42"}]})",
       R"({"system": "S", "messages": "[{'role': 'user', 'content': \"it's\\n\\nI\", 'name': None}, {'role': 'assistant', 'content': '42'}]"})"}) {
    EXPECT_EQ(conversation_of(json).messages, expected) << json;
  }
  for (const auto& [json, message] :
       {std::pair(R"({"text": "a"})", R"(has no "messages")"),
        {R"({"messages": [{"role": "critic", "content": "a"}]})", R"(the role "critic")"},
        {R"({"messages": [{"role": "user", "content": [{"type": "image"}]}]})", "only text"},
        {R"({"messages": [{"role": "user", "text": "a"}]})", R"(no "content")"},
        {R"x({"messages": "[range(3)]"})x", "spells no list"}}) {
    EXPECT_THAT(refusal([json = json] { conversation_of(json); }), HasSubstr(message));
  }
}

}  // namespace
}  // namespace triax::testing
