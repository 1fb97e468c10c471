// A recursive descent, with Jinja's precedences.
#include <algorithm>
#include <span>

#include "base/error.h"
#include "model/jinja/lexer.h"
#include "model/jinja/syntax.h"

namespace triax::model::jinja {
namespace {

constexpr int tallest_tree = 200;

using Words = std::vector<std::string_view>;

// From the loosest to the tightest. "not" is the one unary operator among them.
const std::vector<Words> operator_levels = {{"or"},
                                            {"and"},
                                            {"not"},
                                            {"==", "!=", "<", "<=", ">", ">=", "in"},
                                            {"+", "-"},
                                            {"~"},
                                            {"*", "/", "//", "%"},
                                            {"**"}};
constexpr size_t negation_level = 2;
constexpr size_t comparison_level = 3;

class Parser {
 public:
  Parser(std::vector<Token> tokens, const std::string& name)
      : tokens_(std::move(tokens)), name_(name) {}

  // Up to a tag with one of these names, which is left as the next token.
  Node statements_until(const Words& enders) {
    const Nesting nesting(*this);
    std::vector<Node> statements;
    while (peek().kind != Token::Kind::end) {
      if (peek().kind == Token::Kind::text) {
        statements.push_back(make(output, "", constant_of(take().value)));
      } else if (accept("{{")) {
        statements.push_back(make(output, "", tuple_or_one(&Parser::expression)));
        expect("}}");
      } else {
        expect("{%");
        if (sees(enders)) return make(block, "", std::move(statements));
        statements.push_back(statement());
        expect("%}");
      }
    }
    if (!enders.empty()) refuse(fmt::format("{{% {} %}} is missing", enders.back()));
    return make(block, "", std::move(statements));
  }

 private:
  using enum Node::Kind;

  struct Nesting {
    explicit Nesting(Parser& parser) : depth(parser.depth_) { parser.check_height(++depth); }
    ~Nesting() { --depth; }

    int& depth;
  };

  [[noreturn]] void refuse(std::string_view cause) const {
    throw InputError("{}:{}: {}", name_, peek().line, cause);
  }

  [[noreturn]] void refuse_next(std::string_view wanted) const {
    refuse(
        fmt::format("expected {}, not {}", wanted, peek().word.empty() ? "a value" : peek().word));
  }

  void check_height(int height) const {
    if (height > tallest_tree)
      refuse(fmt::format("it nests deeper than the limit of {}", tallest_tree));
  }

  const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }
  const Token& take() { return tokens_[std::min(next_++, tokens_.size() - 1)]; }
  bool sees(const Words& words) const { return std::ranges::count(words, peek().word) > 0; }

  bool accept(std::string_view word) {
    if (peek().word != word) return false;
    take();
    return true;
  }

  void expect(std::string_view word) {
    if (!accept(word)) refuse_next(word);
  }

  std::string take_name() {
    if (peek().kind != Token::Kind::name) refuse_next("a name");
    return take().word;
  }

  Node make(Node::Kind kind, const std::string& name, std::vector<Node> children) const {
    Node node{kind, tokens_[std::min(next_, tokens_.size()) - (next_ > 0 ? 1 : 0)].line, name,
              to_text(name), std::move(children)};
    for (const Node& child : node.children) node.height = std::max(node.height, child.height + 1);
    check_height(node.height);
    return node;
  }

  // An initializer list would copy the subtrees.
  template <std::same_as<Node>... Children>
  Node make(Node::Kind kind, const std::string& name, Children... children) const {
    std::vector<Node> all;
    (all.push_back(std::move(children)), ...);
    return make(kind, name, std::move(all));
  }

  Node constant_of(Value value) const {
    Node node = make(constant, "");
    node.value = std::move(value);
    return node;
  }

