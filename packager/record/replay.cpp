#include "record/replay.hpp"

#include <algorithm>

#include "common/system/text.hpp"
#include "record/tools.hpp"

namespace cubinet {
namespace {

// Compilers replace these files and never write to them, so workspaces can share them.
bool can_link(const Jit& jit, const RecordedFile& file) {
  return !jit.is_folder() && !file.has_paths &&
         (file.path.ends_with(".cubin") || file.path.ends_with(".so"));
}

// An entry that an earlier archive has supplied is left out whole.
bool plan_entry(const Jit& jit, const Archive& archive, const CacheEntry& entry,
                const std::string& renamed, WorkspacePlan& plan) {
  for (const RecordedFile& file : entry.files) {
    std::string path = file.path;
    if (!renamed.empty()) {
      const fs::path recorded(path);
      path = recorded.parent_path().parent_path() / renamed / recorded.filename();
    }
    const bool added =
        plan.files.try_emplace(jit.label() + '/' + path, &archive, &file, can_link(jit, file))
            .second;
    if (!added && &file == &entry.files.front()) return false;
  }
  return true;
}

void plan_part(const Jit& jit, const FittingPart& part, Installation& installation,
               WorkspacePlan& plan, std::map<std::string, std::string>& ninja_inputs) {
  for (const CacheEntry* entry : part.entries) {
    std::vector<std::string> names;
    if (jit.rename != nullptr) names = jit.rename(*entry, installation);
    if (names.empty()) names.emplace_back();
    for (const std::string& name : names) {
      // A name is built from the archive's key, so it is no more trusted than the archive's paths.
      if (name.find_first_of({'/', '\0'}) != std::string::npos) continue;
      if (!plan_entry(jit, *part.archive, *entry, name, plan) || !jit.runs_ninja ||
          entry->key.empty())
        continue;
      ninja_inputs[(jit.label() / fs::path(entry->files[0].path)).parent_path()] = entry->key;
    }
  }
}

}  // namespace

Replay::Replay(const ReplayOptions& options)
    : home_(recordings_home(options.cache_dir)),
      store_(home_.parent_path()),
      installation_(options.interpreter, known_packages(), store_),
      fit_(fit_parts(options.archives, options.trust, installation_)),
      jits_(known_jits()) {
  std::set<std::string> folders(options.folders.begin(), options.folders.end());
  folders.insert(fit_.folders.begin(), fit_.folders.end());
  for (const std::string& name : folders) jits_.push_back(folder_jit(name));
  while (!workspace_) {
    try {
      fill(options.recording);
    } catch (const DamagedRecording& damage) {
      fit_.skipped.push_back(
          {damage.archive->label(), {}, damage.what() + std::string(". Copy it again")});
      std::erase_if(fit_.parts,
                    [&](const FittingPart& part) { return part.archive.get() == damage.archive; });
    }
  }
  for (auto& [name, value] : environment_)
    replace_all(value, root_placeholder(), workspace_->root().native());
  for (const Jit& jit : jits_) {
    if (jit.hashes_variable &&
        (has_part(jit) ||
         (options.recording && !installation_.folder(jit.requirements[0]).empty())))
      link_steadily(jit);
  }
}

bool Replay::has_part(const Jit& jit) const {
  return std::ranges::any_of(
      fit_.parts, [&](const FittingPart& part) { return label_of(*part.part) == jit.label(); });
}

void Replay::link_steadily(const Jit& jit) {
  if (!links_) links_.emplace(home_, "links");
  const fs::path link = links_->path / jit.label();
  remove_tree(link);
  fs::create_directory_symlink(workspace_->root() / jit.label(), link);
  environment_[jit.variable] = link;
}

void Replay::fill(bool recording) {
  WorkspacePlan plan;
  environment_ = {{kReplayVariable, root_placeholder()}};
  std::vector<const Jit*> used;
  for (const Jit& jit : jits_) {
    // A JIT with no part gets an empty cache, so that what it compiles is seen.
    plan.folders.insert(jit.label());
    environment_[jit.variable] = root_placeholder() + '/' + jit.label();
    if (has_part(jit)) used.push_back(&jit);
    if (jit.configure != nullptr && (has_part(jit) || recording))
      jit.configure(environment_, installation_);
  }
  Tools tools(plan, environment_);
  std::map<std::string, std::string> ninja_inputs;
  for (const Jit* jit : used) {
    for (const FittingPart& part : fit_.parts) {
      if (label_of(*part.part) != jit->label()) continue;
      plan_part(*jit, part, installation_, plan, ninja_inputs);
      tools.add_compiler(jit->compiler, part.part->answers);
    }
  }
  tools.add_ninja(ninja_inputs);
  workspace_.emplace(home_, std::move(plan), Placeholders(packages_of(used), installation_));
}

std::vector<Finding> Replay::compiled(const std::set<std::string>& known) {
  Tree tree = list_tree(workspace_->root());
  for (const std::string& path : known) tree.erase(path);
  return find_entries(jits_, workspace_->root(), tree, workspace_->written(tree), installation_);
}

}  // namespace cubinet
