#include "build/import/folder.hpp"

#include <cubinet.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <set>

#include "build/binary/elf.hpp"
#include "build/binary/ptx_interface.hpp"
#include "build/import/containers.hpp"
#include "build/import/triton_cache.hpp"
#include "build/import/zip.hpp"
#include "common/archive/layout.hpp"
#include "common/system/byte_progress.hpp"
#include "common/system/failure.hpp"
#include "common/system/jobs.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

// One cubin or PTX module. Its `module` has a digest once it has been inspected.
struct Inspected {
  Module module;
  std::string label;   // for messages
  std::string origin;  // shared by the files that hold the same kernels for other targets
  fs::path file;       // unless it is in a container
  Binary binary;
  std::optional<std::vector<Param>> params;  // if it is Triton's
  std::string fault;
};

bool holds_images(const fs::path& file) {
  std::string start(64, '\0');
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  return is_container(start);
}

// The images stay compressed, and on disk, until they are needed.
void add_contained(const fs::path& file, const fs::path& prefix,
                   const std::shared_ptr<Spool>& spool, std::vector<Inspected>& found) {
  try {
    const size_t unlinked =
        for_each_image(read_file(file, kMaxContainerBytes), [&](const ContainedImage& each) {
          const auto read = [spool, place = spool->add(each.image.stored), image = each.image] {
            const std::string stored = spool->get(place);
            FatImage whole = image;
            whole.stored = stored;
            return whole.unpack();
          };
          found.push_back({{prefix / each.path, each.image.size, {}, read},
                           fmt::format("{}: {}", file.string(), each.path.string()),
                           prefix / each.origin});
        });
    if (unlinked > 0) {
      warn(fmt::format("leaving out {} of device code in {} that must be linked first",
                       counted(unlinked, "piece"), file.string()));
    }
  } catch (const Error& error) {
    found.push_back({.label = file, .fault = error.what()});
  }
}

std::vector<Inspected> list_images(const fs::path& source, const std::vector<fs::path>& files) {
  std::vector<Inspected> found;
  const auto spool = std::make_shared<Spool>();
  for (const fs::path& file : files) {
    const fs::path name = file == source ? file.filename() : file.lexically_relative(source);
    if (holds_images(file)) {
      // A wheel's members have paths of their own.
      add_contained(file, file == source && file.extension() == ".whl" ? "" : name, spool, found);
    } else if (is_image_name(file)) {
      found.push_back(
          {{name, fs::file_size(file), {}, [file] { return read_file(file, kMaxBlockBytes); }},
           file,
           name,
           file});
    } else if (file == source || file.extension() == ".fatbin" || file.extension() == ".whl") {
      found.push_back(
          {.label = file, .fault = "not a fat binary, an object, a library or a wheel"});
    }
  }
  return found;
}

void inspect(Inspected& image) {
  Module& module = image.module;
  const fs::path path = module.path;
  try {
    const std::string bytes = module.read();
    module.size = bytes.size();
    module.digest = digest_of(bytes);
    image.binary = path.extension() == ".ptx" ? describe_ptx(bytes) : describe_cubin(bytes);
  } catch (const Error& error) {
    image.fault = error.what();
  }
  if (image.file.empty() || !image.fault.empty()) return;
  module.read = [file = image.file, digest = module.digest] {
    std::string again = read_file(file, kMaxBlockBytes);
    if (digest_of(again) != digest)
      stop("{} changed during the import. Run it again.", file.string());
    return again;
  };
  image.params = describe_triton_kernel(image.file, image.binary);
  if (image.params) image.origin = path.parent_path() / path.stem();
}

void throw_faults(const std::vector<Inspected>& files) {
  constexpr size_t kShown = 20;
  std::string faults;
  size_t count = 0;
  for (const Inspected& file : files) {
    if (!file.fault.empty() && ++count <= kShown)
      faults += fmt::format("\n  {}: {}", file.label, file.fault);
  }
  if (count > 0)
    stop("{} of {} cannot be imported. Rebuild or remove them:{}", count,
         counted(files.size(), "file"), faults);
}

// A cubin tells only its arguments' sizes, but the PTX of the same variant tells more.
void share_argument_flags(const std::map<Target, Entry*>& artifacts) {
  for (const auto& [target, entry] : artifacts) {
    if (target.ptx) continue;
    Compiled& cubin = entry->compiled;
    for (const auto& [other, source] : artifacts) {
      if (!other.ptx || source->compiled.argument_sizes != cubin.argument_sizes) continue;
      cubin.argument_flags = source->compiled.argument_flags;
      if (other.capability == target.capability) break;
      // Code for another GPU may take other branches.
      for (uint32_t& flags : cubin.argument_flags) flags &= ~CUBINET_ARGUMENT_READ_ONLY;
    }
  }
}

