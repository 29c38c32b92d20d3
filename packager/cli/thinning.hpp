// What `filter` does to recordings.
#pragma once

#include "cli/option_list.hpp"
#include "common/archive/contents.hpp"

namespace cubinet {

struct ThinningOptions {
  bool fitting = false;
  std::string python;
  std::vector<std::string> reports;

  void declare(OptionList& list);
  bool is_asked_for() const { return fitting || !reports.empty(); }
};

// Drops the parts that do not fit the installed packages, and the entries that no report has used.
void thin_out(Contents& contents, const ThinningOptions& options);

}  // namespace cubinet
