#include "build/compilers/nvcc/input_cache.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "build/compilers/tools.hpp"
#include "common/system/text.hpp"
#include "format/wire.hpp"

namespace cubinet {
namespace {

// Change this whenever the same inputs would give other bytes: the generated source or the slicer.
constexpr std::string_view kPipeline = "cubinet pipeline 4";
constexpr size_t kRunsKept = 16;

std::string with_spaces(const std::vector<std::string>& words) {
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

int64_t now() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

InputCache::InputCache(const Store& store, const Toolchain& toolchain, Snapshot& snapshot,
                       const std::vector<fs::path>& outputs)
    : store_(store),
      toolchain_(toolchain),
      snapshot_(snapshot),
      lookups_(toolchain, snapshot, outputs),
      host_compiler_(Hasher()
                         .add(toolchain.host_version())
                         .add(toolchain.host_macros())
                         .add(with_spaces(toolchain.passed_variables()))
                         .finish()) {
  Hasher hasher;
  hasher.add(toolchain.release()).add(toolchain.implied_options());
  for (const fs::path& binary : toolchain.binaries()) hasher.add(binary_digest(binary, store));
  toolkit_ = hasher.finish();
}

Digest InputCache::recipe_key(const Recipe& recipe) const {
  return Hasher()
      .add(kPipeline)
      .add(toolkit_)
      .add(host_compiler_)
      .add(recipe.target.name())
      .add(recipe.debug ? "debug" : "release")
      .add(with_spaces(recipe.flags))
      .add(generated_defines(recipe))
      .add(debug_folders(recipe))
      .add(recipe.sources->source())
      .add(with_spaces(recipe.sources->pre_includes()))
      .finish();
}

std::vector<InputCache::Run> InputCache::runs_of(const Recipe& recipe) const {
  const auto stored = store_.get(recipe_key(recipe));
  return stored ? decode<std::vector<Run>>(*stored) : std::vector<Run>();
}

// A file in `include_dirs` that takes the place of one of the toolkit's, for the toolkit's own
// #include, counts as the toolkit's does. So does whatever it brings in.
std::vector<std::string> InputCache::own_files(const Sources& sources, const Watch& watch) {
  const auto replaces_one = [&](const std::string& name) {
    const std::string included = name.substr(name.find('/') + 1);
    return toolchain_.system_header(included).has_value() ||
           std::ranges::any_of(sources.links(), [&](const Sources::Link& link) {
             return link.external && snapshot_.system_file(link.folder / included) != nullptr;
           });
  };
  std::set<std::string_view> outside;
  std::set<std::string_view> replacing;
  std::vector<std::string> own;
  for (const Read& read : watch.reads) {
    const Sources::Link* link = sources.link_of(read.name);
    const bool from_outside = outside.contains(read.includer);
    if (link != nullptr ? link->external
                        : read.name.starts_with('<') || read.system || from_outside) {
      outside.insert(read.name);
    } else if (replacing.contains(read.includer) ||
               ((from_outside || read.includer.empty()) && (link == nullptr || link->searched) &&
                replaces_one(read.name))) {
      replacing.insert(read.name);
    } else {
      own.push_back(read.name);
    }
  }
  return own;
}

const InputCache::WatchState& InputCache::state_of(const Sources& sources,
                                                   const std::string& watch) {
  std::string folders;
  for (const Sources::Link& link : sources.links())
    (folders += link.folder.native()) += link.external ? '\1' : '\0';
  const std::lock_guard lock(mutex_);
  auto& states = states_[folders];
  if (const auto found = states.find(watch); found != states.end()) return found->second;
  const auto decoded = std::make_shared<const Watch>(decode<Watch>(watch));
  return states[watch] = {decoded, lookups_.contents(sources, *decoded),
                          lookups_.surroundings(sources, *decoded), own_files(sources, *decoded)};
}

InputCache::Inputs InputCache::inputs_of(const Recipe& recipe, const Run& run) {
  const Sources& sources = *recipe.sources;
  const WatchState& state = state_of(sources, run.watch);
  std::vector<std::string> unlisted;
  for (const std::string& name : state.own_files) {
    const fs::path path = sources.resolve(name);
    const fs::path& real = snapshot_.real_path(path);
    // A manifest may list a folder of the toolkit's, through which its own headers are then found.
    if (!sources.closure().contains(real) && !toolchain_.system_name(real))
      unlisted.push_back(path.lexically_normal());
  }
  if (!unlisted.empty()) {
    throw CompileFailure{
        fmt::format("the compiler read {}, which no plain #include in your sources names, so the "
                    "lock would miss its changes. List {} in the kernel's `depends`",
                    fmt::join(unlisted, ", "), unlisted.size() == 1 ? "it" : "them")};
  }
  return {state.watch, run.surroundings != Digest{}, run.realigned, run.output,
          Hasher().add(recipe_key(recipe)).add(run.contents).add(run.output).finish()};
}

void InputCache::expect_unedited(const Sources& sources, const Watch& watch, int64_t time) {
  for (const auto& [path, digest] : sources.closure()) {
    if (!snapshot_.unchanged(path)) edited(path);
  }
  for (const Read& read : watch.reads) {
    const fs::path path = lookups_.path_of(sources, read.name);
    const Snapshot::File* file = lookups_.file(sources, read.name);
    bool same = file != nullptr && file->stamp == Stamp::of(path);
    if (same) {
      // The closure was read before any compiler ran. Other files may have been read only since.
      const auto covered = sources.closure().find(snapshot_.real_path(path));
      same = covered != sources.closure().end()
                 ? file->stamp == snapshot_.source(covered->first)->stamp
                 : file->stamp.changed <= time;
    }
    if (!same) edited(path.lexically_normal());
  }
}

InputCache::Run InputCache::run_preprocessor(const Recipe& recipe) {
  const Sources& sources = *recipe.sources;
  const int64_t started = now();
  const Preprocessed preprocessed = preprocess(toolchain_, recipe);
  Run run{encode(lookups_.watch(recipe, preprocessed)),
          {},
          {},
          preprocessed.digest,
          preprocessed.realigned};
  const WatchState& state = state_of(sources, run.watch);
  expect_unedited(sources, *state.watch, started);
  run.contents = state.contents;
  if (state.surroundings && lookups_.unchanged_since(sources, *state.watch, started))
    run.surroundings = *state.surroundings;
  return run;
}

std::optional<InputCache::Inputs> InputCache::resolve(const Recipe& recipe, bool even_if_new) {
  std::vector<Run> runs = runs_of(recipe);
  bool seen = false;
  for (const Run& run : runs) {
    const WatchState& state = state_of(*recipe.sources, run.watch);
    if (run.contents != state.contents) continue;
    if (run.surroundings == state.surroundings) return inputs_of(recipe, run);
    seen = true;
  }
  if (!seen && !even_if_new) return std::nullopt;
  const Run run = run_preprocessor(recipe);
  // Checkouts that share a cache differ in their surroundings, so a few such runs are kept; but
  // they must not crowd out the runs on other contents.
  size_t same_watch = 0;
  std::erase_if(runs, [&](const Run& old) {
    return old.contents == run.contents &&
           (old.surroundings == Digest{} || ++same_watch >= kRunsKept / 4);
  });
  runs.insert(runs.begin(), run);
  runs.resize(std::min(runs.size(), kRunsKept));
  store_.put(recipe_key(recipe), encode(runs));
  return inputs_of(recipe, run);
}

InputCache::Inputs InputCache::inputs(const Recipe& recipe) { return *resolve(recipe, true); }

std::optional<InputCache::Inputs> InputCache::known_inputs(const Recipe& recipe) {
  try {
    return resolve(recipe, false);
  } catch (const CompileFailure&) {
    return std::nullopt;  // The build meets it again, where an empty cache would.
  }
}

void InputCache::expect_unchanged(const Recipe& recipe, const Inputs& inputs,
                                  const std::vector<std::string>& reads) {
  const Sources& sources = *recipe.sources;
  const Watch& watch = *inputs.watch;
  expect_unedited(sources, watch, now());
  const auto names = [&](const Read& read, const std::string& name) { return read.name == name; };
  if (!std::ranges::equal(watch.reads, reads, names) ||
      (!(inputs.watched && lookups_.unchanged_since(sources, watch, now())) &&
       inputs_of(recipe, run_preprocessor(recipe)).key != inputs.key)) {
    edited("the set of headers that " + sources.resolve(sources.source()).string() + " finds");
  }
}

std::map<std::string, std::string> InputCache::describe_key(const Recipe& recipe,
                                                            const std::vector<std::string>& names) {
  const auto brief = [](const Digest& digest) { return to_hex(digest).substr(0, 8); };
  std::map<std::string, std::string> parts{
      {"toolkit", fmt::format("{} {}", toolchain_.release(), brief(toolkit_))},
      {"host compiler", toolchain_.host_version() + brief(host_compiler_)},
      {"profile", recipe.debug ? "debug" : "release"},
      {"flags", with_spaces(recipe.flags)}};
  for (const std::string& name : names) {
    const Snapshot::File* file = lookups_.file(*recipe.sources, name);
    parts["file " + name] = file == nullptr ? "absent" : to_hex(file->digest);
  }
  return parts;
}

}  // namespace cubinet
