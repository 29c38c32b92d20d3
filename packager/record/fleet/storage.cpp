#include "record/fleet/storage.hpp"

#include <fmt/ranges.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "common/system/child.hpp"
#include "common/system/failure.hpp"
#include "common/system/process.hpp"
#include "common/system/text.hpp"
#include "record/requirements.hpp"

namespace cubinet {
namespace {

constexpr size_t kFolderDigits = 16;
constexpr size_t kFileDigits = 32;

bool is_hex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

class FolderStorage : public RemoteStorage {
 public:
  explicit FolderStorage(fs::path root) : root_(std::move(root)) {}

  std::vector<std::string> list(const std::set<std::string>& requirements,
                                const fs::path&) override {
    std::error_code error;
    if (fs::directory_iterator(root_, error) == fs::directory_iterator())
      stop("it is empty or cannot be read. Check that it is mounted");
    std::vector<std::string> names;
    for (const auto& folder : fs::directory_iterator(root_)) {
      const std::string name = folder.path().filename();
      if (!is_learned_folder(name) || !is_wanted_folder(name, requirements)) continue;
      for (const auto& file : fs::directory_iterator(folder, error))
        names.push_back(name + '/' + file.path().filename().native());
    }
    return names;
  }

  void get(const std::vector<std::string>& names, const fs::path& folder) override {
    std::string failure;
    for (const std::string& name : names) {
      throw_if_interrupted();
      std::error_code error;
      fs::create_directories((folder / name).parent_path());
      if (!fs::copy_file(root_ / name, folder / name, error)) failure = error.message();
    }
    if (!failure.empty()) stop("{}", failure);
  }

  std::optional<std::string> put(const std::vector<std::string>& names,
                                 const fs::path& folder) override {
    for (const std::string& name : names) {
      // Another command on this machine may have sent it already.
      if (const auto bytes = try_read_file(folder / name)) publish(root_ / name, *bytes);
      fs::remove(folder / name);
    }
    return std::nullopt;
  }

 private:
  // Whoever may use the store may use what is in it, whatever this node's user and umask.
  void publish(const fs::path& path, const std::string& bytes) const {
    struct stat store {};
    if (stat(root_.c_str(), &store) != 0) io_failure("write in", root_);
    if (mkdir(path.parent_path().c_str(), store.st_mode) == 0)
      chmod(path.parent_path().c_str(), store.st_mode);
    NewFile file(path);
    file.append(bytes);
    fchmod(file.descriptor(), (store.st_mode & 0044) | 0600);
    file.publish(true);
  }

  fs::path root_;
};

// The libraries of the protocols are Python's. wheels/cubinet/_transfer is the other side.
class NetworkStorage : public RemoteStorage {
 public:
  NetworkStorage(Address address, Deadline deadline)
      : address_(std::move(address)), deadline_(deadline) {}

  std::vector<std::string> list(const std::set<std::string>& requirements,
                                const fs::path& heads) override {
    return transfer("list", {requirements.begin(), requirements.end()}, heads);
  }
  void get(const std::vector<std::string>& names, const fs::path& folder) override {
    transfer("get", names, folder);
  }
  std::optional<std::string> put(const std::vector<std::string>& names,
                                 const fs::path& folder) override {
    const std::vector<std::string> answer = transfer("put", names, folder);
    return answer.empty() ? std::nullopt : std::optional(answer[0]);
  }

 private:
  std::vector<std::string> transfer(const char* verb, const std::vector<std::string>& words,
                                    const fs::path& folder) const {
    const std::string chosen = variable("CUBINET_PYTHON");
    const auto python = find_program(chosen.empty() ? "python3" : chosen);
    if (!python) stop("there is no Python. Name one that has 'cubinet[fleet]' in CUBINET_PYTHON");
    const fs::path request = folder / fmt::format(".request-{}", getpid());
    write_file(request, fmt::format("{}", fmt::join(words, "\n")));
    const auto left =
        std::chrono::ceil<std::chrono::seconds>(deadline_ - std::chrono::steady_clock::now());
    const Outcome outcome =
        run({{*python, "-c", kStart, verb, address_.text(), request, std::to_string(left.count())},
             current_environment(),
             {},
             left});
    const std::string answer = try_read_file(request).value_or("");
    fs::remove(request);
    if (outcome.succeeded()) return split(answer, "\n");
    if (outcome.timed_out) stop("it took too long. If it is only slow, raise --timeout");
    // All else that it prints may quote a credential.
    for (const std::string& line : split(outcome.log, "\n")) {
      if (line.starts_with(kReason)) stop("{}", line.substr(kReason.size()));
    }
    stop("{} cannot transfer recordings. Install 'cubinet[fleet]' for it", python->string());
  }

  // A file in the working folder must not be taken for a module.
  static constexpr const char* kStart =
      "import sys; sys.path[:] = filter(None, sys.path); "
      "from cubinet._transfer import main; main()";
  static constexpr std::string_view kReason = "cubinet-reason: ";

  Address address_;
  Deadline deadline_;
};

}  // namespace

std::string learned_name(const Archive& recording) {
  const Part& part = recording.parts().at(0);
  return fmt::format("{}-{}/{}.cubinet", label_of(part), requirements_digest(part.requirements),
                     to_hex(recording.digest()).substr(0, kFileDigits));
}

bool is_learned_folder(std::string_view name) {
  const size_t dash = name.find('-');
  return dash != std::string::npos && is_identifier(name.substr(0, dash)) &&
         name.size() == dash + 1 + kFolderDigits && is_hex(name.substr(dash + 1));
}

bool is_wanted_folder(const std::string& name, const std::set<std::string>& requirements) {
  return requirements.contains(kAllFolders) ||
         requirements.contains(name.substr(name.size() - kFolderDigits));
}

bool is_learned_name(std::string_view name) {
  const size_t slash = name.find('/');
  const std::string_view file = name.substr(slash + 1);
  return slash != std::string::npos && is_learned_folder(name.substr(0, slash)) &&
         file.size() > kFileDigits && is_hex(file.substr(0, kFileDigits)) &&
         file.substr(kFileDigits) == ".cubinet";
}

std::unique_ptr<RemoteStorage> open_storage(const Address& address, Deadline deadline) {
  if (address.is_path()) return std::make_unique<FolderStorage>(address.text());
  return std::make_unique<NetworkStorage>(address, deadline);
}

}  // namespace cubinet
