#include "build/source/sources.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <set>
#include <span>

#include "build/source/python_imports.hpp"

namespace cubinet {
namespace {

void add_map(Hasher& hasher, const std::map<std::string, std::string>& map) {
  hasher.add(std::to_string(map.size()));
  for (const auto& [name, value] : map) hasher.add(name).add(value);
}

// Which of the names that __has_include may ask about are files in the manifest's folders.
class Queries {
 public:
  Queries(std::span<const Sources::Link> links, Snapshot& snapshot)
      : links_(links), snapshot_(snapshot) {}

  // An #include or a query names a file that is not there.
  void note_missing(bool quoted) { (quoted ? quoted_missing_ : angled_missing_) = true; }

  // A digit for each name. Null where the files' content already tells the answers, which keeps
  // the fingerprints that released locks hold. It does not tell them if a file is asked about and
  // not hashed, or if it could be renamed to one of the missing names.
  std::optional<std::string> answers(const std::deque<fs::path>& files, const KernelSpec& kernel,
                                     const std::map<fs::path, Digest>& closure) {
    std::string text;
    for (const auto& [name, value] : kernel.settings.defines) text += "#define X " + value + '\n';
    const Directives defined = scan_directives(text);
    std::vector<std::pair<fs::path, const Directives*>> scanned{{links_[0].folder, &defined}};
    for (const fs::path& file : files)
      scanned.emplace_back(file.parent_path(), &snapshot_.source(file)->directives);
    const bool computed =
        std::ranges::any_of(scanned, [](const auto& each) { return each.second->computes_query; });

    std::string digits;
    bool any_found = false;
    bool ambiguous = false;
    for (const auto& [folder, directives] : scanned) {
      for (const Literal& literal : directives->literals) {
        if (literal.place == Literal::Place::include) continue;
        if (literal.place == Literal::Place::definition && !computed) continue;
        const auto found = find(literal, folder);
        digits += found ? '1' : '0';
        any_found |= found.has_value();
        if (found) {
          ambiguous |= !closure.contains(*found) || (!literal.quoted && angled_missing_);
        } else {
          // Other angle brackets are mostly comparisons and templates.
          ambiguous |= literal.quoted || literal.name.find(' ') == std::string::npos;
        }
      }
    }
    return any_found && (ambiguous || quoted_missing_) ? std::optional(digits) : std::nullopt;
  }

 private:
  // A macro may be used in another file than defines it, so the source's folder counts too.
  std::optional<fs::path> find(const Literal& literal, const fs::path& beside) {
    std::vector<fs::path> folders;
    if (literal.quoted) folders.push_back(beside);
    const bool travels = literal.quoted && literal.place == Literal::Place::definition;
    for (const Sources::Link& link : links_.subspan(travels ? 0 : 1))
      folders.push_back(link.folder);
    for (const fs::path& folder : folders) {
      if (Stamp::of(folder / literal.name) != Stamp{})
        return snapshot_.real_path(folder / literal.name);
    }
    return std::nullopt;
  }

