// The language, its limits and its refusals. templates_test.cpp has real templates.
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/random.h"
#include "model/jinja/template.h"
#include "support/support.h"

namespace triax::testing {
namespace {

using namespace model::jinja;

std::string rendered(const std::string& source) {
  return to_utf8(Template(source, "t").render({}));
}

const std::vector<std::string> snippets = {
    "a\n  {% if true %}\n b\n  {% endif %}\nc\n",
    "  {%+ if 1 +%}\n x {#- c -#}  y{# d #}\n{{- ' z ' -}} \n{% endif %}\r\n  {{ 1 }}\n\n",
    R"({{ 'a\n\x41\u00e9\101\q' "b" }}{{ {'a': {'b': 1}}.a.b }}{{ [[1]].0.0 }})",
    "{{ -7 // 2 }} {{ -7 % 3 }} {{ 7 / 2 }} {{ 2 ** 3 ** 2 }} {{ 1 + 2 * 3 ~ 4 | length }}",
    "{{ -7 // 2 }} {{ -7 % 3 }} {{ 4 / 2 }} {{ 2 ** 3 ** 2 }} {{ 1e16 }} {{ 1.5e-5 }}",
    "{{ 'a' * 2 }}",
    "{{ 0 or 'x' }} {{ 1 and [] }} {{ not 1 == 2 }} {{ 1 not in [2] }} {{ 'a' if none }}|",
    R"({{ [1, 'it\'s', "\"'\t\x00é", none, true, (1,), (), {'k': 2.0}] }})",
    "{{ 'héllo'[1:-1] }} {{ [1, 2, 3][::-1] }} {{ 'abc'[5:] }} {{ [1][7] }} {{ 'abcd'[-9:9:2] }}",
    "{% set x = 1 %}{% for i in [1, 2] %}{{ x }}{% set x = x + i %}{{ x }}{% endfor %}{{ x }}",
    ("{% set n = namespace(a=0) %}{% for i in range(9) if i is odd %}{% if i == 3 %}{% continue %}"
     "{% elif i > 5 %}{% break %}{% endif %}{% set n.a = n.a + i %}{{ loop.revindex }}{% endfor %}"
     "{{ n.a }}{% for i in [] %}{% else %}none{% endfor %}"),
    ("{% macro f(n, s='!') %}{{ n }}{{ f(n - 1, s=s) if n else s }}{% endmacro %}{{ f(2) | length "
     "}}"),
    "{% for k, v in {'b': 1, 'A': 2} | dictsort %}{{ k }}{{ v }}{{ loop.nextitem }}{% endfor %}",
    "{% set t %} a {{ 1 }} {% endset %}{{ t | trim | upper }}{{ 'aXa'.strip('a').lower() }}",
    ("{{ ' a  b c '.split() }}{{ 'a,b,c'.split(',', 1) }}{{ 'aa'.replace('a', 'b', 1) }}{{ 'x "
     "y'.title() }}"),
    R"({{ {'b': [1, {}], 'a': 'é😀\x7f'} | tojson(indent=1, ensure_ascii=true, sort_keys=true) }})",
    ("{{ [{'a': 2}, {'a': 1}, {}] | selectattr('a', 'defined') | sort(attribute='a') | "
     "map(attribute='a') | join('+') }}"),
    "{{ 'y' if [] | select else 'n' }}{{ ['a', 'A', 'b'] | unique | list }}{{ [3, 4] | last }}",
    ("{{ x | default('d') }}{{ '' | d('e', true) }}{{ '4.7' | int }}{{ 'z' | float }}{{ x is "
     "iterable }}"),
    "{{ {}.get('a') }}{{ {}.get('a', 3) }}{{ 'y' if {}['items'] else 'n' }}{{ true is number }}",
    "{{ 1 < 2 <= 2 }} {{ 1 < 3 < 2 }} {{ 3 < 2 < x.y }}",
    "{{ dict({'a': 1}, b=2, **{'a': 3}) }}",
    "{{ x.y }}",
    "{{ 'a' + 1 }}",
    "{{ [].append(1) }}",
    "{{ 1 // 0 }}"};

