// Options that unrelated verbs spell and explain alike.
#pragma once

#include "cli/option_list.hpp"

namespace cubinet {

inline void add_json(OptionList& list, bool& json) {
  list.add("--json", json, "Print the result as JSON");
}

inline void add_force(OptionList& list, bool& force) {
  list.add("--force", force, "Replace a file that is not an earlier output of this kind");
}

inline void add_cache_dir(OptionList& list, std::string& folder) {
  list.add("--cache-dir", folder, "Default: CUBINET_CACHE_DIR, else the XDG cache");
}

inline void add_timeout(OptionList& list, int& seconds) {
  list.add("--timeout", seconds,
           "Seconds to allow for each address. Default: " + std::to_string(seconds))
      .at_most(86'400);
}

inline void add_usage(OptionList& list, std::vector<std::string>& records) {
  list.add("--usage", records, "Only the variants in this usage record; may be repeated");
}

inline Option& add_trust(OptionList& list, std::vector<std::string>& files,
                         const std::string& effect = "Accept") {
  return list.add("--trust", files,
                  effect + " only archives signed by the key in this .pub file; may be repeated");
}

// The name and version of the set that an archive holds.
struct NamingOptions {
  std::optional<std::string> name;
  std::optional<std::string> version;

  void declare(OptionList& list, const std::string& default_name) {
    list.add("--name", name, "The set's name. Default: " + default_name).may_be_empty();
    list.add("--version", version, "The set's version");
  }
};

}  // namespace cubinet
