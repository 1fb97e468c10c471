#include "model/jinja/template.h"

#include <algorithm>
#include <deque>
#include <span>

#include "base/error.h"
#include "model/jinja/builtins.h"
#include "model/jinja/syntax.h"

namespace triax::model::jinja {
namespace {

constexpr size_t longest_source = 1 << 20;
constexpr int deepest_evaluation = 500;
constexpr size_t steps_per_node = 16;

// Each turn of a loop and each call of a macro has its own.
struct Scope {
  // The one that has the variable, if any.
  const Scope* owner_of(const Value& name) const {
    const Scope* scope = this;
    while (scope != nullptr && find_entry(scope->variables, name) == nullptr) scope = scope->outer;
    return scope;
  }

  const Scope* outer = nullptr;
  Dict variables;
};

Value loop_state(const List& items, int64_t index) {
  const int64_t length = std::ssize(items);
  static const List names = {Text(U"first"),    Text(U"last"),      Text(U"index0"),
                             Text(U"index"),    Text(U"length"),    Text(U"previtem"),
                             Text(U"nextitem"), Text(U"revindex0"), Text(U"revindex")};
  const List values = {index == 0,
                       index == length - 1,
                       index,
                       index + 1,
                       length,
                       index > 0 ? items[index - 1] : Value(),
                       index + 1 < length ? items[index + 1] : Value(),
                       length - index - 1,
                       length - index};
  Dict state;
  for (size_t i = 0; i < names.size(); ++i) state.emplace_back(names[i], values[i]);
  return state;
}

class Renderer {
 public:
  enum class Flow { onward, next_turn, leave_loop };

  Flow run(const Node& node, Scope& scope, Text& out) {
    const Visit visit(*this, node);
    const std::vector<Node>& parts = node.children;
    if (node.kind == block) {
      for (const Node& statement : parts) {
        if (const Flow flow = run(statement, scope, out); flow != Flow::onward) return flow;
      }
    } else if (node.kind == branches) {
      for (size_t i = 0; i < parts.size(); i += 2) {
        if (evaluate(parts[i], scope).truth()) return run(parts[i + 1], scope, out);
      }
    } else if (node.kind == loop) {
      return run_loop(parts, scope, out);
    } else if (node.kind == assignment) {
      assign(parts[0], evaluate(parts[1], scope), scope);
    } else if (node.kind == macro) {
      set_entry(scope.variables, node.value, Value::of_macro(&node));
    } else if (node.kind == jump) {
      return node.name == "break" ? Flow::leave_loop : Flow::next_turn;
    } else {
      Text text = printed(evaluate(parts[0], scope));
      for (char32_t& letter : text) letter |= node.kind == generation ? generated_mark : 0;
      append(out, text);
    }
    return Flow::onward;
  }

  Value evaluate(const Node& node, const Scope& scope) {
    const Visit visit(*this, node);
    const auto part = [&](size_t index) { return evaluate(node.children[index], scope); };
    switch (node.kind) {
      case constant:
        return node.value;
      case variable:
        return look_up(node, scope);
      case unary:
        return !part(0).truth();
      case conditional:
        return part(part(1).truth() ? 0 : 2);
      case binary: {
        Value left = part(0);
        if (node.name == "and" || node.name == "or") {
          return left.truth() == (node.name == "or") ? left : part(1);
        }
        return apply_operator(node.name, left, part(1));
      }
      case chain:
        if (!part(0).truth()) return false;
        return apply_operator(node.name, evaluate(node.children[0].children[1], scope), part(1));
      case capture: {
        Scope inner{&scope};
        Text text;
        run_outside_loops(node.children[0], inner, text);
        return text;
      }
      default:
        return combine(node, evaluate_all(node.children, scope), scope);
    }
  }

  void run_outside_loops(const Node& node, Scope& scope, Text& out) {
    if (run(node, scope, out) != Flow::onward) throw InputError("it has a break outside a loop");
  }

  int line() const { return line_; }

 private:
  using enum Node::Kind;

  struct Visit {
    Visit(Renderer& renderer, const Node& node) : depth(renderer.depth_) {
      renderer.line_ = node.line;
      StepLimit::spend(steps_per_node);
      if (++depth <= deepest_evaluation) return;
      throw InputError("it recurses deeper than the limit of {}", deepest_evaluation);
    }
    ~Visit() { --depth; }

    int& depth;
  };

  static Value look_up(const Node& node, const Scope& scope) {
    if (const Scope* owner = scope.owner_of(node.value)) {
      return *find_entry(owner->variables, node.value);
    }
    // Templates ask whether these are defined.
    const bool is_function = node.name == "strftime_now" || node.name == "raise_exception";
    return is_function ? Value::of_macro(nullptr) : Value();
  }

  Arguments evaluate_all(std::span<const Node> nodes, const Scope& scope) {
    Arguments arguments;
    for (const Node& node : nodes) {
      if (node.kind == keyword && node.name == "**") {
        const Value table = evaluate(node.children[0], scope);
        for (const auto& [key, value] : table.entries()) set_entry(arguments.named, key, value);
      } else if (node.kind == keyword) {
        arguments.named.emplace_back(node.value, evaluate(node.children[0], scope));
      } else {
        arguments.positional.push_back(evaluate(node, scope));
      }
    }
    return arguments;
  }