TEST(Jinja, RendersAsTransformersDoes) {
  SKIP_WITHOUT(torch_python());
  const Outcome peer = run_program({torch_python(), "-c", R"(
import json, sys
from transformers.utils.chat_template_utils import _compile_jinja_template as compile
def text(source):
    try:
        return compile(source).render()
    except Exception:
        return None
print(json.dumps([text(source) for source in json.loads(sys.argv[1])])))",
                                    nlohmann::json(snippets).dump()});
  ASSERT_EQ(peer.status, 0) << peer.err;
  const auto expected = nlohmann::json::parse(peer.out);
  for (size_t i = 0; i < snippets.size(); ++i) {
    SCOPED_TRACE(snippets[i]);
    if (expected[i].is_null()) {
      EXPECT_THROW(rendered(snippets[i]), InputError);
    } else {
      EXPECT_EQ(rendered(snippets[i]), expected[i].get<std::string>());
    }
  }
}

TEST(Jinja, RefusesByNameAndPlace) {
  const std::string doubling = "{% set n = namespace(x=X) %}{% for i in range(60) %}{% set n.x = ";
  for (const auto& [source, message] : std::vector<std::pair<std::string, std::string>>{
           {"\n{% include '/etc/passwd' %}", "t:2: {% include %} is not supported"},
           {"{% import 'a' as b %}", "{% import %} is not"},
           {"\n\n{{ 1 | wordwrap }}", "t:3: the filter wordwrap is not"},
           {"{{ 1 is divisibleby 2 }}", "the test divisibleby is not"},
           {"{{ 'a'.zfill(2) }}", "the method zfill of a string is not"},
           {"{{ lipsum() }}", "the function lipsum is not"},
           {"{{ ''.__class__.__mro__ }}", "undefined"},
           {"{{ raise_exception('No!') }}", "t:1: it says: No!"},
           {"{% if 1 %}", "{% endif %} is missing"},
           {"{{ 'a", "not closed"},
           {"{% break %}", "outside a loop"},
           {"{{ " + std::string(100'000, '(') + " }}", "lacks its }}"},
           {"{{ " + std::string(9'000, '[') + std::string(9'000, ']') + " }}", "limit of 200"},
           {"{{ " + std::string(9'000, '-') + "1 }}", "limit of 200"},
           {std::string(2 << 20, 'a'), "1 MiB"},
           {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "limit of 500"},
           {"{{ 'a' * 99999999999 }}", "limit"},
           {"{{ range(999999) }}", "limit"},
           {"{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}",
            "steps"},
           {"{% set X = 'a' %}" + doubling + "n.x + n.x %}{% endfor %}", "characters"},
           {doubling + "[n.x, n.x, 1] %}{% endfor %}{{ [[[[[n.x]]]]] }}", "limit of 64"},
           {"{% set X = 1 %}" + doubling + "[n.x, n.x] %}{% endfor %}{{ n.x }}", "limit"},
           {"{{ 'a' * 99999 + 'b' in 'a' * 9999999 }}", "steps"}}) {
    EXPECT_THAT(refusal([&] { rendered(source); }), HasSubstr(message)) << source.substr(0, 99);
  }
}

TEST(Jinja, SplicedTemplatesRenderOrAreRefused) {
  uint64_t draws = 0;
  const auto below = [&](size_t limit) { return random_bits(7, draws++) % limit; };
  int renders = 0;
  for (int trial = 0; trial < 20'000; ++trial) {
    std::string source = snippets[below(snippets.size())];
    const std::string& other = snippets[below(snippets.size())];
    const size_t at = below(source.size());
    const size_t removed = below(4);
    const size_t from = below(other.size());
    source.replace(at, removed, other.substr(from, below(9)));
    try {
      rendered(source);
      ++renders;
    } catch (const InputError& error) {
      ASSERT_THAT(error.what(), ::testing::StartsWith("t:")) << source;
    }
  }
  EXPECT_GT(renders, 1000);
}

}  // namespace
}  // namespace triax::testing