  // A statement ends before its last "%}".
  Node statement() {
    const std::string tag = take_name();
    if (tag == "if") return if_statement();
    if (tag == "for") return for_statement();
    if (tag == "set") return set_statement();
    if (tag == "macro") return macro_statement();
    if (tag == "break" || tag == "continue") return make(jump, tag);
    if (tag == "generation") return make(generation, "", make(capture, "", body("endgeneration")));
    refuse(fmt::format("{{% {} %}} is not supported here", tag));
  }

  Node body_until(const Words& enders) {
    accept(":");
    expect("%}");
    return statements_until(enders);
  }

  Node body(std::string_view ender) {
    Node statements = body_until({ender});
    take();
    return statements;
  }

  Node if_statement() {
    std::vector<Node> parts;
    for (bool more = true; more; more = accept("elif")) {
      parts.push_back(tuple_or_one(&Parser::operation));
      parts.push_back(body_until({"elif", "else", "endif"}));
    }
    if (take().word == "else") {
      parts.push_back(constant_of(true));
      parts.push_back(body("endif"));
    }
    return make(branches, "", std::move(parts));
  }

  Node for_statement() {
    std::vector<Node> parts;
    parts.push_back(tuple_or_one(&Parser::primary));
    expect("in");
    parts.push_back(tuple_or_one(&Parser::operation));
    parts.push_back(accept("if") ? expression() : constant_of(true));
    parts.push_back(body_until({"else", "endfor"}));
    parts.push_back(take().word == "else" ? body("endfor") : make(block, ""));
    return make(loop, "", std::move(parts));
  }

  Node set_statement() {
    Node target = tuple_or_one(&Parser::primary);
    if (accept(".")) target = make(attribute, take_name(), std::move(target));
    Node value =
        accept("=") ? tuple_or_one(&Parser::expression) : make(capture, "", body("endset"));
    return make(assignment, "", std::move(target), std::move(value));
  }

  Node macro_statement() {
    const std::string name = take_name();
    expect("(");
    std::vector<Node> parts;
    separated(")", [&] {
      const std::string parameter = take_name();
      parts.push_back(make(keyword, parameter, accept("=") ? expression() : constant_of({})));
    });
    parts.push_back(make(capture, "", body("endmacro")));
    return make(macro, name, std::move(parts));
  }

  // Items between commas, of which one may trail.
  template <typename Read>
  void separated(std::string_view closing, const Read& read) {
    while (!accept(closing)) {
      read();
      if (peek().word != closing) expect(",");
    }
  }

  Node tuple_or_one(Node (Parser::*read)()) {
    std::vector<Node> items;
    items.push_back((this->*read)());
    if (peek().word != ",") return std::move(items[0]);
    while (accept(",") && !sees({")", "%}", "}}", "in", "="})) items.push_back((this->*read)());
    return make(tuple, "", std::move(items));
  }

  Node expression() {
    const Nesting nesting(*this);
    Node node = operation();
    while (accept("if")) {
      Node condition = operation();
      Node other = accept("else") ? expression() : constant_of({});
      node = make(conditional, "", std::move(node), std::move(condition), std::move(other));
    }
    return node;
  }

  Node operation() { return operation_at(0); }

  Node operation_at(size_t level) {
    if (level == operator_levels.size()) return with_filters(signed_value());
    if (level == negation_level) {
      const Nesting nesting(*this);
      return accept("not") ? make(unary, "not", operation_at(level)) : operation_at(level + 1);
    }
    Node node = operation_at(level + 1);
    for (bool has_operator = false;; has_operator = true) {
      const bool negated = level == comparison_level && peek(1).word == "in" && accept("not");
      if (!sees(operator_levels[level])) return node;
      const bool chains = has_operator && level == comparison_level;
      if (chains && (negated || node.kind == unary))
        refuse("a chain with `not in` is not supported");
      const std::string symbol = take().word;
      node = make(chains ? chain : binary, symbol, std::move(node), operation_at(level + 1));
      if (negated) node = make(unary, "not", std::move(node));
    }
  }

