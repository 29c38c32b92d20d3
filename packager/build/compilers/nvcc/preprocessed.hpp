// What the preprocessor wrote for a source, with its macro definitions (-dD).
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "format/digest.hpp"

namespace cubinet {

// A file that the preprocessor read.
struct Read {
  std::string name;
  std::string includer;  // the file that first included it; empty if no such file did
  bool system = false;   // the preprocessor calls it a system header
  static void fields(auto& s, auto& io) { io(s.name, s.includer, s.system); }
};

struct Preprocessed {
  Digest digest{};
  std::vector<Read> reads;
  std::vector<std::string> search_folders;  // with those that do not exist
  std::string command_line;                 // the macros that options define, as directives
  // The `extern __shared__` arrays to which two variants could give different alignments. A module
  // declares each array once, with the first alignment that the compiler met.
  std::vector<std::string> realigned;
};

// `text` is the output, `log` that of -v, and `reads` the names in the dependency file. `portable`
// gives a file's name without the toolchain's location; `reads` and the result have
// only such names.
Preprocessed read_preprocessed(std::string_view text, std::string_view log,
                               const std::vector<std::string>& reads,
                               const std::function<std::string(const std::string&)>& portable);

// The folders in a preprocessor's -v log.
std::vector<std::string> search_folders_in(std::string_view log, bool with_missing);

}  // namespace cubinet
