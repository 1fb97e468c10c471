#include "model/chat/chat_template.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/text_tools.h"
#include "base/unicode.h"

namespace triax::model {
namespace {

// Message i has the origin i + first_message_origin.
constexpr int variable_origin = 1;
constexpr int first_message_origin = 2;
constexpr size_t most_example_messages = 1000;
static_assert(first_message_origin + most_example_messages < jinja::most_origins);

int64_t bytes_of_tokens(std::span<const int32_t> ids, const Tokenizer& tokenizer) {
  int64_t bytes = 0;
  for (const int32_t id : ids) bytes += std::ssize(tokenizer.token_bytes(id));
  return bytes;
}

// Appends the tokens of a text without special tokens. One is learned if any of its bytes is.
void encode_stretch(std::string_view text, std::span<const uint8_t> learned, bool continues,
                    const Tokenizer& tokenizer, Encoder& encoder, MarkedTokens& out) {
  const auto encode = [&](size_t size) {
    std::vector<int32_t> ids;
    encoder.encode(text.substr(0, size), ids, continues);
    return ids;
  };
  // Normalising may change the text's length, so the marks are moved to the tokens' bytes.
  const std::vector<int32_t> ids = encode(text.size());
  std::vector<uint8_t> marks;
  for (size_t end = 1; end < text.size(); ++end) {
    if (learned[end] == learned[end - 1]) continue;
    marks.resize(bytes_of_tokens(encode(end), tokenizer), learned[end - 1]);
  }
  if (!text.empty()) marks.resize(bytes_of_tokens(ids, tokenizer), learned.back());
  auto next = marks.begin();
  for (const int32_t id : ids) {
    const auto first = std::exchange(next, next + std::ssize(tokenizer.token_bytes(id)));
    out.ids.push_back(id);
    out.learned.push_back(std::find(first, next, 1) != next ? 1 : 0);
  }
}

// The role is left as the template's own, since some templates build a special token from it.
jinja::Value message_value(const OrderedJson& message, size_t index) {
  const int origin =
      static_cast<int>(std::min(index, most_example_messages)) + first_message_origin;
  jinja::Dict entries = jinja::from_json(message, origin).entries();
  set_entry(entries, jinja::Text(U"role"), jinja::from_json(message["role"]));
  return entries;
}

}  // namespace

// A rendered conversation, with what is known of each byte.
class ChatTemplate::Rendering {
 public:
  // From the first byte of a message to its last before any other's.
  struct Passage {
    size_t message;
    size_t begin;
    size_t end;
  };

  Rendering(jinja::TextView marked, const Tokenizer& tokenizer) : tokenizer_(tokenizer) {
    for (const char32_t letter : marked) {
      const size_t begin = text.size();
      append_character(static_cast<int32_t>(jinja::code_of(letter)), text);
      learned.resize(text.size(), (letter & jinja::generated_mark) != 0 ? 1 : 0);
      is_users_.resize(text.size(), jinja::origin_of(letter) != 0);
      if (jinja::origin_of(letter) < first_message_origin) continue;
      const size_t message = jinja::origin_of(letter) - first_message_origin;
      if (passages.empty() || passages.back().message != message)
        passages.push_back({message, begin});
      passages.back().end = text.size();
    }
    find_specials();
  }

  // The special token that ends a passage's turn: the first of `preferred`, or else the first.
  const TokenMatch* end_of(size_t passage, std::span<const int32_t> preferred) const {
    const size_t limit = passage + 1 < passages.size() ? passages[passage + 1].begin : text.size();
    const auto first =
        std::ranges::upper_bound(specials_, passages[passage].end, {}, &TokenMatch::end);
    const auto last =
        std::ranges::lower_bound(first, specials_.end(), limit, {}, &TokenMatch::begin);
    const auto found = std::ranges::find_first_of(first, last, preferred.begin(), preferred.end(),
                                                  {}, &TokenMatch::id);
    return first == last ? nullptr : &*(found == last ? first : found);
  }

  // Unmarks the run of learned bytes around a place.
  void forget_around(size_t place) {
    for (size_t at = place; at > 0 && learned[place] == 1 && learned[at - 1] == 1;)
      learned[--at] = 0;
    for (size_t at = place; at < text.size() && learned[at] == 1;) learned[at++] = 0;
  }