// The artifacts of one variant have one fingerprint, which covers the files of all its targets.
void name_variants(Contents& contents, const std::vector<Inspected>& images) {
  // Each round gives longer names to the kernels that still have two artifacts for one target.
  for (const bool by_origin : {true, false}) {
    std::set<std::tuple<std::string_view, std::string_view, std::string_view>> seen;
    std::set<std::string_view> ambiguous;
    for (const Entry& entry : contents.entries) {
      if (!seen.emplace(entry.variant.kernel, entry.variant.implementation, entry.target).second ||
          (by_origin && images[entry.blob].params))
        ambiguous.insert(entry.variant.kernel);
    }
    for (Entry& entry : contents.entries) {
      if (!ambiguous.contains(entry.variant.kernel)) continue;
      entry.variant.implementation =
          by_origin ? images[entry.blob].origin : contents.modules[entry.blob].path;
    }
  }
  std::map<std::string, std::map<Target, Entry*>> variants;
  for (Entry& entry : contents.entries)
    variants[entry.variant.key()][*Target::parse(entry.target)] = &entry;
  for (const auto& [key, by_target] : variants) {
    share_argument_flags(by_target);
    Hasher fingerprint;
    TargetRule supports;
    for (const auto& [target, entry] : by_target) {
      fingerprint.add(contents.modules[entry->blob].digest);
      supports.names.push_back(target);
    }
    for (const auto& [target, entry] : by_target) {
      entry->fingerprint = fingerprint.finish();
      entry->supports = supports.text();
    }
  }
}

}  // namespace

std::vector<fs::path> importable_files(const fs::path& source) {
  if (fs::is_regular_file(source)) return {source};
  if (!fs::is_directory(source))
    stop("'{}' is not a folder or a file. Give one that holds device code.", source.string());
  std::vector<fs::path> files;
  std::vector<fs::path> containers;
  size_t count = 0;
  for (const auto& entry : fs::recursive_directory_iterator(source)) {
    if (entry.is_symlink() && !entry.is_regular_file()) {
      warn(fmt::format("{} is a link, but not to a file, and is not followed",
                       entry.path().string()));
    } else if (!entry.is_directory()) {
      ++count;
      if (entry.is_regular_file() && is_image_name(entry.path())) files.push_back(entry.path());
      if (entry.is_regular_file() && is_container_name(entry.path()))
        containers.push_back(entry.path());
    }
  }
  // Objects beside cubins, as in a build folder, mostly hold the same code again.
  if (!files.empty()) {
    if (count > files.size())
      warn(fmt::format("leaving out {} other than .cubin and .ptx",
                       counted(count - files.size(), "file")));
    std::ranges::sort(files);
    return files;
  }
  // A library has several names.
  std::ranges::sort(containers);
  std::set<fs::path> seen;
  std::erase_if(containers,
                [&](const fs::path& file) { return !seen.insert(fs::canonical(file)).second; });
  if (containers.empty())
    stop("there is no .cubin or .ptx file in {}, and no fat binary, object, library or wheel.",
         source.string());
  return containers;
}

Contents import_files(const fs::path& source, const std::vector<fs::path>& files, unsigned jobs) {
  std::vector<Inspected> inspected = list_images(source, files);
  uint64_t largest = 0;
  uint64_t total = 0;
  for (const Inspected& image : inspected) {
    largest = std::max(largest, image.module.size);
    total += image.module.size;
  }
  ByteProgress progress("reading", total);
  parallel_for(inspected.size(), packing_jobs(jobs, largest), [&](size_t i) {
    if (inspected[i].fault.empty()) inspect(inspected[i]);
    progress.add(inspected[i].module.size);
  });
  throw_faults(inspected);

  Contents contents;
  for (Inspected& file : inspected) {
    for (Compiled& kernel : file.binary.kernels) {
      contents.entries.push_back({{kernel.symbol, "", file.params.value_or(std::vector<Param>())},
                                  file.binary.target.name(),
                                  "",
                                  {},
                                  std::move(kernel),
                                  static_cast<uint32_t>(contents.modules.size())});
    }
    contents.modules.push_back(std::move(file.module));
  }
  if (contents.entries.empty())
    stop("no file in {} has a kernel, so there is nothing to load.", source.string());
  name_variants(contents, inspected);
  return contents;
}

Lock lock_of(const Contents& imported) {
  Lock lock{imported.name, imported.version, {}};
  for (const Entry& entry : imported.entries) {
    lock.items[{entry.variant.kernel, entry.variant.implementation}] = {
        *TargetRule::parse(entry.supports), entry.fingerprint};
  }
  return lock;
}

}  // namespace cubinet
