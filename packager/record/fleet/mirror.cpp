#include "record/fleet/mirror.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <future>

#include "common/archive/contents.hpp"
#include "common/system/failure.hpp"
#include "common/system/process.hpp"
#include "common/system/tree.hpp"

namespace cubinet {
namespace {

using ArchivePointer = std::shared_ptr<const Archive>;

// A store may have more recordings than a process has descriptors. A copy is only ever replaced or
// removed, so its mapping stays valid.
ArchivePointer map_archive(const fs::path& path, const std::string& label) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) io_failure("read", path);
  const size_t size = status.st_size;
  if (size == 0) throw Error(CUBINET_DAMAGED, "it is empty");
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) io_failure("read", path);
  const std::shared_ptr<void> mapping(start, [size](void* at) { munmap(at, size); });
  return {new Archive(Storage::memory({static_cast<const char*>(start), size}, label)),
          [mapping](const Archive* archive) { delete archive; }};
}

bool is_recording_name(const std::string& name) {
  return is_learned_name(name) ||
         (name.ends_with(".cubinet") && name.find('/') == std::string::npos);
}

// Runs that trust different keys share no copy, since one may hold what the other would refuse.
fs::path mirror_path(const Address& address, const FetchOptions& options) {
  Hasher hasher;
  hasher.add(address.identity());
  for (const std::string& demand : options.trust.demands()) hasher.add(demand);
  return options.home / ("mirror-" + to_hex(hasher.finish()).substr(0, 12));
}

class Mirror {
 public:
  Mirror(const Address& address, const FetchOptions& options)
      : address_(address),
        options_(options),
        folder_(std::make_shared<CacheFolder>(mirror_path(address, options))) {}

  void update() {
    // It is in the home, so that a file is renamed from it, and is evicted if this is killed.
    const CacheFolder staging(CacheFolder::unique_path(options_.home, "fetch"));
    const auto storage =
        open_storage(address_, std::chrono::steady_clock::now() + options_.timeout);
    auto listing = std::async(std::launch::async,
                              [&] { return storage->list(options_.requirements, staging.root()); });
    open_copies("");
    std::vector<std::string> wanted;
    try {
      wanted = compare(listing.get(), staging.root());
      if (!wanted.empty()) storage->get(wanted, staging.root());
    } catch (const std::runtime_error& error) {
      fetched_.failures.emplace_back(address_.label(), error.what());
    }
    for (const std::string& name : wanted) {
      if (interrupt_signal() != 0 || !fs::exists(staging.root() / name)) continue;
      try {
        adopt(name, staging.root() / name);
      } catch (const std::runtime_error& error) {
        fetched_.failures.emplace_back(label_of(name), error.what());
      }
    }
    staging.remove();
    throw_if_interrupted();
  }

  Fetched finish() && {
    std::vector<std::pair<uint64_t, ArchivePointer>> ranked;
    for (auto& [name, archive] : copies_) {
      const bool is_dated = is_learned_name(name) && !archive->origins().empty();
      ranked.emplace_back(is_dated ? archive->origins()[0].time : 0, std::move(archive));
    }
    std::ranges::stable_sort(ranked, std::greater(), [](const auto& each) { return each.first; });
    for (auto& [time, archive] : ranked) fetched_.archives.push_back(std::move(archive));
    fetched_.copy = folder_;
    return std::move(fetched_);
  }

 private:
  std::string label_of(const std::string& name) const {
    return is_store_ ? address_.label() + '/' + name : address_.label();
  }

  // Other commands on this machine may have other packages, and so want other folders.
  void open_copies(const std::string& below) {
    for (const auto& entry : fs::directory_iterator(folder_->root() / below)) {
      const std::string name = below + entry.path().filename().native();
      if (is_learned_folder(name)) {
        if (is_wanted_folder(name, options_.requirements)) open_copies(name + '/');
        continue;
      }
      try {
        ArchivePointer copy = map_archive(entry.path(), label_of(name));
        if (copy->cut_short()) throw Error(CUBINET_DAMAGED, "it is cut short");
        // This reads its index now, while the listing is under way.
        for (const CacheEntry* each : copy->cache_entries()) size_of(*copy, *each);
        copies_[name] = std::move(copy);
      } catch (const Error& error) {
        // After a power cut, say. It is fetched again.
        if (error.status() == CUBINET_DAMAGED) unlink(entry.path().c_str());
      }
    }
  }

  // Removes the copies that the listing lacks, and returns the names to fetch.
  std::vector<std::string> compare(std::vector<std::string> names, const fs::path& heads) {
    std::erase_if(names, [](const std::string& name) { return !is_recording_name(name); });
    if (names.size() > kMostRecordings) {
      stop("it has over {} recordings to fetch. Delete the oldest, and merge the rest",
           kMostRecordings);
    }
    std::ranges::sort(names);
    std::erase_if(copies_, [&](const auto& copy) {
      if (std::ranges::binary_search(names, copy.first)) return false;
      unlink((folder_->root() / copy.first).c_str());
      return true;
    });
    std::erase_if(names, [&](const std::string& name) {
      return is_learned_name(name) ? copies_.contains(name) : !is_news(name, heads / name);
    });
    return names;
  }

  // An archive's header holds a digest that stands for all of its bytes.
  bool is_news(const std::string& name, const fs::path& head_file) {
    const std::string head = try_read_file(head_file).value_or("");
    fs::remove(head_file);
    const auto copy = copies_.find(name);
    if (copy != copies_.end() && head.starts_with(copy->second->storage().read(0, sizeof(Header))))
      return false;
    try {
      if (options_.is_wanted(Archive(Storage::memory(head, label_of(name))))) return true;
    } catch (const Error&) {
      return true;  // its directory is longer, or fetching it will show what is wrong
    }
    if (copy != copies_.end())
      fetched_.failures.emplace_back(label_of(name),
                                     "it has been replaced by one that is of no use here");
    return false;
  }

  void adopt(const std::string& name, const fs::path& file) {
    ArchivePointer archive = map_archive(file, label_of(name));
    if (const auto objection = options_.trust.objection(*archive)) stop("it {}", *objection);
    const std::vector<std::string> faults = archive->verify();
    if (!faults.empty()) stop("{}. Replace or delete it", faults[0]);
    if (is_learned_name(name) && (archive->parts().empty() || learned_name(*archive) != name))
      stop("its content is not what its name says. Delete it");
    archive->forget_contents();
    const fs::path copy = folder_->root() / name;
    mkdir(copy.parent_path().c_str(), 0700);
    fs::rename(file, copy);
    copies_[name] = std::move(archive);
    fetched_.has_grown = true;
  }

  const Address& address_;
  bool is_store_ = address_.is_store();
  const FetchOptions& options_;
  std::shared_ptr<const CacheFolder> folder_;
  std::map<std::string, ArchivePointer> copies_;
  Fetched fetched_;
};

}  // namespace

bool has_copy(const Address& address, const FetchOptions& options) {
  return fs::exists(mirror_path(address, options));
}

Fetched fetch(const Address& address, const FetchOptions& options) {
  Mirror mirror(address, options);
  mirror.update();
  return std::move(mirror).finish();
}

}  // namespace cubinet
