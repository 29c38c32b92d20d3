#include "cli/start_options.hpp"

#include "cli/common_options.hpp"
#include "cli/packing.hpp"

namespace cubinet {

void StartOptions::declare(OptionList& list) {
  list.add("archives", archives, "Archives, or folders of them, to search after CUBINET_PATH")
      .required();
  list.add("--lock", lock, "Skip artifacts that are stale against this lock");
  add_trust(list, trust);
  list.add("--require", required, "Kernels that must be usable").comma_separated();
  list.add("--strict", strict, "Fail on any fallback");
  list.add("--allow-debug", allow_debug, "Accept debug builds");
}

Catalog StartOptions::open_catalog() const {
  Catalog catalog;
  if (!lock.empty()) catalog.lock = read_lock(lock);
  catalog.trust = Trust::of_environment().demand(read_public_keys(trust), "--trust");
  if (!required.empty()) catalog.required = required;
  catalog.allow_debug = allow_debug;
  catalog.open(environment_path(), archives);
  return catalog;
}

cubinet_options StartOptions::warning_options() const {
  return {.flags = strict ? uint32_t{CUBINET_STRICT} : 0};
}

Json candidate_json(const Candidate& candidate) {
  Json json = artifact_json(candidate.entry->variant, candidate.entry->target);
  json["archive"] = candidate.archive->label();
  return json;
}

}  // namespace cubinet
