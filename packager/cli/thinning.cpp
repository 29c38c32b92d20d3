#include "cli/thinning.hpp"

#include "cli/output.hpp"
#include "common/archive/recording.hpp"
#include "common/system/failure.hpp"
#include "record/requirements.hpp"
#include "record/usage.hpp"

namespace cubinet {
namespace {

// Hardware does not count, so that a machine with no GPU can do this for a whole fleet.
void keep_fitting(Contents& contents, const std::string& python) {
  const Store store(recordings_home("").parent_path());
  Installation installation(choose_python(python, {}), known_packages(), store);
  std::vector<bool> fits;
  fits.reserve(contents.parts.size());
  for (Part part : contents.parts) {
    std::erase_if(part.requirements, is_hardware);
    const std::string reason = misfit(part, installation);
    if (!reason.empty()) say(fmt::format("dropped a part of {}: {}", label_of(part), reason));
    fits.push_back(reason.empty());
  }
  keep_recorded(contents, [&](const CacheEntry& entry) { return fits[entry.part]; });
}

void add_used(const std::string& report, std::set<std::string>& used) {
  constexpr uint64_t kLargestReport = 256 << 20;
  const Json json = Json::parse(read_file(report, kLargestReport), nullptr, false);
  const Json ids = json.is_object() ? json.value("used", Json()) : Json();
  if (!ids.is_array() || !std::ranges::all_of(ids, &Json::is_string))
    stop("{} does not say which entries were used. Write it with `cubinet run --misses`.", report);
  for (const Json& id : ids) used.insert(id.get<std::string>());
}

// A JIT may only ask whether its other data exists, so that stays for as long as the JIT is used.
void keep_used(Contents& contents, const std::vector<std::string>& reports) {
  std::set<std::string> used;
  for (const std::string& report : reports) add_used(report, used);
  const auto jit_of = [&](const CacheEntry& entry) { return label_of(contents.parts[entry.part]); };
  const auto is_used = [&](const CacheEntry& entry) {
    return used.contains(entry_id(jit_of(entry), entry));
  };
  std::set<std::string> jits;
  for (const CacheEntry& entry : contents.cache_entries) {
    if (is_used(entry)) jits.insert({jit_of(entry), kBytecodeJit});
  }
  keep_recorded(contents, [&](const CacheEntry& entry) {
    return entry.kind == kData ? jits.contains(jit_of(entry)) : is_used(entry);
  });
}

}  // namespace

void ThinningOptions::declare(OptionList& list) {
  list.add("--fitting", fitting, "Keep a recording's parts that fit the installed packages");
  list.add("--python", python, "The Python that has those packages").needs("--fitting");
  list.add("--used", reports, "Keep the entries used in this report of --misses; may be repeated");
}

void thin_out(Contents& contents, const ThinningOptions& options) {
  if (options.fitting) keep_fitting(contents, options.python);
  if (!options.reports.empty()) keep_used(contents, options.reports);
}

}  // namespace cubinet
