// `cubinet merge`: joins archives into one.
#include "common/archive/merge.hpp"
#include "cli/packing.hpp"
#include "cli/verbs.hpp"
#include "record/limits.hpp"

namespace cubinet {
namespace {

struct MergeOptions {
  std::vector<std::string> archives;
  PackOptions pack;
  bool json = false;

  void declare(OptionList& list) {
    add_json(list, json);
    list.add("archives", archives, "The archives").required();
    pack.declare(list);
  }
};

int merge(const MergeOptions& options) {
  const Packing packing(options.pack, {options.archives.begin(), options.archives.end()});
  Contents contents = merge_archives(options.archives);
  if (contents.name.empty()) contents.name = fs::path(options.pack.output).stem();
  expect_within_limits(contents);
  warn_of_dropped_signatures(options.archives, options.pack.output);
  announce(options.pack.output, contents, packing.write(contents), options.json);
  return 0;
}

}  // namespace

Verb merge_verb() {
  return make_verb("merge", "Join recordings, the shards of a build, or archives of one release",
                   merge);
}

}  // namespace cubinet
