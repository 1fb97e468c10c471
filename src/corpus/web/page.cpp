#include "corpus/web/page.h"

#include <algorithm>
#include <array>
#include <utility>

#include "corpus/web/ascii.h"
#include "corpus/web/formulas.h"
#include "corpus/web/run_writer.h"
#include "corpus/web/tables.h"

namespace triax::corpus {
namespace {

// Deeper tags still break lines, but open no element.
constexpr size_t deepest_nesting = 4096;

// Keeps memory in proportion to the input. Real pages have far more bytes for each element or run.
size_t structure_limit(std::string_view html) { return 50'000 + html.size() / 24; }

// Follows HTML5's rules for implied and stray end tags, in constant time for each tag: every open
// element knows the ones that would otherwise be searched for. Place 0 in the stack is the root,
// which is never closed, and so also stands for "none".
class PageBuilder {
 public:
  explicit PageBuilder(std::string_view html)
      : lexer_(html), limit_(structure_limit(html)), writer_(page_, limit_) {
    page_.elements.emplace_back();
    stack_.emplace_back();
  }

  Page build() {
    for (HtmlToken token; (token = lexer_.next()).kind != HtmlToken::Kind::finished;) {
      if (token.kind == HtmlToken::Kind::text) add_text(token.text);
      if (token.kind == HtmlToken::Kind::start_tag) start(find_tag(token.text));
      if (token.kind == HtmlToken::Kind::end_tag) end(find_tag(token.text));
    }
    close(1);
    page_.elements[0].end = page_.elements.size();
    align_tables(page_);
    return std::move(page_);
  }

 private:
  struct Open {
    Tag tag;
    uint32_t element = 0;  // its own, or else the nearest ancestor's
    bool owns_element = false;
    size_t runs_before = 0;
    size_t outer_same_id = 0;
    size_t outer_same_kind = 0;
    size_t block = 0;           // the innermost, which may be this one
    Cues cues = 0;              // its own and its ancestors'
    bool keeps_spaces = false;  // these two are by a style of its own or an ancestor's
    bool is_monospaced = false;
    bool is_box = false;  // inline, but not mere formatting
  };

  size_t& innermost(TagKind kind) { return innermost_of_kind_[static_cast<size_t>(kind)]; }
  bool inside(TagKind kind) { return innermost(kind) > 0; }

  bool inside_code() {
    return inside(TagKind::preformatted) || inside(TagKind::code) || stack_.back().is_monospaced;
  }

  void write(std::string_view text) {
    if (inside(TagKind::foreign) || inside(TagKind::unread)) return;
    const Run place{.element = stack_.back().element,
                    .is_link = in_link_ && inside(TagKind::link),
                    .is_code = inside_code(),
                    .is_preformatted = inside(TagKind::preformatted)};
    // Editors give plain prose such a style too.
    const auto has_layout = [&] {
      return text.find_first_of("\n\t") != std::string_view::npos ||
             text.find("  ") != std::string_view::npos;
    };
    if (place.is_preformatted || (stack_.back().keeps_spaces && has_layout())) {
      writer_.write_preformatted(text, place);
    } else {
      writer_.write_collapsed(text, place);
    }
    closed_box_ = false;
  }

  void add_text(std::string_view html_text) { write(decode_entities(html_text, decoded_)); }

  void add_formula(std::string_view text) {
    write(text);
    writer_.end_formula();
  }

  void start(Tag tag) {
    const Attributes attributes = read_attributes(lexer_);
    const ElementHints hints = hints_.read(tag, attributes);
    page_.metadata.note_tag(tag, attributes, stack_.back().cues | hints.cues);
    if (tag.name == "img" && !is_typeset_copy(attributes, writer_.follows_formula())) {
      if (const auto tex = tex_of_image(attributes)) add_formula(*tex);
    }
    if (tag.kind == TagKind::empty || tag.kind == TagKind::root) return;
    if (tag.kind == TagKind::line_break) return break_line();
    // Browsers ignore the slash on HTML's own tags, but XHTML pages mean it.
    if (lexer_.self_closing() && !is_block(tag.kind)) return;
    if (tag.kind == TagKind::raw) return read_raw(tag, attributes);
    if (tag.kind == TagKind::formula) return read_formula_element(tag, attributes, hints);
    if (starts_cell(tag)) tag.kind = TagKind::phrase;
    if (is_typeset_copy(attributes, writer_.follows_formula())) tag.kind = TagKind::foreign;
    close_implied_by(tag.kind);
    if (tag.kind == TagKind::link) in_link_ = !attributes.href.empty();
    separate_at(tag.kind);
    open(tag, attributes, hints);
  }

  void read_raw(const Tag& tag, const Attributes& attributes) {
    const std::string_view text = lexer_.raw_text(tag.name);
    if (tag.name == "title" && !inside(TagKind::foreign)) page_.metadata.note_title(text);
    if (attributes.type == "application/ld+json") page_.metadata.note_schema(text);
    if (attributes.type.starts_with("math/")) {
      if (attributes.type != "math/mml") return add_formula(tex_text(text));
      HtmlLexer inner(text);
      add_formula(read_formula(find_tag("math"), {}, inner, {}));
    }
  }

  void read_formula_element(const Tag& tag, const Attributes& attributes,
                            const ElementHints& hints) {
    const size_t place = stack_.size();
    if (hints.role != Role::none && place <= deepest_nesting) open(tag, attributes, hints);
    const std::string text = read_formula(tag, attributes, lexer_, writer_.touched_text());
    if (tag.name == "math") {
      add_formula(text);
    } else {
      write(text);
      if (text.starts_with('^') || text.starts_with('_')) writer_.end_formula();
    }
    if (stack_.size() > place) close(place);
  }

  void end(const Tag& tag) {
    if (tag.kind == TagKind::link) in_link_ = false;
    if (tag.kind == TagKind::line_break) break_line();
    if (tag.kind == TagKind::paragraph) {
      writer_.separate(innermost_of_id_[tag.id] == 0 ? Gap::line : Gap::space);
    }
    if (unopened_[tag.id] > 0) {
      --unopened_[tag.id];
      return separate_at(tag.kind);
    }
    // No end tag reaches out of a table, nor one of mere formatting out of a block.
    const size_t place = innermost_of_id_[tag.id];
    const bool is_formatting = !is_block(tag.kind) && !stack_[place].owns_element;
    close_within(place, is_formatting ? stack_.back().block : innermost(TagKind::table));
  }

  // Such a paragraph is taken as inline, so that its row stays on one line.
  bool starts_cell(const Tag& tag) const {
    return tag.kind == TagKind::paragraph && stack_.back().tag.kind == TagKind::cell &&
           stack_.back().runs_before == page_.runs.size();
  }

  void break_line() {
    if (inside(TagKind::preformatted)) return write("\n");
    writer_.separate(Gap::line);
  }

  void separate_at(TagKind kind) {
    if (is_block(kind)) writer_.separate(kind == TagKind::cell ? Gap::cell : Gap::line);
  }

  void close_implied_by(TagKind kind) {
    const size_t table = innermost(TagKind::table);
    if (kind == TagKind::link || kind == TagKind::unread) {
      close_within(innermost(kind), stack_.back().block);
    }
    if (!is_block(kind)) return;
    close_within(innermost(TagKind::foreign), table);
    close_within(innermost(TagKind::unread), table);
    // A hidden box inside a paragraph may hold blocks of its own.
    const Element& holder = page_.elements[stack_.back().element];
    if (is_block(holder.kind) || holder.role < Role::landmark) {
      close_within(innermost(TagKind::paragraph), stack_.back().block);
    }
    if (kind == TagKind::item || kind == TagKind::definition) {
      close_within(innermost(kind), std::max(table, innermost(TagKind::list)));
    }
    if (kind == TagKind::heading || kind == TagKind::paragraph) {
      close_within(innermost(TagKind::heading), stack_.size() - 1);
    }
    for (const TagKind part : {TagKind::cell, TagKind::row, TagKind::row_group}) {
      if (kind >= TagKind::row_group && kind <= part) close_within(innermost(part), table);
    }
  }

  Role role_here(const Tag& tag, const Attributes& attributes, Role hinted) {
    // MathML is often hidden behind a picture of it.
    if (hinted == Role::hidden && attributes.classes.find("mathml") != std::string_view::npos)
      return Role::none;
    // Highlighted code has classes such as "comment" and "meta".
    if (inside_code() && hinted < Role::landmark) return Role::none;
    // The title of a folding section.
    const bool is_title = tag.name == "button" && stack_.back().tag.kind == TagKind::heading;
    return is_title ? Role::none : hinted;
  }

  void open(const Tag& tag, const Attributes& attributes, const ElementHints& hints) {
    if (stack_.size() > deepest_nesting) {
      ++unopened_[tag.id];
      return;
    }
    const size_t place = stack_.size();
    const Open& outer = stack_.back();
    Open entry{.tag = tag,
               .element = outer.element,
               .runs_before = page_.runs.size(),
               .outer_same_id = std::exchange(innermost_of_id_[tag.id], place),
               .outer_same_kind = std::exchange(innermost(tag.kind), place),
               .block = is_block(tag.kind) ? place : outer.block,
               .cues = outer.cues | hints.cues,
               .keeps_spaces = outer.keeps_spaces,
               .is_monospaced = outer.is_monospaced};
    read_style(attributes.style, entry);
    if (entry.is_box && closed_box_ && !inside_code()) writer_.separate_boxes();
    const uint8_t column = place_in_table(tag, attributes);
    const Role role = role_here(tag, attributes, hints.role);
    if ((is_block(tag.kind) || role != Role::none) && page_.elements.size() < limit_) {
      page_.elements.push_back(
          {hints.cues, entry.element, 0, hints.style, tag.id, tag.kind, role, column});
      entry.element = page_.elements.size() - 1;
      entry.owns_element = true;
    }
    stack_.push_back(entry);
  }

  // Word processors cut words and numbers into spans that only set a font.
  static void read_style(std::string_view style, Open& entry) {
    const auto has = [&](std::string_view part) {
      return find_folded(style, part) != std::string_view::npos;
    };
    const bool is_inline = entry.tag.kind == TagKind::phrase || entry.tag.kind == TagKind::link;
    entry.is_box = is_inline && (style.empty() || has("display") || has("width") || has("float"));
    if (style.empty()) return;
    if (has("white-space:")) {
      entry.keeps_spaces = sets_style(style, "white-space", "pre") && !has("pre-line");
    }
    entry.is_monospaced |= has("monospace");
  }

  // Gives a cell's column.
  uint8_t place_in_table(const Tag& tag, const Attributes& attributes) {
    if (tag.kind == TagKind::table) grids_.emplace_back();
    if (grids_.empty()) return 0;
    if (tag.kind == TagKind::row_group) grids_.back().start_row_group();
    if (tag.kind == TagKind::row) grids_.back().start_row();
    return tag.kind == TagKind::cell ? grids_.back().add_cell(attributes) : 0;
  }

  void close_within(size_t place, size_t boundary) {
    if (place > 0 && place >= boundary) close(place);
  }

  // Closes the element at `place` and all inside it.
  void close(size_t place) {
    if (stack_.size() > deepest_nesting) unopened_.fill(0);
    for (; stack_.size() > place; stack_.pop_back()) {
      const Open& entry = stack_.back();
      innermost_of_id_[entry.tag.id] = entry.outer_same_id;
      innermost(entry.tag.kind) = entry.outer_same_kind;
      separate_at(entry.tag.kind);
      closed_box_ |= entry.is_box;
      if (entry.tag.kind == TagKind::table) grids_.pop_back();
      if (!entry.owns_element) continue;
      page_.elements[entry.element].end = page_.elements.size();
      if (page_.runs.size() == entry.runs_before) page_.elements.resize(entry.element);
    }
  }

  HtmlLexer lexer_;
  HintReader hints_;
  size_t limit_;
  Page page_;
  RunWriter writer_;
  std::vector<Open> stack_;
  std::array<size_t, 256> innermost_of_id_{};
  std::array<size_t, static_cast<size_t>(TagKind::cell) + 1> innermost_of_kind_{};
  std::array<uint32_t, 256> unopened_{};  // by id: start tags that were too deep
  std::vector<TableGrid> grids_;          // of the open tables
  std::string decoded_;
  bool in_link_ = false;
  bool closed_box_ = false;  // since the last text
};

}  // namespace

std::string_view text_of_gap(Gap gap) {
  constexpr std::string_view texts[] = {"", " ", " | ", "\n"};
  return texts[static_cast<size_t>(gap)];
}

Page parse_page(std::string_view html) { return PageBuilder(html).build(); }

}  // namespace triax::corpus
