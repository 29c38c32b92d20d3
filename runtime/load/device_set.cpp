#include "load/device_set.hpp"

#include <algorithm>

#include "load/read_ahead.hpp"
#include "load/usage_log.hpp"
#include "select/request.hpp"

namespace cubinet {
namespace {

std::string examples(const std::vector<cubinet_kernel*>& kernels) {
  constexpr size_t kShown = 8;
  std::string text;
  for (size_t i = 0; i < std::min(kernels.size(), kShown); ++i) {
    text += "\n  " + kernels[i]->current().entry->variant.label();
  }
  return kernels.size() > kShown ? concat(text, "\n  and ", kernels.size() - kShown, " more")
                                 : text;
}

// Cubins first, since PTX takes long to compile.
std::vector<cubinet_kernel*> start_order(std::vector<cubinet_kernel*> kernels) {
  std::ranges::stable_partition(kernels, [](const auto* k) { return !k->current().target.ptx; });
  return kernels;
}

}  // namespace

Variant request_of(const std::string& name, const char* implementation,
                   std::span<const cubinet_param> params) {
  Variant wanted{name, implementation == nullptr ? "" : implementation, {}};
  for (const cubinet_param& param : params) wanted.params.push_back({param.name, param.value});
  return wanted;
}

Selection DeviceSet::Family::selection() const {
  Selection all = rest;
  for (const cubinet_kernel* kernel : usable) all.choices.push_back(kernel->choice());
  return all;
}

DeviceSet::DeviceSet(const Catalog& catalog, Warnings& warnings, int ordinal)
    : catalog_(catalog), warnings_(warnings), gpu_(ordinal) {
  if (catalog_.open_ended && (!catalog_.required || catalog_.required->empty())) return;
  std::vector<cubinet_kernel*> firsts;
  for (const std::string& name : required_kernels(catalog_, gpu_.device)) {
    const std::vector<cubinet_kernel*> order = start_order(family(name).usable);
    if (!order.empty()) firsts.push_back(order[0]);
  }
  load_reading_ahead(firsts);
  require_kernels(catalog_, gpu_.device, [&](const std::string& name) { return load_one(name); });
  if (!catalog_.lock && !catalog_.required) warn_of_index_damage();
}

void DeviceSet::warn_of_index_damage() {
  warnings_.give(fallback_warnings(index_damage(catalog_), catalog_, gpu_.device));
}

DeviceSet::Family& DeviceSet::family(const std::string& name) {
  const std::lock_guard lock(mutex_);
  if (const auto found = families_.find(name); found != families_.end()) return found->second;
  Selection selection = select_kernel(catalog_, gpu_.device, name);
  if (selection.usable()) warnings_.give(fallback_warnings(selection, catalog_, gpu_.device));
  Family made;
  made.rest.damaged_pages = std::move(selection.damaged_pages);
  for (Choice& choice : selection.choices) {
    if (choice.best() == nullptr) {
      made.rest.choices.push_back(std::move(choice));
      continue;
    }
    made.owned.push_back(
        std::make_unique<cubinet_kernel>(std::move(choice), catalog_, gpu_, libraries_, warnings_));
    made.usable.push_back(made.owned.back().get());
  }
  return families_[name] = std::move(made);
}

Selection DeviceSet::load_one(const std::string& name) {
  const Family& variants = family(name);
  Selection tried;
  for (cubinet_kernel* kernel : start_order(variants.usable)) {
    const bool loaded = kernel->try_load();
    tried.choices.push_back(kernel->choice());
    if (loaded) {
      record_usage(usage::kStarted, catalog_.name, tried.choices.back().variant(), warnings_);
      warnings_.give(fallback_warnings(tried, catalog_, gpu_.device));
      return tried;
    }
  }
  record_usage(usage::kMissed, catalog_.name, {name, "", {}}, warnings_);
  return variants.selection();
}

const std::vector<cubinet_kernel*>& DeviceSet::list(const std::string& name) {
  const Family& variants = family(name);
  if (variants.usable.empty()) refuse_kernel({name, "", {}});
  return variants.usable;
}

void DeviceSet::refuse_kernel(const Variant& wanted) {
  record_usage(usage::kMissed, catalog_.name, wanted, warnings_);
  fail(CUBINET_NO_KERNEL, explain_failure(concat("kernel '", wanted.kernel, "'"),
                                          family(wanted.kernel).rest, catalog_, gpu_.device));
}

cubinet_kernel& DeviceSet::find(const std::string& name, const char* implementation,
                                std::span<const cubinet_param> params) {
  const Variant wanted = request_of(name, implementation, params);
  const Family& variants = family(name);
  const auto& usable = variants.usable;

  // The unusable variants take part, so that 1.0 never stands in for a stale 1.
  std::vector<const Variant*> meant;
  meant.reserve(usable.size() + variants.rest.choices.size());
  for (const cubinet_kernel* kernel : usable) meant.push_back(&kernel->variant());
  for (const Choice& choice : variants.rest.choices) meant.push_back(&choice.variant());
  std::erase_if(meant, [&](const Variant* variant) {
    return implementation != nullptr && variant->implementation != implementation;
  });
  meant = with_params(std::move(meant), wanted.params);
  std::ranges::sort(meant);
  const auto is_meant = [&](const Variant& variant) {
    return std::ranges::binary_search(meant, &variant);
  };

  std::vector<cubinet_kernel*> found;
  std::ranges::copy_if(usable, std::back_inserter(found),
                       [&](const cubinet_kernel* kernel) { return is_meant(kernel->variant()); });
  // A variant that has exactly these parameters wins over those that have more.
  const auto exact = [&](const cubinet_kernel* kernel) {
    return kernel->variant().params.size() == params.size();
  };
  if (std::ranges::any_of(found, exact)) std::erase_if(found, std::not_fn(exact));
  if (found.size() == 1) {
    found[0]->use();
    return *found[0];
  }

  if (usable.empty()) refuse_kernel(wanted);
  if (!found.empty()) {
    fail(CUBINET_INVALID_ARGUMENT, wanted.label(), " matches ", found.size(),
         " variants. Name the implementation or more parameters:", examples(found));
  }
  record_usage(usage::kMissed, catalog_.name, wanted, warnings_);
  Selection skipped = variants.rest;
  std::erase_if(skipped.choices, [&](const Choice& choice) { return !is_meant(choice.variant()); });
  if (skipped.choices.empty() && skipped.damaged_pages.empty()) {
    fail(CUBINET_NO_KERNEL, "the archives hold no variant ", wanted.label(),
         ". Add it to the manifest's matrix, or use one of:", examples(usable));
  }
  fail(CUBINET_NO_KERNEL, explain_failure(wanted.label(), skipped, catalog_, gpu_.device));
}

std::vector<cubinet_kernel*> DeviceSet::preload(const char* name) {
  std::vector<cubinet_kernel*> kernels;
  if (name != nullptr) {
    kernels = list(name);
  } else {
    warn_of_index_damage();
    for (const std::string& each : kernel_names(catalog_)) {
      std::ranges::copy(family(each).usable, std::back_inserter(kernels));
    }
  }
  // In storage order, which is the order in which they load.
  std::ranges::sort(kernels, {}, [](const cubinet_kernel* kernel) {
    return std::pair(reinterpret_cast<uintptr_t>(kernel->current().archive),
                     kernel->current().entry->blob);
  });
  const Gpu::Scope scope(gpu_);
  // A variant that cannot load is reported once the others have loaded.
  load_reading_ahead(kernels);
  for (cubinet_kernel* kernel : kernels) kernel->load();
  return kernels;
}

std::string DeviceSet::profile(cubinet_profile& profile) {
  std::string skipped;
  for (const Unusable& unusable : catalog_.unusable) {
    skipped += concat(unusable.archive, "  ", unusable.reason, '\n');
  }
  const std::lock_guard lock(mutex_);
  for (const auto& [name, variants] : families_) {
    for (const cubinet_kernel* kernel : variants.usable) {
      const cubinet_kernel_info info = kernel->info();
      (kernel->current().target.ptx ? profile.ptx : profile.cubins) += info.loaded;
      profile.read_seconds += info.read_seconds;
      profile.driver_seconds += info.driver_seconds;
    }
    for (const Choice& choice : variants.selection().choices) {
      for (const Candidate& candidate : choice.candidates) {
        if (candidate.verdict == Verdict::usable) continue;
        skipped += concat(candidate.archive->label(), "  ", choice.variant().label(), "  ",
                          candidate.entry->target, "  ",
                          reason_for(candidate, catalog_, gpu_.device), '\n');
      }
    }
  }
  return skipped;
}

}  // namespace cubinet
