#include "build/pipeline/builder.hpp"

#include <algorithm>
#include <atomic>

#include "build/pipeline/artifacts.hpp"
#include "build/pipeline/history.hpp"
#include "build/source/external.hpp"
#include "common/system/resources.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

// Larger batches save little more header parsing, and lose more work when interrupted.
constexpr size_t kMaxBatch = 64;
constexpr size_t kMinBatch = 4;

std::vector<Batch> cut(const Batch& batch, size_t pieces) {
  std::vector<Batch> parts(pieces, {batch.unit, {}, batch.inputs});
  for (size_t i = 0; i < batch.items.size(); ++i) {
    parts[i * pieces / batch.items.size()].items.push_back(batch.items[i]);
  }
  return parts;
}

}  // namespace

std::vector<Variant> Batch::variants() const {
  std::vector<Variant> all;
  for (const Item* item : items) {
    for (const KernelSpec* kernel : unit->members) {
      for (const Params* params : item->variants)
        all.push_back({kernel->name, kernel->implementation, *params});
    }
  }
  return all;
}

Builder::Builder(Project& project, const BuildOptions& options)
    : project_(project), options_(options), gate_(available_memory()) {
  contents_.name = project.manifest.name;
  contents_.version = project.manifest.version;
  contents_.shard = project.shard;
  for (const Unit& unit : project.units) {
    const auto [place, is_new] = externals_.try_emplace(unit.kernel);
    if (!is_new || unit.kernel->settings.external_include_dirs.empty()) continue;
    const auto digest = external_digest(*unit.kernel, *unit.recipe.sources, project.snapshot);
    place->second = bytes_of(digest.value_or(Digest{}));
  }
}

std::vector<Batch> Builder::look_up() {
  const std::vector<Unit>& units = project_.units;
  std::vector<Batch> missing(units.size());
  const unsigned inner_jobs =
      std::max<size_t>(options_.jobs / std::max<size_t>(units.size(), 1), 1);
  parallel_for(units.size(), options_.jobs,
               [&](size_t i) { missing[i] = look_up(units[i], inner_jobs); });
  std::erase_if(missing, [](const Batch& batch) { return batch.items.empty(); });
  return missing;
}

Batch Builder::look_up(const Unit& unit, unsigned jobs) {
  const auto known = unit.compiler->known_inputs(unit.recipe);
  std::vector<char> found(unit.items.size());
  parallel_for(known ? unit.items.size() : 0, jobs, [&](size_t i) {
    auto artifact = find_artifact(project_.store, known->key, unit.items[i].instance);
    if (!artifact && known->launched_key)
      artifact = find_artifact(project_.store, *known->launched_key, unit.items[i].instance);
    if (!artifact) return;
    found[i] = 1;
    accept(unit, unit.items[i], *artifact, known, cached_);
  });
  Batch missing{&unit, {}};
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i] == 0) missing.items.push_back(&unit.items[i]);
  }
  return missing;
}

void Builder::probe(const std::vector<Batch>& missing) const {
  for (const auto& [kind, compiler] : project_.compilers) {
    std::vector<const Recipe*> recipes;
    for (const Batch& batch : missing) {
      if (batch.unit->compiler == compiler.get()) recipes.push_back(&batch.unit->recipe);
    }
    compiler->probe(recipes, options_.jobs);
  }
}

void Builder::list_inputs(std::vector<Batch>& missing) {
  std::atomic<bool> failed = false;
  parallel_for(missing.size(), options_.jobs, [&](size_t i) {
    if (failed && !options_.keep_going) return;
    try {
      missing[i].inputs = missing[i].unit->compiler->inputs(missing[i].unit->recipe);
    } catch (const CompileFailure& cause) {
      failed = true;
      report(missing[i], cause);
    }
  });
  std::erase_if(missing, [](const Batch& batch) { return !batch.inputs; });
}

void Builder::compile(std::vector<Batch> missing) {
  probe(missing);
  list_inputs(missing);
  size_t total = 0;
  for (const Batch& batch : missing) total += batch.items.size();
  if (total == 0) return;

  // As few batches as keep every job busy.
  const size_t balanced =
      std::clamp((total + options_.jobs - 1) / options_.jobs, kMinBatch, kMaxBatch);
  for (const Batch& batch : missing) {
    const size_t size =
        batch.unit->compiler->batch_size(batch.unit->recipe, batch.items[0]->instance, balanced);
    for (Batch& part : cut(batch, (batch.items.size() + size - 1) / size)) {
      pool_.add([this, part = std::move(part)] { run_batch(part, true); });
    }
  }
  constexpr uint64_t kAssemblerMemory = 512 << 20;
  const uint64_t fitting = std::max<uint64_t>(available_memory() / kAssemblerMemory, 1);
  progress_.emplace(total);
  pool_.run(std::min<uint64_t>({options_.jobs, fitting, total}));
  progress_.reset();
}