  MarkedTokens encode(Encoder& encoder) const {
    MarkedTokens tokens;
    size_t begin = 0;
    const auto encode_up_to = [&](size_t end) {
      encode_stretch(std::string_view(text).substr(begin, end - begin),
                     std::span(learned).subspan(begin, end - begin),
                     begin > 0 && !tokenizer_.adds_space_after_tokens(), tokenizer_, encoder,
                     tokens);
    };
    for (const TokenMatch& special : specials_) {
      encode_up_to(special.begin);
      tokens.ids.push_back(special.id);
      const Range spelling = spelling_of(special);
      tokens.learned.push_back(learned[(spelling.begin + spelling.end) / 2]);
      begin = special.end;
    }
    encode_up_to(text.size());
    return tokens;
  }

  std::string text;
  std::vector<uint8_t> learned;
  std::vector<Passage> passages;

 private:
  // Without the white space that the token swallows.
  Range spelling_of(const TokenMatch& match) const {
    const std::string_view word =
        strip(std::string_view(text).substr(match.begin, match.end - match.begin));
    if (word.empty()) return {static_cast<int64_t>(match.begin), static_cast<int64_t>(match.end)};
    return {word.data() - text.data(), word.data() - text.data() + std::ssize(word)};
  }

  void find_specials() {
    size_t from = 0;
    while (std::optional<TokenMatch> match =
               tokenizer_.find_special(std::string_view(text).substr(from))) {
      *match = {from + match->begin, from + match->end, match->id};
      from = match->end;
      const auto [begin, end] = spelling_of(*match);
      if (std::count(is_users_.begin() + begin, is_users_.begin() + end, true) > 0) continue;
      if (match->id >= tokenizer_.usable_ids()) {
        throw InputError("the chat template has the token {}, for which the model has no row",
                         tokenizer_.token_bytes(match->id));
      }
      specials_.push_back(*match);
    }
  }

