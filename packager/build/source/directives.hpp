// What the text of preprocessor directives says about file names, whatever #if surrounds them.
// The compiler decides what is read. This only widens what the cache and the lock watch.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cubinet {

// A "name" or <name> in a directive.
struct Literal {
  enum class Place : uint8_t { include, condition, definition };
  std::string name;
  bool quoted = false;
  Place place = Place::include;
};

struct Directives {
  std::vector<Literal> literals;
  // Some __has_include takes its name from a macro.
  bool computes_query = false;
  // Outside any literal there is a piece of a path that leaves_listing, from which a macro could
  // make a name.
  bool computes_outside_path = false;
};

Directives scan_directives(std::string_view text);

// Whether a name can reach a file that a listing of the search folders does not show: it is
// absolute, or goes through ".." or a hidden name.
bool leaves_listing(std::string_view name);

// The text with each line that ends in a backslash joined to the next.
std::string spliced(std::string_view text);

}  // namespace cubinet