Compiler::Started Builder::gated_start(const Batch& batch) {
  const Unit& unit = *batch.unit;
  std::vector<Instance> instances;
  instances.reserve(batch.items.size());
  for (const Item* item : batch.items) instances.push_back(item->instance);
  if (options_.verbose) {
    progress_->note(fmt::format("{}: {} of {}", unit.compiler->command_text(unit.recipe),
                                counted(instances.size(), "variant"), unit.kernel->label()));
  }
  Compiler::Started started;
  gate_.admit([&](uint64_t& peak) {
    started = unit.compiler->start(unit.recipe, batch.inputs, instances, peak);
  });
  return started;
}

void Builder::run_batch(const Batch& batch, bool first_try) {
  Compiler::Started started;
  try {
    started = gated_start(batch);
  } catch (const CompileFailure& cause) {
    isolate(batch, cause, first_try);
    return;
  }
  if (const std::lock_guard lock(mutex_); shown_logs_.insert(started.log).second) {
    progress_->note(started.log);
  }
  for (size_t i = batch.items.size(); i-- > 0;) {
    pool_.add_next([this, one = Batch{batch.unit, {batch.items[i]}, batch.inputs},
                    step = std::move(started.variants[i]),
                    cacheable = started.cacheable] { finish(one, step, cacheable); });
  }
}

// Halves a failed batch until the variants at fault stand alone.
void Builder::isolate(const Batch& batch, const CompileFailure& cause, bool first_try) {
  if (batch.items.size() == 1) {
    report(batch, cause);
    return;
  }
  try {
    if (first_try) gated_start({batch.unit, {}, batch.inputs});
  } catch (const CompileFailure& source_itself) {
    report(batch, source_itself);
    return;
  }
  std::vector<Batch> halves = cut(batch, 2);
  std::ranges::reverse(halves);
  for (Batch& half : halves)
    pool_.add_next([this, half = std::move(half)] { run_batch(half, false); });
}

void Builder::finish(const Batch& one, const Compiler::Finish& step, bool cacheable) {
  const Unit& unit = *one.unit;
  const Item& item = *one.items[0];
  std::string log;
  std::optional<Artifact> artifact;
  try {
    artifact = step(log);
  } catch (const CompileFailure& cause) {
    report(one, cause);
    return;
  }
  if (!artifact) {
    run_batch(one, false);
    return;
  }
  const Digest key = one.inputs->launched_key.value_or(one.inputs->key);
  if (cacheable) add_artifact(project_.store, key, item.instance, *artifact);
  progress_->note(log);
  if (!accept(unit, item, *artifact, one.inputs, compiled_)) return;
  const Compiled& compiled = artifact->kernels[0];
  progress_->step(fmt::format("{} {}: {} registers, {} bytes spilled", unit.label(item),
                              unit.recipe.target.name(), compiled.registers, compiled.spill_bytes));
}

bool Builder::accept(const Unit& unit, const Item& item, const Artifact& artifact,
                     const Compiler::SharedInputs& inputs, size_t& count) {
  for (const Compiled& compiled : artifact.kernels) {
    if (!unit.kernel->settings.forbid_spills || compiled.spill_bytes == 0 || compiled.debug)
      continue;
    report({&unit, {&item}},
           {fmt::format("it spills {} bytes at {} registers, and the manifest sets forbid_spills",
                        compiled.spill_bytes, compiled.registers)});
    return false;
  }
  const Spool::Place place = spool_.add(artifact.code);
  Module module{"", place.size, digest_of(artifact.code),
                [this, place] { return spool_.get(place); }};
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < unit.members.size(); ++i) {
    const KernelSpec& kernel = *unit.members[i];
    for (const Params* params : item.variants) {
      contents_.entries.push_back({{kernel.name, kernel.implementation, *params},
                                   unit.recipe.target.name(),
                                   kernel.targets.text(),
                                   unit.recipe.sources->fingerprint(),
                                   artifact.kernels.at(i),
                                   static_cast<uint32_t>(contents_.modules.size()),
                                   kernel.module,
                                   externals_.at(unit.kernel)});
    }
    count += item.variants.size();
  }
  contents_.modules.push_back(std::move(module));
  shared_globals_.add(unit, artifact);
  used_inputs_.try_emplace({unit.kernel, unit.recipe.target}, &unit, inputs);
  return true;
}

void Builder::report(Batch batch, CompileFailure cause) {
  if (!options_.keep_going) pool_.cancel();
  for (const Item* item : batch.items) {
    if (!progress_) break;
    progress_->step(
        fmt::format("{} {}: failed", batch.unit->label(*item), batch.unit->recipe.target.name()));
  }
  const std::lock_guard lock(mutex_);
  failures_.push_back({std::move(batch), std::move(cause)});
}

void Builder::remember() {
  for (const auto& [key, used] : used_inputs_) remember_inputs(project_, *used.first, *used.second);
}

}  // namespace cubinet
