// Fuzzes the parsing and rendering of chat templates.
#include <nlohmann/json.hpp>

#include "fuzzing.h"
#include "model/jinja/template.h"

namespace triax {
namespace {

void render_template(std::string_view source) {
  static const model::jinja::Value variables =
      model::jinja::from_json(nlohmann::ordered_json::parse(R"({
      "eos_token": "</s>", "add_generation_prompt": true, "tools": [{"function": {"name": "f"}}],
      "messages": [{"role": "user", "content": " é "}, {"role": "assistant", "content": "a", "n": 1.5}]})"));
  const model::jinja::Text text = model::jinja::Template(source, "t").render(variables.entries());
  ensure(text.size() <= model::jinja::longest_text, "the output keeps to its limit");
}

}  // namespace
}  // namespace triax

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return triax::fuzzing::run(triax::render_template, data, size);
}
