#include "corpus/web/page.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/unicode.h"
#include "corpus/web/html_lexer.h"

namespace triax::corpus {
namespace {

// The bytes of the space or control character that starts `text`, or 0.
size_t blank_bytes(std::string_view text) {
  const auto first = static_cast<uint8_t>(text[0]);
  if (first <= ' ') return 1;
  if (first == 0xe3) return text.starts_with("\u3000") ? 3 : 0;
  return first == 0xc2 && text.starts_with("\u00a0") ? 2 : 0;
}

// A character from U+3000 to U+DFFF (Chinese, Japanese, Korean) says as much as three letters.
uint32_t length_in_letters(std::string_view text) {
  uint32_t length = 0;
  for (const char c : text) {
    const auto byte = static_cast<uint8_t>(c);
    length += !is_continuation_byte(c) + 2 * (byte >= 0xe3 && byte <= 0xed);
  }
  return length;
}

// Adds text to a page as a browser shows it: references decoded and white space collapsed.
class RunWriter {
 public:
  // Once the page has `run_limit` runs, all further text joins the last.
  RunWriter(Page& page, size_t run_limit) : page_(page), run_limit_(run_limit) {}

  void separate(Gap gap) { gap_ = std::max(gap_, gap); }

  // Of `place`, the element and the flags are read.
  void write(std::string_view html_text, const Run& place) {
    const std::string_view text = decode_entities(html_text, decoded_);
    if (place.is_preformatted) {
      write_preformatted(text, place);
    } else {
      write_collapsed(text, place);
    }
  }

 private:
  void write_collapsed(std::string_view text, const Run& place) {
    while (!text.empty()) {
      if (const size_t blank = blank_bytes(text)) {
        separate(Gap::space);
        text.remove_prefix(blank);
        continue;
      }
      // Words with single spaces between them are copied together.
      size_t end = 1;
      for (; end < text.size(); ++end) {
        const size_t next = end + (text[end] == ' ' && end + 1 < text.size());
        if (blank_bytes(text.substr(next)) > 0) break;
      }
      append(text.substr(0, end), place);
      text.remove_prefix(end);
    }
  }

  void write_preformatted(std::string_view text, const Run& place) {
    while (!text.empty()) {
      size_t end = 0;
      while (end < text.size() && text[end] != '\r' && text[end] != '\0') ++end;
      if (end > 0) append(text.substr(0, end), place);
      text.remove_prefix(end);
      if (text.starts_with('\r') && !text.starts_with("\r\n")) append("\n", place);
      if (!text.empty()) text.remove_prefix(1);
    }
  }

  void append(std::string_view text, const Run& place) {
    const auto continues = [&](const Run& last) {
      return gap_ != Gap::line && last.element == place.element && last.is_link == place.is_link;
    };
    if (page_.runs.empty() || (!continues(page_.runs.back()) && page_.runs.size() < run_limit_)) {
      Run& run = page_.runs.emplace_back(place);
      run.start = page_.text.size();
      run.gap = gap_;
      if (page_.runs.size() == run_limit_) {  // it stands for the rest of the page
        run.element = 0;
        run.is_link = false;
      }
    } else {
      page_.text += text_of_gap(gap_);
    }
    gap_ = Gap::none;
    page_.text += text;
    Run& run = page_.runs.back();
    run.size = page_.text.size() - run.start;
    run.length += length_in_letters(text);
  }

  Page& page_;
  size_t run_limit_;
  Gap gap_ = Gap::line;
  std::string decoded_;
};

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
    size_t block = 0;  // the innermost, which may be this one
  };

  size_t& innermost(TagKind kind) { return innermost_of_kind_[static_cast<size_t>(kind)]; }
  bool inside(TagKind kind) { return innermost(kind) > 0; }

  void add_text(std::string_view text) {
    if (inside(TagKind::foreign) || inside(TagKind::unread)) return;
    writer_.write(text, {.element = stack_.back().element,
                         .is_link = in_link_ && inside(TagKind::link),
                         .is_preformatted = inside(TagKind::preformatted)});
  }

  void start(Tag tag) {
    const ElementHints hints = read_hints(tag, lexer_);
    page_.is_thread |= hints.marks_thread;
    if (tag.kind == TagKind::empty || tag.kind == TagKind::root) return;
    if (tag.kind == TagKind::line_break) return break_line();
    // Browsers ignore the slash on HTML's own tags, but XHTML pages mean it.
    if (lexer_.self_closing() && !is_block(tag.kind)) return;
    if (tag.kind == TagKind::raw) return static_cast<void>(lexer_.raw_text(tag.name));
    if (starts_cell(tag)) tag.kind = TagKind::phrase;
    close_implied_by(tag.kind);
    if (tag.kind == TagKind::link) in_link_ = hints.has_target;
    separate_at(tag.kind);
    open(tag, hints);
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
    if (inside(TagKind::preformatted)) return add_text("\n");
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

  Role role_here(const Tag& tag, Role hinted) {
    // Highlighted code has classes such as "comment" and "meta".
    const bool in_code = inside(TagKind::preformatted) || inside(TagKind::code);
    if (in_code && hinted < Role::landmark) return Role::none;
    // The title of a folding section.
    const bool is_title = tag.name == "button" && stack_.back().tag.kind == TagKind::heading;
    return is_title ? Role::none : hinted;
  }

  void open(const Tag& tag, const ElementHints& hints) {
    if (stack_.size() > deepest_nesting) {
      ++unopened_[tag.id];
      return;
    }
    const size_t place = stack_.size();
    Open entry{.tag = tag,
               .element = stack_.back().element,
               .runs_before = page_.runs.size(),
               .outer_same_id = std::exchange(innermost_of_id_[tag.id], place),
               .outer_same_kind = std::exchange(innermost(tag.kind), place),
               .block = is_block(tag.kind) ? place : stack_.back().block};
    const Role role = role_here(tag, hints.role);
    if ((is_block(tag.kind) || role != Role::none) && page_.elements.size() < limit_) {
      page_.elements.push_back({entry.element, 0, hints.style, tag.id, tag.kind, role});
      entry.element = page_.elements.size() - 1;
      entry.owns_element = true;
    }
    stack_.push_back(entry);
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
      if (!entry.owns_element) continue;
      page_.elements[entry.element].end = page_.elements.size();
      if (page_.runs.size() == entry.runs_before) page_.elements.resize(entry.element);
    }
  }

  HtmlLexer lexer_;
  size_t limit_;
  Page page_;
  RunWriter writer_;
  std::vector<Open> stack_;
  std::array<size_t, 256> innermost_of_id_{};
  std::array<size_t, static_cast<size_t>(TagKind::cell) + 1> innermost_of_kind_{};
  std::array<uint32_t, 256> unopened_{};  // by id: start tags that were too deep
  bool in_link_ = false;
};

}  // namespace

std::string_view text_of_gap(Gap gap) {
  constexpr std::string_view texts[] = {"", " ", " | ", "\n"};
  return texts[static_cast<size_t>(gap)];
}

Page parse_page(std::string_view html) { return PageBuilder(html).build(); }

}  // namespace triax::corpus
