#include "record/migration.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "common/system/text.hpp"
#include "record/placeholders.hpp"

namespace cubinet {
namespace {

void list_only_recorded_files(const CacheEntry& entry, std::string& content) {
  nlohmann::ordered_json group = nlohmann::ordered_json::parse(content, nullptr, false);
  if (!group.contains("child_paths")) return;
  auto kept = nlohmann::ordered_json::object();
  for (const auto& [name, path] : group["child_paths"].items()) {
    const std::string ending = '/' + name;
    const auto is_it = [&](const RecordedFile& file) { return file.path.ends_with(ending); };
    if (std::ranges::any_of(entry.files, is_it)) kept[name] = path;
  }
  if (kept.size() == group["child_paths"].size()) return;
  group["child_paths"] = kept;
  content = group.dump();
}

}  // namespace

void migrate_file(const CacheEntry& entry, const RecordedFile& file, Installation& installation,
                  std::string& content) {
  if (file.order != 0) return;  // every later release counts from 1
  const fs::path name = fs::path(file.path).filename();
  if (entry.kind == "kernel" && name.native().starts_with("__grp__"))
    list_only_recorded_files(entry, content);
  if (!contains(".json .py .txt .cu ", name.extension().native() + ' ') || !name.has_extension())
    return;
  for (const Package& package : known_packages()) {
    const std::string folder = installation.folder(package.name);
    // A quote or a backslash would end a JSON string early. No JIT reads these paths on a hit.
    if (!folder.empty() && folder.find_first_of("\"'\\") == std::string::npos)
      replace_all(content, package_placeholder(package.name), folder);
  }
}

std::optional<std::string> first_stamp_path(const Jit& jit, const CacheEntry& entry) {
  if (jit.name != "flashinfer" || entry.key.empty()) return std::nullopt;
  return fs::path(entry.files[0].path).replace_filename("cubinet-stamp.txt");
}

}  // namespace cubinet
