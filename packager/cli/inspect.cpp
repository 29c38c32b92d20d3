// The verbs that look inside an archive.
#include "build/header/launchers.hpp"
#include "cli/output.hpp"
#include "cli/packing.hpp"
#include "cli/recorded.hpp"
#include "cli/report/recorded.hpp"
#include "cli/report/render.hpp"
#include "cli/verbs.hpp"
#include "common/archive/contents.hpp"
#include "common/output/outputs.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"
#include "format/archive.hpp"
#include "select/selection.hpp"

namespace cubinet {
namespace {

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

std::vector<std::string> faults_of(const Archive& archive, const Trust& trust,
                                   const std::optional<Lock>& lock) {
  if (const auto objection = trust.objection(archive)) return {*objection + ". " + kTrustFix};
  std::vector<std::string> faults = archive.verify();
  if (!faults.empty() || !lock) return faults;
  constexpr const char* kFix = "Give the lock that was written with the archive.";
  if (archive.set().name != lock->name) {
    return {fmt::format("holds set '{}', but the lock is for '{}'. {}", archive.set().name,
                        lock->name, kFix)};
  }
  for (const Entry* entry : archive.entries()) {
    if (!is_stale(*entry, *lock)) continue;
    return {fmt::format("{} is stale: it was built from other sources than the lock. {}",
                        entry->variant.label(), kFix)};
  }
  return {};
}

}  // namespace

int list(const std::string& path, bool json) {
  const auto opened = open_archive(path);
  const Archive& archive = *opened;
  const std::vector<const Entry*> entries = archive.entries();
  const std::vector<PublicKey> signers = naming(path, [&] { return archive.signers(); });
  const std::string signing = signers.empty() ? "" : ", signed by " + keys_text(signers);
  if (json) {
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
    print_json(listing);
    return 0;
  }
  if (!archive.parts().empty()) {
    const uint64_t recorded = print_parts(archive);
    fmt::print("{} {}: a recording of {}, {} packed into {}{}\n", archive.set().name,
               archive.set().version, counted(archive.parts().size(), "part"), size_text(recorded),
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
  fmt::print("{} {}: {}, {} packed into {}{}\n", archive.set().name, archive.set().version,
             counted(entries.size(), "artifact"), size_text(unpacked),
             size_text(archive.file_size()), signing);
  return 0;
}

int report(const std::string& path, const std::string& output, bool markdown, bool force,
           bool json) {
  const Json summary = summarise_archive(path);
  std::string text = json                                  ? json_text(summary)
                     : markdown || output.ends_with(".md") ? render_markdown(summary)
                                                           : render_html(summary);
  if (output.empty()) {
    fmt::print("{}", text);
  } else {
    Outputs({path}, force).claim(output, kReportOutput, [&] { return text; }).write(text);
  }
  return 0;
}

int write_header(const std::string& path, const std::string& output, const std::string& scope,
                 bool force) {
  const std::string text = launchers_for(*open_archive(path), scope);
  Outputs({path}, force).claim(output, kHeaderOutput).write(text);
  return 0;
}

int verify(const StartArguments& arguments, bool json) {
  std::optional<Lock> lock;
  if (!arguments.lock.empty()) lock = read_lock(arguments.lock);
  Trust trust;
  trust.demand(read_public_keys(arguments.trust), "--trust");
  if (lock) trust.demand(lock->trusted, "the lock");
  Json faults = Json::array();
  for (const std::string& path : arguments.archives) {
    std::vector<std::string> found;
    try {
      found = faults_of(Archive(Storage::file(path)), trust, lock);
    } catch (const Error& error) {
      found = {error.what()};
    }
    for (const std::string& fault : found) {
      faults.push_back({{"archive", path}, {"fault", fault}});
      fmt::print(stderr, "cubinet: {}: {}\n", path, fault);
    }
    if (found.empty() && !json) fmt::print("{}: ok\n", path);
  }
  if (json) print_json({{"ok", faults.empty()}, {"faults", faults}});
  return faults.empty() ? 0 : 1;
}

}  // namespace cubinet
