#pragma once

#include <map>
#include <string>
#include <vector>

#include "build/manifest/document.hpp"
#include "format/records.hpp"

namespace cubinet {

using Params = std::vector<Param>;  // sorted by name

// What a `matrix` would expand to, found without expanding it.
struct MatrixSize {
  double variants = 1;
  double bytes_each = 0;                  // at most
  std::map<std::string, size_t> longest;  // value of each parameter
};
MatrixSize measure_matrix(const Node& matrix);

// The variants of a `matrix`, which the caller has measured. `excluded` receives the patterns of
// its `exclude`.
std::vector<Params> expand_matrix(Document& document, const Node& matrix,
                                  std::vector<Params>& excluded);

}  // namespace cubinet
