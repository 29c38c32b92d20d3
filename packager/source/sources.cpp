#include "source/sources.hpp"

#include <deque>
#include <ranges>
#include <set>

namespace cubinet {
namespace {

void add_map(Hasher& hasher, const std::map<std::string, std::string>& map) {
  hasher.add(std::to_string(map.size()));
  for (const auto& [name, value] : map) hasher.add(name).add(value);
}

}  // namespace

Sources::Sources(const Manifest& manifest, const KernelSpec& kernel, Snapshot& snapshot) {
  links_.push_back({"cubinet_s", kernel.source.parent_path(),
                    manifest.folder / kernel.source.parent_path(), false});
  const auto link = [&](const fs::path& written, bool external) {
    links_.push_back({fmt::format("cubinet_i{}", links_.size() - 1), written,
                      manifest.folder / written, external});
  };
  for (const fs::path& folder : kernel.settings.include_dirs) link(folder, false);
  const size_t own_links = links_.size();
  for (const fs::path& folder : kernel.settings.external_include_dirs) link(folder, true);
  source_ = links_[0].name + '/' + kernel.source.filename().string();

  // The fingerprint takes each file's content, in the order the walk meets them, and no path: a
  // folder of outside headers may lie anywhere.
  Hasher fingerprint;
  Hasher shape;
  fingerprint.add("cubinet fingerprint 1").add(kernel.entry);
  add_map(fingerprint, kernel.settings.defines);
  add_map(fingerprint, kernel.constants);
  fingerprint.add(fmt::format("{}", fmt::join(kernel.settings.flags, " ")));

  // Quoted includes are found beside the name that a file was reached by, not beside its target.
  std::deque<fs::path> pending;
  std::set<fs::path> reached;
  const auto reach = [&](const fs::path& path) {
    const Snapshot::File* file = snapshot.source(path);
    if (file == nullptr) return false;
    const fs::path name = snapshot.real_path(path.parent_path()) / path.filename();
    if (reached.insert(name).second) {
      // Stamped now under its canonical name too, by which edits are checked for later.
      snapshot.source(
          closure_.insert_or_assign(snapshot.real_path(name), file->digest).first->first);
      fingerprint.add(file->digest);
      hides_alignment_warning_ |= file->hides_alignment_warning;
      pending.push_back(path);
    }
    return true;
  };
  const auto reach_listed = [&](const fs::path& written) {
    if (!reach(manifest.folder / written)) io_failure("read", manifest.folder / written);
  };
  reach_listed(kernel.source);
  for (const fs::path& file : kernel.depends) {
    reach_listed(file);
    shape.add(file.filename().native());
  }
  for (; !pending.empty(); pending.pop_front()) {
    const fs::path& includer = pending.front();
    for (const Include& include : snapshot.source(includer)->includes) {
      if (include.query) queried_.insert(include.name);
      for (size_t i = include.quoted ? 0 : 1; i < own_links; ++i) {
        if (!reach((i == 0 ? includer.parent_path() : links_[i].folder) / include.name)) continue;
        shape.add(include.name).add(std::to_string(i));
        if (!include.next) break;
      }
    }
  }
  // A computed #include finds a `depends` file by a name that is not known here, so any file of
  // the same base name could come to hide it.
  for (const fs::path& file : kernel.depends) {
    fs::path tail;
    for (auto part = file.end(); part != file.begin();) {
      tail = tail.empty() ? *--part : *--part / tail;
      for (const Link& each : links_) shape.add(snapshot.source(each.folder / tail) ? "1" : "0");
    }
  }
  for (const Link& external : links_ | std::views::drop(own_links)) {
    for (const std::string& name : queried_) {
      if (snapshot.system_file(external.folder / name)) shape.add(name).add(external.name);
    }
  }
  fingerprint_ = fingerprint.finish();
  shape_ = shape.finish();
}

const Sources::Link* Sources::link_of(std::string_view name) const {
  for (const Link& link : links_) {
    if (name.starts_with(link.name + '/')) return &link;
  }
  return nullptr;
}

fs::path Sources::resolve(std::string_view name) const {
  const Link* link = link_of(name);
  return link == nullptr ? name : link->folder / name.substr(link->name.size() + 1);
}

std::vector<Sources> scan_sources(const Manifest& manifest, Snapshot& snapshot) {
  std::vector<Sources> sources;
  sources.reserve(manifest.kernels.size());
  for (const KernelSpec& kernel : manifest.kernels)
    sources.emplace_back(manifest, kernel, snapshot);
  return sources;
}

Lock make_lock(const Manifest& manifest, const std::vector<Sources>& sources) {
  Lock lock{manifest.name, manifest.version, {}};
  for (size_t i = 0; i < sources.size(); ++i) {
    const KernelSpec& kernel = manifest.kernels[i];
    lock.items[{kernel.name, kernel.implementation}] = {kernel.targets, sources[i].fingerprint()};
  }
  return lock;
}

}  // namespace cubinet
