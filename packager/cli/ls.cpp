// `cubinet ls`: lists an archive's artifacts, or a recording's parts.
#include "cli/output.hpp"
#include "cli/recorded.hpp"
#include "cli/report/recorded.hpp"
#include "cli/verbs.hpp"
#include "common/archive/contents.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"
#include "record/wording.hpp"
#include "select/selection.hpp"

namespace cubinet {
namespace {

struct LsOptions {
  std::string archive;
  bool json = false;

  void declare(OptionList& list) {
    add_json(list, json);
    list.add("archive", archive, "The archive").required();
  }
};

Json entry_json(const Archive& archive, const Entry& entry) {
  const Compiled& compiled = entry.compiled;
  Json constants = Json::object();
  for (const Constant& constant : compiled.constants) constants[constant.name] = constant.value;
  const bool typed = compiled.argument_types.size() == compiled.argument_sizes.size();
  Json json = artifact_json(entry.variant, entry.target);
  json.update({{"symbol", compiled.symbol},
               {"size", archive.blob(entry.blob).size},
               {"constants", constants},
               {"argument_sizes", compiled.argument_sizes},
               {"argument_types", typed ? Json(compiled.argument_types) : Json()},
               {"registers", compiled.registers},
               {"stack_bytes", compiled.stack_bytes},
               {"spill_bytes", compiled.spill_bytes},
               {"static_shared", compiled.static_shared},
               {"toolkit", version_text(compiled.toolkit)},
               {"ptx_version", version_text(compiled.ptx_version)},
               {"profile", compiled.debug ? "debug" : "release"},
               {"fingerprint", to_hex(entry.fingerprint)}});
  if (const std::string& path = archive.blob(entry.blob).path; !path.empty()) json["path"] = path;
  if (!entry.module.empty()) json["module"] = entry.module;
  return json;
}

int list_archive(const LsOptions& options) {
  const auto opened = open_archive(options.archive);
  const Archive& archive = *opened;
  const std::vector<const Entry*> entries = archive.entries();
  const std::vector<PublicKey> signers = naming(options.archive, [&] { return archive.signers(); });
  const std::string signing = signers.empty() ? "" : ", signed by " + keys_text(signers);
  if (options.json) {
    Json artifacts = Json::array();
    for (const Entry* entry : entries) artifacts.push_back(entry_json(archive, *entry));
    Json listing{{"name", archive.set().name},
                 {"version", archive.set().version},
                 {"format", kFormatVersion},
                 {"size", archive.file_size()}};
    if (const auto& shard = archive.shard()) listing["shard"] = {shard->index, shard->count};
    if (!signers.empty()) listing["signed_by"] = keys_json(signers);
    listing["artifacts"] = std::move(artifacts);
    if (!archive.parts().empty()) listing["parts"] = summarise_parts(archive);
    for (const Origin& origin : archive.origins())
      listing["origins"].push_back({{"command", origin.command}, {"time", origin.time}});
    print_json(listing);
    return 0;
  }
  const SetInfo& set = archive.set();
  const std::string title = set.version.empty() ? set.name : set.name + ' ' + set.version;
  if (!archive.parts().empty()) {
    const uint64_t recorded = print_parts(archive);
    for (const Origin& origin : archive.origins())
      print_text(stdout, "recorded on {}: {}\n", time_text(origin), origin.command);
    print_text(stdout, "{}: a recording of {}, {} packed into {}{}\n", title,
               counted(archive.parts().size(), "part"), size_text(recorded),
               size_text(archive.file_size()), signing);
    if (entries.empty()) return 0;
  }
  std::vector<std::vector<std::string>> rows{{"target", "size", "registers", "variant"}};
  uint64_t unpacked = 0;
  for (const Entry* entry : entries) {
    unpacked += archive.blob(entry->blob).size;
    rows.push_back({entry->target, size_text(archive.blob(entry->blob).size),
                    std::to_string(entry->compiled.registers),
                    entry->variant.label() + (entry->compiled.debug ? " (debug)" : "")});
  }
  print_table(rows);
  print_text(stdout, "{}: {}, {} packed into {}{}\n", title, counted(entries.size(), "artifact"),
             size_text(unpacked), size_text(archive.file_size()), signing);
  return 0;
}

}  // namespace

Verb ls_verb() { return make_verb("ls", "List an archive's artifacts", list_archive); }

}  // namespace cubinet