  const Tokenizer& tokenizer_;
  std::vector<bool> is_users_;
  std::vector<TokenMatch> specials_;
};

ChatTemplate::ChatTemplate(const TemplateSource& source, const StoredTokenizer& stored)
    : template_(source.text, source.name),
      tokenizer_(stored.tokenizer),
      stops_(stored.special.stops) {
  for (const auto& [name, text] : named_tokens(stored)) {
    named_tokens_.emplace_back(jinja::to_text(name), jinja::to_text(text));
  }
  try {
    end_of_turn_ = find_end_of_turn({"user", "assistant", "user"});
  } catch (const InputError&) {
    end_of_turn_ = find_end_of_turn({"system", "user", "assistant", "user"});
  }
  if (end_of_turn_) stops_.push_back(*end_of_turn_);
}

std::optional<int32_t> ChatTemplate::find_end_of_turn(const std::vector<const char*>& roles) const {
  Conversation probe;
  for (const char* role : roles) probe.add(role, "Hello");
  const Rendering rendering = render(probe, roles.size(), true);
  const auto answer =
      std::ranges::find(rendering.passages, roles.size() - 2, &Rendering::Passage::message);
  if (answer == rendering.passages.end()) return std::nullopt;
  const TokenMatch* end = rendering.end_of(answer - rendering.passages.begin(), {});
  return end ? std::optional(end->id) : std::nullopt;
}

ChatTemplate::Rendering ChatTemplate::render(const Conversation& conversation, size_t count,
                                             bool add_generation_prompt) const {
  jinja::Dict variables = named_tokens_;
  for (const char32_t* name : {U"tools", U"documents"})
    variables.emplace_back(jinja::Text(name), nullptr);
  for (const auto& [name, value] : conversation.variables.items()) {
    set_entry(variables, jinja::to_text(name), jinja::from_json(value, variable_origin));
  }
  jinja::List messages;
  for (size_t i = 0; i < count; ++i) messages.push_back(message_value(conversation.messages[i], i));
  set_entry(variables, jinja::Text(U"messages"), std::move(messages));
  set_entry(variables, jinja::Text(U"add_generation_prompt"), add_generation_prompt);
  return {template_.render(std::move(variables)), tokenizer_};
}

std::string ChatTemplate::text(const Conversation& conversation, bool add_generation_prompt) const {
  return render(conversation, conversation.messages.size(), add_generation_prompt).text;
}

std::vector<int32_t> ChatTemplate::prompt(const Conversation& conversation,
                                          Encoder& encoder) const {
  return render(conversation, conversation.messages.size(), true).encode(encoder).ids;
}

// Templates may render a message in another way once later ones follow it. So only what comes
// after the previous message's text is compared with the generation prompt.
void ChatTemplate::mark_answers(const Conversation& conversation, Rendering& whole) const {
  for (size_t i = 0; i < whole.passages.size(); ++i) {
    auto [message, begin, end] = whole.passages[i];
    if (!conversation.learned[message]) continue;
    if (i > 0 && message > 0) {
      const Rendering before = render(conversation, message, true);
      const size_t gap = whole.passages[i - 1].end;
      const std::string_view header = std::string_view(whole.text).substr(gap, begin - gap);
      const std::string_view asked =
          std::string_view(before.text)
              .substr(before.passages.empty() ? 0 : before.passages.back().end);
      begin = gap + (std::ranges::mismatch(header, asked).in1 - header.begin());
      while (is_continuation_byte(whole.text[begin])) --begin;
    }
    if (const TokenMatch* last = whole.end_of(i, stops_)) end = last->end;
    std::fill_n(&whole.learned[begin], end - begin, 1);
  }
}

MarkedTokens ChatTemplate::example(const Conversation& conversation, Encoder& encoder) const {
  const size_t count = conversation.messages.size();
  if (count > most_example_messages) {
    throw InputError("the conversation has more than the limit of 1,000 messages; split it");
  }
  if (std::ranges::count(conversation.learned, true) == 0) return {};
  Rendering whole = render(conversation, count, false);
  for (size_t i = 0; i < count; ++i) {
    const OrderedJson& message = conversation.messages[i];
    if (strip(message["content"].get_ref<const std::string&>()).empty() ||
        std::ranges::count(whole.passages, i, &Rendering::Passage::message) > 0) {
      continue;
    }
    throw InputError(
        "the chat template leaves out message {}, whose role is {}; use another template", i + 1,
        message["role"].dump());
  }
  if (std::ranges::count(whole.learned, 1) == 0) mark_answers(conversation, whole);
  for (const auto& [message, begin, end] : whole.passages) {
    const bool is_answer = conversation.messages[message]["role"] == "assistant";
    if (is_answer && !conversation.learned[message]) whole.forget_around(begin);
  }
  MarkedTokens tokens = whole.encode(encoder);
  // Some templates end a turn only by starting the next.
  if (end_of_turn_ && !whole.passages.empty() &&
      conversation.learned[whole.passages.back().message] &&
      whole.end_of(whole.passages.size() - 1, {}) == nullptr) {
    tokens.ids.push_back(*end_of_turn_);
    tokens.learned.push_back(1);
  }
  return tokens;
}

ChatTemplate own_chat_template(const StoredModel& model) {
  if (const auto source = find_chat_template(model.companions, model.folder))
    return {*source, model.stored_tokenizer()};
  throw InputError(
      "{}: has no chat template, like most base models; let it continue a prompt, or fine-tune it "
      "on "
      "conversations from triax tokenize --chat --chat-template",
      model.folder.string());
}

MarkedTokens completion_example(const Completion& pair, const StoredTokenizer& stored, int32_t end,
                                Encoder& encoder) {
  MarkedTokens tokens;
  if (pair.completion.empty()) return tokens;
  if (stored.special.start) tokens = {{*stored.special.start}, {0}};
  std::vector<uint8_t> learned(pair.prompt.size());
  learned.resize(pair.prompt.size() + pair.completion.size(), 1);
  encode_stretch(pair.prompt + pair.completion, learned, false, stored.tokenizer, encoder, tokens);
  tokens.ids.push_back(end);
  tokens.learned.push_back(1);
  return tokens;
}

}  // namespace triax::model
