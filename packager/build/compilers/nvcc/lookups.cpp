#include "build/compilers/nvcc/lookups.hpp"

#include <algorithm>

namespace cubinet {
namespace {

std::string folder_of(const std::string& name) { return name.substr(0, name.rfind('/') + 1); }

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored) && !fs::is_directory(path, ignored);
}

// Numbers each value by the first that was equal to it.
template <typename Value>
std::string first_equal(std::map<Value, size_t>& seen, const Value& value) {
  return std::to_string(seen.try_emplace(value, seen.size()).first->second) + ' ';
}

}  // namespace

fs::path Lookups::path_of(const Sources& sources, const std::string& name) const {
  const auto system = toolchain_.system_path(name);
  return system ? *system : sources.resolve(name);
}

const Snapshot::File* Lookups::file(const Sources& sources, const std::string& name) {
  const Sources::Link* link = sources.link_of(name);
  const fs::path path = path_of(sources, name);
  return link != nullptr && !link->external ? snapshot_.source(path) : snapshot_.system_file(path);
}

std::vector<std::string> Lookups::roots(const Sources& sources, const Watch& watch) const {
  std::vector<std::string> names = toolchain_.system_folder_names();
  for (const Sources::Link& link : sources.links()) names.push_back(link.name + '/');
  names.insert(names.end(), watch.folders.begin(), watch.folders.end());
  return names;
}

const Directives& Lookups::directives(const fs::path& path) {
  const std::lock_guard lock(mutex_);
  const auto [slot, added] = directives_.try_emplace(path);
  if (added) slot->second = scan_directives(try_read_file(path).value_or(""));
  return slot->second;
}

bool Lookups::existed(const fs::path& path) {
  const std::lock_guard lock(mutex_);
  const auto [slot, added] = existed_.try_emplace(path);
  if (added) slot->second = is_file(path);
  return slot->second;
}

Watch Lookups::watch(const Recipe& recipe, const Preprocessed& preprocessed) {
  const Sources& sources = *recipe.sources;
  Watch watch{preprocessed.reads};
  // A quoted name is also looked for beside the file that has it.
  std::set<std::string> searched(preprocessed.search_folders.begin(),
                                 preprocessed.search_folders.end());
  for (const Read& read : watch.reads) searched.insert(folder_of(read.name));
  std::vector<std::string> listed = roots(sources, watch);
  for (const std::string& folder : searched) {
    const auto covers = [&](const std::string& root) {
      return folder.starts_with(root) && !leaves_listing(folder.substr(root.size()));
    };
    if (folder.empty() || std::ranges::any_of(listed, covers)) continue;
    watch.folders.push_back(listed.emplace_back(folder));
  }

  std::set<std::string> probes;
  const auto add_probes = [&](const Directives& found, const std::string& includer) {
    watch.unbounded |= found.computes_outside_path;
    for (const Literal& literal : found.literals) {
      if (!leaves_listing(literal.name)) continue;
      if (literal.name.starts_with('/')) {
        probes.insert(literal.name);
      } else if (literal.place == Literal::Place::definition) {
        for (const std::string& folder : searched) probes.insert(folder + literal.name);
      } else {
        probes.insert(folder_of(includer) + literal.name);
        for (const auto& folder : preprocessed.search_folders) probes.insert(folder + literal.name);
      }
    }
  };
  for (const Read& read : watch.reads)
    add_probes(directives(path_of(sources, read.name)), read.name);
  add_probes(scan_directives(generated_defines(recipe) + preprocessed.command_line), "");
  watch.probes.assign(probes.begin(), probes.end());

  std::set<Listings::SizeAndTime> sizes_and_times;
  std::set<fs::path> paths;
  for (const Read& read : watch.reads) {
    const fs::path& path = *paths.insert(path_of(sources, read.name)).first;
    sizes_and_times.insert(Listings::size_and_time(path));
  }
  const auto add_twin = [&](const std::string& name) {
    if (paths.insert(path_of(sources, name)).second) watch.twins.push_back(name);
  };
  for (const std::string& root : listed) {
    for (const std::string& name :
         listings_.files_matching(path_of(sources, root), sizes_and_times))
      add_twin(root + name);
  }
  for (const std::string& probe : watch.probes) {
    if (sizes_and_times.contains(Listings::size_and_time(path_of(sources, probe)))) add_twin(probe);
  }
  return watch;
}

Digest Lookups::contents(const Sources& sources, const Watch& watch) {
  std::string states;
  for (const Read& read : watch.reads) {
    const Snapshot::File* found = file(sources, read.name);
    (states += read.name) += '\0';
    states += bytes_of(found == nullptr ? Digest{} : found->digest);
  }
  return digest_of(states);
}

std::optional<Digest> Lookups::surroundings(const Sources& sources, const Watch& watch) {
  if (watch.unbounded) return std::nullopt;
  std::string state = toolchain_.host_setup();
  // The preprocessor searches a folder once, however often it is named.
  std::map<std::string, size_t> folders;
  for (const std::string& root : roots(sources, watch)) {
    const fs::path path = path_of(sources, root);
    const auto names = listings_.digest(path);
    if (!names) return std::nullopt;
    (state += root) += bytes_of(*names);
    state += first_equal(folders, listings_.real_path(path));
  }
  for (const std::string& probe : watch.probes)
    state += existed(path_of(sources, probe)) ? '1' : '0';

  // To gcc two files are one if they have the same content and time; to clang, the same inode.
  std::map<std::tuple<Digest, uint64_t, int64_t>, size_t> copies;
  std::map<std::pair<uint64_t, uint64_t>, size_t> inodes;
  const auto add_identity = [&](const std::string& name) {
    static const Snapshot::File absent;
    const Snapshot::File* found = file(sources, name);
    const Snapshot::File& seen = found == nullptr ? absent : *found;
    state += first_equal(copies, {seen.digest, seen.stamp.size, seen.stamp.modified});
    state += first_equal(inodes, {seen.stamp.device, seen.stamp.inode});
  };
  for (const Read& read : watch.reads) add_identity(read.name);
  for (const std::string& twin : watch.twins) add_identity(twin);
  return digest_of(state);
}

bool Lookups::unchanged_since(const Sources& sources, const Watch& watch, int64_t time) {
  const auto listed = [&](const std::string& root) {
    return listings_.unchanged_since(path_of(sources, root), time);
  };
  const auto probed = [&](const std::string& probe) {
    const fs::path path = path_of(sources, probe);
    return existed(path) == is_file(path) && Stamp::of(path).changed < time;
  };
  const auto stamped = [&](const std::string& twin) {
    const Snapshot::File* found = file(sources, twin);
    return found == nullptr ||
           (found->stamp == Stamp::of(path_of(sources, twin)) && found->stamp.changed < time);
  };
  return std::ranges::all_of(roots(sources, watch), listed) &&
         std::ranges::all_of(watch.probes, probed) && std::ranges::all_of(watch.twins, stamped);
}

}  // namespace cubinet
