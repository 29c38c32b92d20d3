// `cubinet diff`: shows what changed between two archives.
#include <fmt/ranges.h>

#include <map>

#include "cli/output.hpp"
#include "cli/recorded.hpp"
#include "cli/verbs.hpp"
#include "common/archive/contents.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

struct DiffOptions {
  std::vector<std::string> archives;
  bool json = false;

  void declare(OptionList& list) {
    add_json(list, json);
    list.add("archives", archives, "The old one, then the new").required().exactly(2);
  }
};

struct Compared {
  const Entry* entry = nullptr;
  const Module* module = nullptr;

  Json figures() const {
    return {{"size", module->size},
            {"registers", entry->compiled.registers},
            {"spill_bytes", entry->compiled.spill_bytes}};
  }
};

std::vector<std::string> differences(const Compared& before, const Compared& after) {
  const Compiled& a = before.entry->compiled;
  const Compiled& b = after.entry->compiled;
  std::vector<std::string> found;
  if (before.module->digest != after.module->digest) found.emplace_back("code");
  if (before.entry->fingerprint != after.entry->fingerprint) found.emplace_back("sources");
  // An archive may have no types, which is no change in the kernel.
  const bool typed = !a.argument_types.empty() && !b.argument_types.empty();
  const bool has_fields = !a.argument_fields.empty() && !b.argument_fields.empty();
  if (a.argument_sizes != b.argument_sizes ||
      (has_fields && a.argument_fields != b.argument_fields) ||
      (typed && a.argument_types != b.argument_types))
    found.emplace_back("arguments");
  if (a.constants != b.constants) found.emplace_back("constants");
  if (a.toolkit != b.toolkit) found.emplace_back("toolkit");
  if (a.debug != b.debug) found.emplace_back("profile");
  if (before.entry->supports != after.entry->supports) found.emplace_back("targets");
  return found;
}

// "32", or "32 -> 40".
std::string figure(const Json& row, const char* name) {
  const Json& before = row.contains("before") ? row["before"][name] : row[name];
  const Json& after = row.contains("after") ? row["after"][name] : row[name];
  return before == after ? after.dump() : before.dump() + " -> " + after.dump();
}

int diff(const DiffOptions& options) {
  const std::string& before_path = options.archives[0];
  const std::string& after_path = options.archives[1];
  const Contents contents[] = {read_contents(before_path), read_contents(after_path)};
  std::map<std::pair<std::string, std::string>, std::array<Compared, 2>> pairs;
  for (const int i : {0, 1}) {
    for (const Entry& entry : contents[i].entries) {
      pairs[{entry.variant.key(), entry.target}][i] = {&entry, &contents[i].modules[entry.blob]};
    }
  }
  Json result{{"added", Json::array()}, {"removed", Json::array()}, {"changed", Json::array()}};
  std::vector<std::vector<std::string>> rows{
      {"", "target", "bytes", "registers", "spill", "variant"}};
  for (const auto& [key, sides] : pairs) {
    const auto& [before, after] = sides;
    const Compared& present = after.entry != nullptr ? after : before;
    const char* kind = before.entry == nullptr  ? "added"
                       : after.entry == nullptr ? "removed"
                                                : "changed";
    Json row = artifact_json(present.entry->variant, key.second);
    std::string label = present.entry->variant.label();
    if (before.entry != nullptr && after.entry != nullptr) {
      const std::vector<std::string> changes = differences(before, after);
      if (changes.empty()) continue;
      row.update({{"changes", changes}, {"before", before.figures()}, {"after", after.figures()}});
      label += fmt::format(" ({})", fmt::join(changes, ", "));
    } else {
      row.update(present.figures());
    }
    rows.push_back({kind, key.second, figure(row, "size"), figure(row, "registers"),
                    figure(row, "spill_bytes"), label});
    result[kind].push_back(std::move(row));
  }
  size_t unchanged = pairs.size() + 1 - rows.size();
  if (!contents[0].parts.empty() || !contents[1].parts.empty()) {
    const Json recorded = diff_recordings(contents[0], contents[1]);
    if (!options.json) print_recording_diff(recorded);
    for (const char* change : {"added", "removed", "changed"}) {
      result[change].insert(result[change].end(), recorded[change].begin(), recorded[change].end());
    }
    unchanged += recorded["unchanged"].get<size_t>();
    result["requirements"] = recorded["requirements"];
  }
  const uint64_t sizes[] = {fs::file_size(before_path), fs::file_size(after_path)};
  if (options.json) {
    result.update(
        {{"unchanged", unchanged}, {"size", {{"before", sizes[0]}, {"after", sizes[1]}}}});
    print_json(result);
    return 0;
  }
  if (rows.size() > 1) print_table(rows);
  print_text(stdout, "{} added, {} removed, {} changed, {} unchanged; {} -> {}\n",
             result["added"].size(), result["removed"].size(), result["changed"].size(), unchanged,
             size_text(sizes[0]), size_text(sizes[1]));
  return 0;
}

}  // namespace

Verb diff_verb() { return make_verb("diff", "Show what changed between two archives", diff); }

}  // namespace cubinet
