// What `select` and `load` share: both rehearse a program's start-up.
#pragma once

#include "cli/option_list.hpp"
#include "cli/output.hpp"
#include "load/device_set.hpp"

namespace cubinet {

// The archives and policy of a program's start-up.
struct StartOptions {
  std::vector<std::string> archives;
  std::string lock;
  std::vector<std::string> trust;
  std::vector<std::string> required;
  bool strict = false;
  bool allow_debug = false;

  void declare(OptionList& list);
  Catalog open_catalog() const;
  cubinet_options warning_options() const;
};

Json candidate_json(const Candidate& candidate);

}  // namespace cubinet
