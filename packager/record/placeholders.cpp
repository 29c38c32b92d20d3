#include "record/placeholders.hpp"

#include <algorithm>

#include "common/system/text.hpp"

namespace cubinet {

const std::string& root_placeholder() {
  static const std::string placeholder = [] {
    std::string text = "/@cubinet-caches@";
    text.resize(kRootLength, '_');
    return text;
  }();
  return placeholder;
}

std::string package_placeholder(const std::string& package) { return "/@cubinet-" + package + '@'; }

Placeholders::Placeholders(const std::vector<std::string>& packages, Installation& installation) {
  for (const std::string& package : packages) {
    const fs::path folder = installation.folder(package);
    if (!folder.empty()) folders_.emplace_back(folder, package_placeholder(package));
  }
  // One package may lie inside another.
  std::ranges::sort(folders_, std::greater());
}

bool Placeholders::hide(std::string& content, const fs::path& root, bool is_text) const {
  bool found = contains(content, root.native());
  replace_all(content, root.native(), root_placeholder());
  if (!is_text) return found;
  for (const auto& [folder, placeholder] : folders_) {
    found = found || contains(content, folder);
    replace_all(content, folder, placeholder);
  }
  return found;
}

void Placeholders::fill(std::string& content, const fs::path& root, bool is_text) const {
  replace_all(content, root_placeholder(), root.native());
  if (!is_text) return;
  for (const auto& [folder, placeholder] : folders_) {
    // A quote or a backslash would end a JSON string early. No JIT reads these paths on a hit.
    if (folder.find_first_of("\"'\\") == std::string::npos) {
      replace_all(content, placeholder, folder);
    }
  }
}

Digest Placeholders::digest() const {
  Hasher hasher;
  for (const auto& [folder, placeholder] : folders_) hasher.add(folder).add(placeholder);
  return hasher.finish();
}

bool is_text_file(std::string_view path) {
  return path.ends_with(".json") || path.ends_with(".py") || path.ends_with(".txt") ||
         path.ends_with(".cu");
}

}  // namespace cubinet