  std::span<const Sources::Link> links_;
  Snapshot& snapshot_;
  bool quoted_missing_ = false;
  bool angled_missing_ = false;
};

}  // namespace

Sources::Sources(const Manifest& manifest, const KernelSpec& kernel, Snapshot& snapshot) {
  links_.push_back({"cubinet_s", kernel.source.parent_path(),
                    manifest.folder / kernel.source.parent_path(), false});
  const auto link = [&](const fs::path& written, bool external) {
    links_.push_back({fmt::format("cubinet_i{}", links_.size() - 1), written,
                      manifest.folder / written, external, true});
  };
  for (const fs::path& folder : kernel.settings.include_dirs) link(folder, false);
  for (const fs::path& folder : kernel.settings.external_include_dirs) link(folder, true);
  source_ = links_[0].name + '/' + kernel.source.filename().string();

  // The fingerprint takes each file's content, in the order the walk meets them, and no path: a
  // folder of outside headers may lie anywhere.
  Hasher fingerprint;
  fingerprint.add("cubinet fingerprint 1");
  // The entries of a module have one fingerprint, so that they are stale together.
  for (const KernelSpec* member : manifest.module_of(kernel)) {
    if (!kernel.module.empty())
      fingerprint.add(kernel.module).add(member->name).add(member->implementation);
    fingerprint.add(member->entry);
    add_map(fingerprint, member->settings.defines);
    add_map(fingerprint, member->constants);
  }
  fingerprint.add(fmt::format("{}", fmt::join(kernel.settings.flags, " ")));
  if (kernel.compiler == CompilerKind::triton) {
    add_map(fingerprint.add("triton"), kernel.signature);
    add_map(fingerprint, kernel.options);
    follow_imports(manifest, kernel, snapshot, fingerprint);
  } else {
    follow_includes(manifest, kernel, snapshot, fingerprint);
  }
  fingerprint_ = fingerprint.finish();
}

void Sources::follow_imports(const Manifest& manifest, const KernelSpec& kernel, Snapshot& snapshot,
                             Hasher& fingerprint) {
  const auto reach = [&](const fs::path& path) {
    const Snapshot::File* file = snapshot.source(path);
    if (file == nullptr) io_failure("read", path);
    snapshot.source(closure_.insert_or_assign(snapshot.real_path(path), file->digest).first->first);
    fingerprint.add(file->digest);
  };
  std::vector<fs::path> folders = kernel.settings.include_dirs;
  for (fs::path& folder : folders) folder = manifest.folder / folder;
  for (const PythonModule& module : imported_modules(manifest.folder / kernel.source, folders)) {
    fingerprint.add(module.name);
    reach(module.file);
  }
  for (const fs::path& file : kernel.depends) reach(manifest.folder / file);
}

void Sources::follow_includes(const Manifest& manifest, const KernelSpec& kernel,
                              Snapshot& snapshot, Hasher& fingerprint) {
  const size_t own_links = 1 + kernel.settings.include_dirs.size();
  // Quoted includes are found beside the name that a file was reached by, not beside its target.
  std::deque<fs::path> files;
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
      files.push_back(path);
    }
    return true;
  };
  const auto reach_listed = [&](const fs::path& written) {
    if (!reach(manifest.folder / written)) io_failure("read", manifest.folder / written);
  };
  reach_listed(kernel.source);
  for (const fs::path& file : kernel.depends) reach_listed(file);
  // As with -include, a name that is no file beside the manifest is looked for as a header.
  for (const fs::path& header : kernel.settings.pre_include) {
    fingerprint.add("pre_include");
    if (reach(manifest.folder / header)) {
      links_.push_back({fmt::format("cubinet_p{}", pre_includes_.size()), header.parent_path(),
                        manifest.folder / header.parent_path(), false});
      pre_includes_.push_back(
          fmt::format("\"{}/{}\"", links_.back().name, header.filename().string()));
      fingerprint.add(snapshot.source(manifest.folder / header)->digest);
      continue;
    }
    fingerprint.add(pre_includes_.emplace_back('<' + header.string() + '>'));
    for (size_t i = 1; i < own_links; ++i) {
      if (reach(links_[i].folder / header)) break;
    }
  }
  Queries queries({links_.data(), own_links}, snapshot);
  // NOLINTNEXTLINE(modernize-loop-convert): the loop adds to `files`.
  for (size_t next = 0; next < files.size(); ++next) {
    const fs::path& includer = files[next];
    for (const Include& include : snapshot.source(includer)->includes) {
      bool found = false;
      for (size_t i = include.quoted ? 0 : 1; i < own_links && (!found || include.next); ++i)
        found |= reach((i == 0 ? includer.parent_path() : links_[i].folder) / include.name);
      if (!found) queries.note_missing(include.quoted);
    }
  }
  if (const auto answers = queries.answers(files, kernel, closure_)) fingerprint.add(*answers);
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
