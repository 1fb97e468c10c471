// Keeps control codes in file names, keys and text from acting on the user's terminal.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace triax {

// Valid UTF-8 in which control characters, but for newlines and tabs, read as \x1b or \u009b.
std::string escape_controls(std::string_view bytes);

// If the descriptor leads to a terminal, replaces `stream` (stdout or stderr) by one that escapes
// all that is written to it. With `forwarded`, a launcher such as mpirun passes the output on.
void escape_on_terminal(std::FILE*& stream, int descriptor, bool forwarded);

}  // namespace triax
