#include "load/supplements.hpp"

namespace cubinet {

cubinet_kernel* Supplements::earlier(const Variant& request) {
  const std::lock_guard lock(mutex_);
  const auto found = served_.find(request.key());
  return found == served_.end() ? nullptr : found->second;
}

cubinet_kernel& Supplements::take(const std::string& path, const Variant& request,
                                  const std::function<cubinet_kernel&(DeviceSet&)>& find) {
  auto opened = std::make_unique<Supplement>();
  Catalog& catalog = opened->catalog;
  catalog.name = catalog_.name;
  catalog.lock = catalog_.lock;
  catalog.trust = catalog_.trust;
  catalog.allow_debug = catalog_.allow_debug;
  catalog.required.emplace();
  catalog.open_ended = true;
  catalog.open({}, {&path, 1});
  if (catalog.archives.empty()) {
    fail(CUBINET_NO_KERNEL, "the miss handler gave ", path, " for ", request.label(), ": ",
         catalog.unusable.at(0).reason,
         catalog.unusable[0].untrusted ? ". Build it with --key or --key-env, to sign it." : "");
  }
  Hasher content;
  for (const auto& archive : catalog.archives) content.add(archive->digest());
  opened->kernels.emplace(catalog, warnings_, ordinal_);

  std::unique_lock lock(mutex_);
  Supplement& kept = *archives_.try_emplace(content.finish(), std::move(opened)).first->second;
  lock.unlock();
  cubinet_kernel& kernel = find(*kept.kernels);
  lock.lock();
  return *served_.try_emplace(request.key(), &kernel).first->second;
}

std::string Supplements::profile(cubinet_profile& profile) {
  const std::lock_guard lock(mutex_);
  std::string skipped;
  for (const auto& [digest, supplement] : archives_)
    skipped += supplement->kernels->profile(profile);
  return skipped;
}

}  // namespace cubinet
