#include "build/source/external.hpp"

#include <set>

#include "build/source/python_imports.hpp"

namespace cubinet {
namespace {

std::vector<fs::path> reachable_headers(const Sources& sources,
                                        const std::vector<fs::path>& folders, Snapshot& snapshot) {
  std::vector<fs::path> files;
  std::set<fs::path> reached;
  const auto reach = [&](const fs::path& path) {
    if (snapshot.source(path) == nullptr) return false;
    const fs::path name = snapshot.real_path(path.parent_path()) / path.filename();
    if (reached.insert(name).second) files.push_back(name);
    return true;
  };
  const auto search = [&](const std::string& name, bool every_folder) {
    for (const fs::path& folder : folders) {
      if (reach(folder / name) && !every_folder) break;
    }
  };
  reach(sources.resolve(sources.source()));
  for (const std::string& spelt : sources.pre_includes()) {
    const std::string name = spelt.substr(1, spelt.size() - 2);
    if (spelt.starts_with('<')) {
      search(name, false);
    } else {
      reach(sources.resolve(name));
    }
  }
  for (const auto& [file, digest] : sources.closure()) reach(file);
  // NOLINTNEXTLINE(modernize-loop-convert): the loop adds to `files`.
  for (size_t next = 0; next < files.size(); ++next) {
    for (const Include& include : snapshot.source(files[next])->includes) {
      const bool beside = include.quoted && reach(files[next].parent_path() / include.name);
      if (!beside || include.next) search(include.name, include.next);
    }
  }
  return files;
}

}  // namespace

std::optional<Digest> external_digest(const KernelSpec& kernel, const Sources& sources,
                                      Snapshot& snapshot) {
  if (kernel.settings.external_include_dirs.empty()) return std::nullopt;
  std::vector<fs::path> folders;
  for (const Sources::Link& link : sources.links()) {
    if (link.searched) folders.push_back(link.folder);
  }
  std::vector<fs::path> files;
  if (kernel.compiler == CompilerKind::triton) {
    for (const PythonModule& module : imported_modules(sources.resolve(sources.source()), folders))
      files.push_back(module.file);
  } else {
    files = reachable_headers(sources, folders, snapshot);
  }
  // The order in which the files were met can depend on the paths of the closure.
  std::set<std::pair<std::string, Digest>> contents;
  for (const fs::path& file : files) {
    const Snapshot::File* read = snapshot.source(file);
    if (read != nullptr && !sources.closure().contains(snapshot.real_path(file)))
      contents.emplace(file.filename(), read->digest);
  }
  if (contents.empty()) return std::nullopt;
  Hasher hasher;
  for (const auto& [name, digest] : contents) hasher.add(name).add(digest);
  return hasher.finish();
}

}  // namespace cubinet