  // A node that needs the values of all its children.
  Value combine(const Node& node, Arguments arguments, const Scope& scope) {
    List& parts = arguments.positional;
    if (node.kind == list) return std::move(parts);
    if (node.kind == tuple) return {std::move(parts), Value::Kind::tuple};
    if (node.kind == attribute) return attribute_of(parts[0], node.value);
    if (node.kind == item) return item_of(parts[0], parts[1]);
    if (node.kind == slice) return slice_of(parts[0], parts[1], parts[2], parts[3]);
    if (node.kind == call) return call_by_name(node, arguments, scope);
    if (node.kind == dict) {
      Dict entries;
      for (size_t i = 0; i < parts.size(); i += 2) set_entry(entries, parts[i], parts[i + 1]);
      return entries;
    }
    const Value object = parts[0];
    parts.erase(parts.begin());
    if (node.kind == method) return call_method(node.name, object, arguments);
    if (node.kind == filter) return apply_filter(node.name, object, arguments);
    return apply_test(node.name, object, arguments);
  }

  Value call_by_name(const Node& node, const Arguments& arguments, const Scope& scope) {
    const Scope* owner = scope.owner_of(node.value);
    if (owner == nullptr && node.name == "namespace") {
      StepLimit::spend(steps_per_node);
      return Value::of_namespace(
          namespaces_.emplace_back(call_function("dict", arguments).entries()));
    }
    const Node* definition = owner ? find_entry(owner->variables, node.value)->macro() : nullptr;
    if (definition == nullptr) return call_function(node.name, arguments);

    const auto parameters = std::span(definition->children).first(definition->children.size() - 1);
    std::vector<std::string_view> names;
    for (const Node& parameter : parameters) names.push_back(parameter.name);
    const List given = arguments.bind(names);
    Scope inner{owner};
    for (size_t i = 0; const Node& parameter : parameters) {
      const bool is_given =
          i < arguments.positional.size() || find_entry(arguments.named, parameter.value);
      set_entry(inner.variables, parameter.value,
                is_given ? given[i] : evaluate(parameter.children[0], inner));
      ++i;
    }
    return evaluate(definition->children.back(), inner);
  }

  void assign(const Node& target, const Value& value, Scope& scope) {
    if (target.kind == variable) return set_entry(scope.variables, target.value, value);
    if (target.kind == attribute) {
      return set_entry(evaluate(target.children[0], scope).members(), target.value, value);
    }
    const List items = value.elements();
    if (target.kind != tuple || items.size() != target.children.size()) {
      throw InputError("it cannot unpack {} values here", items.size());
    }
    for (size_t i = 0; i < items.size(); ++i) assign(target.children[i], items[i], scope);
  }

  Flow run_loop(const std::vector<Node>& parts, const Scope& scope, Text& out) {
    List items;
    for (const Value& element : evaluate(parts[1], scope).elements()) {
      Scope turn{&scope};
      assign(parts[0], element, turn);
      if (evaluate(parts[2], turn).truth()) items.push_back(element);
    }
    for (int64_t index = 0; index < std::ssize(items); ++index) {
      Scope turn{&scope, {{Text(U"loop"), loop_state(items, index)}}};
      assign(parts[0], items[index], turn);
      if (run(parts[3], turn, out) == Flow::leave_loop) break;
    }
    Scope otherwise{&scope};
    return items.empty() ? run(parts[4], otherwise, out) : Flow::onward;
  }

  std::deque<Dict> namespaces_;
  int line_ = 1;
  int depth_ = 0;
};

bool is_literal(const Node& node) {
  using enum Node::Kind;
  const bool is_signed_number = node.kind == binary && node.name == "-";
  return (node.kind == constant || node.kind == list || node.kind == dict || is_signed_number) &&
         std::ranges::all_of(node.children, is_literal);
}

}  // namespace

Template::Template(std::string_view source, std::string name) : name_(std::move(name)) {
  if (source.size() > longest_source) {
    throw InputError("{}: is longer than 1 MiB, which is the limit of a template", name_);
  }
  root_ = std::make_shared<const Node>(parse_template(source, name_));
}

Text Template::render(Dict variables) const {
  const StepLimit limit;
  Renderer renderer;
  Scope scope{.variables = std::move(variables)};
  Text out;
  try {
    renderer.run_outside_loops(*root_, scope, out);
  } catch (const InputError& error) {
    throw InputError("{}:{}: {}", name_, renderer.line(), error.what());
  }
  return out;
}

Value parse_literal(std::string_view source) {
  const Node root = parse_template(fmt::format("{{{{ {} }}}}", source), "the value");
  if (root.children.size() != 1 || !is_literal(root.children[0].children[0])) {
    throw InputError("the value is not a list of constants");
  }
  const StepLimit limit;
  return Renderer().evaluate(root.children[0].children[0], {});
}

}  // namespace triax::model::jinja
