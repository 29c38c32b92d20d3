// `cubinet merge`: joins archives into one.
#include "common/archive/merge.hpp"
#include "cli/packing.hpp"
#include "cli/verbs.hpp"
#include "record/fleet/sources.hpp"
#include "record/home.hpp"
#include "record/limits.hpp"
#include "select/catalog.hpp"

namespace cubinet {
namespace {

struct MergeOptions {
  std::vector<std::string> archives;
  PackOptions pack;
  int timeout = 600;
  bool json = false;

  void declare(OptionList& list) {
    add_json(list, json);
    list.add("archives", archives, "Archives, folders of them, or addresses").required();
    pack.declare(list);
    pack.key.declare(list);
    add_timeout(list, timeout);
  }
};

using Inputs = std::vector<std::shared_ptr<const Archive>>;

Inputs fetch_all(const Address& source, const MergeOptions& options) {
  Fetched fetched = fetch(source, {.home = recordings_home(""),
                                   .trust = Trust::of_environment(),
                                   .timeout = std::chrono::seconds(options.timeout),
                                   .requirements = {kAllFolders},
                                   .is_wanted = [](const Archive&) { return true; }});
  for (const auto& [label, reason] : fetched.failures) stop("cannot fetch {}: {}.", label, reason);
  return std::move(fetched.archives);
}

int merge(const MergeOptions& options) {
  const Packing packing(options.pack, {options.archives.begin(), options.archives.end()});
  Inputs inputs;
  for (const std::string& text : options.archives) {
    const Address source(text);
    const size_t before = inputs.size();
    if (is_mirrored(source))
      std::ranges::move(fetch_all(source, options), std::back_inserter(inputs));
    for (const std::string& file :
         source.is_path() ? archives_at(text) : std::vector<std::string>())
      inputs.push_back(open_archive(file, Trust::of_environment()));
    if (inputs.size() == before) stop("{} holds no *.cubinet file. Check it.", source.label());
  }
  Contents contents = merge_archives(inputs);
  if (contents.name.empty()) contents.name = fs::path(options.pack.output).stem();
  expect_within_limits(contents);
  for (const auto& input : inputs) packing.warn_of_dropped_signature(*input);
  announce(options.pack.output, contents, packing.write(contents), options.json);
  return 0;
}

}  // namespace

Verb merge_verb() {
  return make_verb("merge", "Join recordings, the shards of a build, or archives of one release",
                   merge);
}

}  // namespace cubinet