  Node signed_value() {
    if (!sees({"-", "+"})) return with_selections(primary());
    const Nesting nesting(*this);
    const std::string sign = take().word;
    return make(binary, sign, constant_of(int64_t{0}), signed_value());
  }

  Node primary() {
    if (peek().kind == Token::Kind::literal) {
      Value value = take().value;
      if (!value.is(Value::Kind::string)) return constant_of(value);
      Text text = value.text();
      while (peek().value.is(Value::Kind::string)) text += take().value.text();
      return constant_of(std::move(text));
    }
    if (sees({"(", "[", "{"})) return bracketed(take().word);
    const std::string name = take_name();
    if (name == "true" || name == "True") return constant_of(true);
    if (name == "false" || name == "False") return constant_of(false);
    if (name == "none" || name == "None") return constant_of(nullptr);
    return accept("(") ? make(call, name, arguments({})) : make(variable, name);
  }

  Node bracketed(const std::string& opening) {
    if (opening == "(") {
      Node inner = peek().word == ")" ? make(tuple, "") : tuple_or_one(&Parser::expression);
      expect(")");
      return inner;
    }
    std::vector<Node> items;
    separated(opening == "[" ? "]" : "}", [&] {
      items.push_back(expression());
      if (opening == "[") return;
      expect(":");
      items.push_back(expression());
    });
    return make(opening == "[" ? list : dict, "", std::move(items));
  }

  // Appends those up to the ")".
  std::vector<Node> arguments(std::vector<Node> all) {
    separated(")", [&] {
      if (accept("**")) return all.push_back(make(keyword, "**", expression()));
      if (peek(1).word != "=") return all.push_back(expression());
      const std::string name = take_name();
      take();
      all.push_back(make(keyword, name, expression()));
    });
    return all;
  }

  Node applied(Node::Kind kind, const std::string& name, Node object) {
    std::vector<Node> all;
    all.push_back(std::move(object));
    const bool has_bare_argument =
        kind == test && (peek().kind == Token::Kind::literal || sees({"[", "{"}) ||
                         (peek().kind == Token::Kind::name && !sees({"else", "or", "and"})));
    if (has_bare_argument) all.push_back(with_selections(primary()));
    return make(kind, name,
                !has_bare_argument && accept("(") ? arguments(std::move(all)) : std::move(all));
  }

  Node with_selections(Node node) {
    while (sees({".", "["})) {
      if (take().word == "[") {
        node = subscript(std::move(node));
      } else if (peek().kind == Token::Kind::literal) {
        node = make(item, "", std::move(node), constant_of(take().value));
      } else {
        const std::string name = take_name();
        node = applied(peek().word == "(" ? method : attribute, name, std::move(node));
      }
    }
    return node;
  }

  Node subscript(Node object) {
    std::vector<Node> parts;
    parts.push_back(std::move(object));
    for (bool more = true; more; more = parts.size() < 4 && accept(":")) {
      parts.push_back(sees({":", "]"}) ? constant_of(nullptr) : expression());
    }
    expect("]");
    if (parts.size() == 3) parts.push_back(constant_of(nullptr));
    const Node::Kind kind = parts.size() == 2 ? item : slice;
    return make(kind, "", std::move(parts));
  }

  Node with_filters(Node node) {
    while (sees({"|", "is"})) {
      const Node::Kind kind = take().word == "|" ? filter : test;
      const bool negated = kind == test && accept("not");
      node = applied(kind, take_name(), std::move(node));
      if (negated) node = make(unary, "not", std::move(node));
    }
    return node;
  }

  std::vector<Token> tokens_;
  const std::string& name_;
  size_t next_ = 0;
  int depth_ = 0;
};

}  // namespace

Node parse_template(std::string_view source, const std::string& name) {
  return Parser(split_template(source, name), name).statements_until({});
}

}  // namespace triax::model::jinja
