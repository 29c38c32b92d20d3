#include "cache/compile_cache.hpp"

#include <algorithm>

#include "format/wire.hpp"
#include "system/text.hpp"

namespace cubinet {
namespace {

// Change this whenever the same inputs would give other bytes: the generated source, the slicer,
// or the Artifact record.
constexpr std::string_view kPipeline = "cubinet pipeline 2";
constexpr size_t kReadListsKept = 8;

// The tools are over 100 MB, so each one's digest is kept for as long as its stamp stays.
std::string binary_digest(const fs::path& path, const Store& store) {
  const Stamp stamp = Stamp::of(path);
  if (stamp == Stamp{}) return "absent";
  const Digest key = Hasher().add("binary").add(path.native()).add(encode(stamp)).finish();
  if (auto known = store.get(key)) return *known;
  std::string digest = to_hex(digest_of(read_file(path)));
  const auto settled = std::chrono::system_clock::now() - std::chrono::seconds(2);
  if (std::chrono::nanoseconds(stamp.changed) < settled.time_since_epoch()) store.put(key, digest);
  return digest;
}

Digest artifact_key(const CompileCache::Inputs& inputs, const Instance& instance) {
  Hasher hasher;
  hasher.add(inputs.key).add(instance.entry);
  for (const auto& [name, expression] : instance.constants) hasher.add(name).add(expression);
  return hasher.finish();
}

std::string joined(const std::vector<std::string>& words) {
  return fmt::format("{}", fmt::join(words, " "));
}

// Line information names files by the manifest's relative paths.
std::string debug_folders(const Recipe& recipe) {
  std::string folders;
  for (const Sources::Link& link : recipe.sources->links()) {
    if (recipe.line_info)
      folders += (link.written.is_absolute() ? "/" : link.written.string()) + '\n';
  }
  return folders;
}

}  // namespace

CompileCache::CompileCache(const Store& store, const Toolchain& toolchain, Snapshot& snapshot)
    : store_(store),
      toolchain_(toolchain),
      snapshot_(snapshot),
      host_compiler_(Hasher().add(toolchain.host_version()).add(toolchain.host_macros()).finish()) {
  Hasher hasher;
  hasher.add(toolchain.release()).add(toolchain.implied_options());
  for (const fs::path& binary : toolchain.binaries()) hasher.add(binary_digest(binary, store));
  toolkit_ = hasher.finish();
}

Digest CompileCache::recipe_key(const Recipe& recipe) const {
  return Hasher()
      .add(kPipeline)
      .add(toolkit_)
      .add(host_compiler_)
      .add(recipe.target.name())
      .add(recipe.debug ? "debug" : "release")
      .add(joined(recipe.flags))
      .add(generated_defines(recipe))
      .add(debug_folders(recipe))
      .add(recipe.sources->source())
      .add(shape_of(recipe))
      .finish();
}

Digest CompileCache::shape_of(const Recipe& recipe) const {
  Hasher hasher;
  hasher.add(recipe.sources->shape());
  for (const std::string& name : recipe.sources->queried()) {
    if (toolchain_.has_system_header(name)) hasher.add(name);
  }
  return hasher.finish();
}

std::optional<fs::path> CompileCache::system_path(const Recipe& recipe,
                                                  const std::string& name) const {
  const Sources::Link* link = recipe.sources->link_of(name);
  if (link != nullptr && link->external) return recipe.sources->resolve(name);
  return toolchain_.system_path(name);
}

std::string CompileCache::state_of(const Recipe& recipe, const std::string& name) {
  const auto system = system_path(recipe, name);
  const Snapshot::File* file =
      system ? snapshot_.system_file(*system) : snapshot_.source(recipe.sources->resolve(name));
  std::string state = file == nullptr ? "absent" : to_hex(file->digest);
  if (!system) return state;
  // A new file in an earlier include folder would hide the system header.
  const auto& links = recipe.sources->links();
  const Sources::Link* own = recipe.sources->link_of(name);
  for (size_t i = 1; i < links.size() && &links[i] != own; ++i) {
    if (snapshot_.source(links[i].folder / name.substr(name.find('/') + 1))) state += " hidden";
  }
  return state;
}

CompileCache::Inputs CompileCache::inputs_of(const Recipe& recipe, std::vector<std::string> names) {
  std::string folders;
  for (const Sources::Link& link : recipe.sources->links())
    (folders += link.folder.native()) += link.external ? '\1' : '\0';
  Hasher hasher;
  hasher.add(recipe_key(recipe));
  const std::lock_guard lock(states_mutex_);
  auto& states = states_[folders];
  for (const std::string& name : names) {
    const auto [slot, added] = states.try_emplace(name);
    if (added) slot->second = Hasher().add(name).add(state_of(recipe, name)).finish();
    hasher.add(slot->second);
  }
  return {std::move(names), hasher.finish()};
}

std::vector<std::vector<std::string>> CompileCache::read_lists(const Recipe& recipe) const {
  const auto stored = store_.get(recipe_key(recipe));
  using Lists = std::vector<std::vector<std::string>>;
  return stored ? decode<Lists>(*stored) : Lists();
}

std::vector<CompileCache::Inputs> CompileCache::known_inputs(const Recipe& recipe) {
  std::vector<Inputs> known;
  for (auto& names : read_lists(recipe)) known.push_back(inputs_of(recipe, std::move(names)));
  return known;
}

std::optional<Artifact> CompileCache::find(const Inputs& inputs, const Instance& instance) const {
  const auto stored = store_.get(artifact_key(inputs, instance));
  if (!stored) return std::nullopt;
  return decode<Artifact>(*stored);
}

void CompileCache::add(const Inputs& inputs, const Instance& instance,
                       const Artifact& artifact) const {
  store_.put(artifact_key(inputs, instance), encode(artifact));
}

std::string CompileCache::portable_name(const std::string& read) {
  const std::lock_guard lock(mutex_);
  const auto [slot, added] = portable_names_.try_emplace(read);
  if (added) slot->second = toolchain_.system_name(read).value_or(read);
  return slot->second;
}

CompileCache::Inputs CompileCache::record(const Recipe& recipe,
                                          const std::vector<std::string>& reads,
                                          std::chrono::system_clock::time_point started) {
  const auto edited = [](const fs::path& path) {
    stop("{} changed during the build, so what was compiled from it is not kept. Build again.",
         path.lexically_normal().string());
  };
  for (const auto& [path, digest] : recipe.sources->closure()) {
    if (!snapshot_.unchanged(path)) edited(path);
  }
  std::vector<std::string> names;
  for (const std::string& read : reads) {
    const std::string& name = names.emplace_back(portable_name(read));
    if (const auto system = system_path(recipe, name)) {
      const Snapshot::File* file = snapshot_.system_file(*system);
      if (file == nullptr || file->stamp != Stamp::of(*system) ||
          std::chrono::nanoseconds(file->stamp.changed) > started.time_since_epoch()) {
        edited(*system);
      }
      continue;
    }
    const fs::path path = recipe.sources->resolve(name);
    const fs::path real = fs::weakly_canonical(path);
    const auto covered = recipe.sources->closure().find(real);
    // A manifest may list a folder of the toolkit's, through which its own headers are then found.
    if (covered == recipe.sources->closure().end() && toolchain_.system_name(real)) continue;
    if (covered == recipe.sources->closure().end()) {
      throw CompileFailure{
          fmt::format("the compiler read {}, which no plain #include names, so the lock "
                      "would miss its changes. List it in the kernel's `depends`",
                      path.lexically_normal().string())};
    }
    const Snapshot::File* file = snapshot_.source(path);
    if (file == nullptr || file->digest != covered->second) edited(path);
  }

  const std::lock_guard lock(mutex_);
  auto lists = read_lists(recipe);
  if (std::ranges::find(lists, names) == lists.end()) {
    lists.insert(lists.begin(), names);
    lists.resize(std::min(lists.size(), kReadListsKept));
    store_.put(recipe_key(recipe), encode(lists));
  }
  return inputs_of(recipe, std::move(names));
}

std::map<std::string, std::string> CompileCache::facts(const Recipe& recipe,
                                                       const std::vector<std::string>& names) {
  const auto brief = [](const Digest& digest) { return to_hex(digest).substr(0, 8); };
  std::map<std::string, std::string> facts{
      {"toolkit", fmt::format("{} {}", toolchain_.release(), brief(toolkit_))},
      {"host compiler", toolchain_.host_version() + brief(host_compiler_)},
      {"profile", recipe.debug ? "debug" : "release"},
      {"flags", joined(recipe.flags)},
      {"set of reachable headers", brief(shape_of(recipe))}};
  for (const std::string& name : names) facts["file " + name] = state_of(recipe, name);
  return facts;
}

}  // namespace cubinet
