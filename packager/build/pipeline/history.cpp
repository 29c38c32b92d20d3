#include "build/pipeline/history.hpp"

#include "format/wire.hpp"

namespace cubinet {
namespace {

using KeyParts = std::map<std::string, std::string>;
constexpr std::string_view kFile = "file ";
constexpr const char* kOutput = "preprocessor's output";

Digest history_key(const Project& project, const Unit& unit) {
  return Hasher()
      .add("history 4")
      .add(project.manifest.name)
      .add(unit.kernel->name)
      .add(unit.kernel->implementation)
      .add(unit.recipe.target.name())
      .finish();
}

std::string defines_text(const Unit& unit) {
  Hasher hasher;
  for (const auto& [name, value] : unit.recipe.defines) hasher.add(name).add(value);
  return to_hex(hasher.finish());
}

KeyParts key_parts_of(const Unit& unit, const std::vector<std::string>& names) {
  KeyParts parts = unit.compiler->describe_key(unit.recipe, names);
  parts["source"] = unit.kernel->source.filename();
  for (const auto& [name, value] : unit.kernel->settings.defines) parts["define " + name] = value;
  for (const auto& [name, value] : unit.kernel->signature) parts["type of " + name] = value;
  for (const auto& [name, value] : unit.kernel->options) parts["option " + name] = value;
  for (const fs::path& header : unit.kernel->settings.pre_include)
    parts["pre_include " + header.string()];
  for (const KernelSpec* kernel : unit.members) {
    const std::string owner = kernel == unit.kernel ? "" : " of " + kernel->label();
    parts["entry" + owner] = kernel->entry;
    for (const auto& [name, value] : kernel->constants)
      parts[fmt::format("constant {}{}", name, owner)] = value;
  }
  return parts;
}

std::string shown_path(const Unit& unit, const std::string& name) {
  const fs::path path = unit.compiler->path_of(unit.recipe, name).lexically_normal();
  return name.starts_with('<') ? path : path.lexically_proximate(fs::current_path());
}

// Of an entry whose defines vary, one unit was remembered; the others cannot be compared with it.
bool gives_output(const Unit& unit, const std::string& output) {
  if (!output.starts_with(defines_text(unit))) return true;
  try {
    return defines_text(unit) + to_hex(unit.compiler->inputs(unit.recipe)->output) == output;
  } catch (const CompileFailure&) {
    return false;
  }
}

}  // namespace

void remember_inputs(const Project& project, const Unit& unit, const Compiler::Inputs& inputs) {
  // The record starts with a digest of what it describes, so an unchanged one is not built again.
  Hasher described;
  described.add(inputs.key).add(unit.kernel->entry).add(unit.recipe.sources->fingerprint());
  std::string record(bytes_of(described.finish()));
  const Digest key = history_key(project, unit);
  if (project.store.get(key).value_or("").starts_with(record)) return;
  std::vector<std::string> flat{kOutput, defines_text(unit) + to_hex(inputs.output)};
  for (const auto& [name, value] : key_parts_of(unit, inputs.files())) {
    flat.insert(flat.end(), {name, value});
  }
  project.store.put(key, record + encode(flat));
}

std::vector<std::string> miss_reasons(const Project& project, const Unit& unit) {
  const auto stored = project.store.get(history_key(project, unit));
  if (!stored) return {"not built for this target with this cache before"};
  const auto flat = decode<std::vector<std::string>>(stored->substr(sizeof(Digest)));
  KeyParts before;
  std::vector<std::string> names;
  for (size_t i = 0; i + 1 < flat.size(); i += 2) {
    before[flat[i]] = flat[i + 1];
    if (flat[i].starts_with(kFile)) names.push_back(flat[i].substr(kFile.size()));
  }
  const std::string output = before[kOutput];
  before.erase(kOutput);
  const KeyParts now = key_parts_of(unit, names);
  const auto same = [&](const char* name) {
    return !now.contains(name) || before[name] == now.at(name);
  };
  const bool same_toolchain = same("toolkit") && same("host compiler");

  std::vector<std::string> reasons;
  for (const auto& [name, value] : now) {
    const auto old = before.find(name);
    if (old == before.end()) {
      reasons.push_back(name + " is new");
    } else if (old->second == value) {
      continue;
    } else if (!name.starts_with(kFile)) {
      reasons.push_back(fmt::format("{} changed from '{}' to '{}'", name, old->second, value));
    } else if (same_toolchain || name[kFile.size()] != '<') {
      reasons.push_back(shown_path(unit, name.substr(kFile.size())) +
                        (value == "absent" ? " is gone" : " changed"));
    }
  }
  for (const auto& [name, value] : before) {
    if (!now.contains(name)) reasons.push_back(name + " was removed");
  }
  if (reasons.empty()) {
    reasons.emplace_back(gives_output(unit, output)
                             ? "a new variant, or its cache entry was evicted or damaged"
                             : "set of reachable headers changed: one appeared, vanished or moved");
  }
  return reasons;
}

}  // namespace cubinet
