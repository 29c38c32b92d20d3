#include "runtime/program.hpp"

#include <algorithm>

#include "format/archive.hpp"

namespace cubinet::test {
namespace {

// Never null, even if empty.
std::vector<const char*> pointers(const Names& names) {
  std::vector<const char*> all;
  all.reserve(names.size() + 1);
  for (const std::string& name : names) all.push_back(name.c_str());
  return all;
}

Set open(const Options& given, Names& warnings) {
  std::vector<cubinet_image> images;
  images.reserve(given.images.size());
  for (const std::string& image : given.images) images.push_back({image.data(), image.size()});
  const auto paths = pointers(given.paths);
  const auto required = given.required ? pointers(*given.required) : std::vector<const char*>();
  return Set(cubinet_options{
      .size = sizeof(cubinet_options),
      .name = given.name.empty() ? nullptr : given.name.c_str(),
      .lock = given.lock.empty() ? nullptr : given.lock.c_str(),
      .paths = paths.data(),
      .path_count = paths.size(),
      .images = images.data(),
      .image_count = images.size(),
      .required = required.data(),
      .required_count = required.size(),
      .flags = given.flags,
      .warn = [](void* user, const char* text) { static_cast<Names*>(user)->emplace_back(text); },
      .warn_user = &warnings,
      .trust = given.trust ? given.trust->c_str() : nullptr});
}

}  // namespace

std::vector<Artifact> built(const Names& targets, const std::string& kernel) {
  const std::string image = built_archive();
  const Archive archive(Storage::memory(image, "built"));
  std::vector<Artifact> artifacts;
  for (const Entry* entry : archive.entries(kernel.empty() ? "" : kernel_prefix(kernel))) {
    if (std::ranges::count(targets, entry->target) == 0) continue;
    artifacts.push_back({*entry, archive.read(entry->blob)});
  }
  REQUIRE_FALSE(artifacts.empty());
  return artifacts;
}

Forge forge(const std::vector<Artifact>& artifacts) {
  Forge made{.set = {"runtime-tests", "1.9"}};
  for (const Artifact& artifact : artifacts) made.add(artifact);
  return made;
}

std::vector<Artifact> edited(std::vector<Artifact> artifacts, const std::string& kernel,
                             const std::function<void(Artifact&)>& edit) {
  for (Artifact& artifact : artifacts) {
    if (artifact.entry.variant.kernel == kernel) edit(artifact);
  }
  return artifacts;
}

std::string damaged(std::string archive, const std::string& part) {
  const size_t at = archive.rfind(part);
  REQUIRE(at != std::string::npos);
  archive[at + part.size() / 2] ^= 4;
  return archive;
}

std::string error_of(cubinet_status status, const std::function<void()>& step) {
  try {
    step();
  } catch (const Error& error) {
    INFO(error.what());
    CHECK(error.status() == status);
    return error.what();
  }
  FAIL_CHECK("the call succeeded");
  return {};
}

Program::Program(Options given) : options(std::move(given)), set(open(options, warnings)) {}

std::string Program::target_of(const char* kernel, int device) const {
  return set.find(device, kernel).info().target;
}

std::string Program::archive_of(const char* kernel) const {
  return set.find(0, kernel).info().archive;
}

std::string Program::start_error(cubinet_status status) const {
  return error_of(status, [&] { set.start(0); });
}

}  // namespace cubinet::test
