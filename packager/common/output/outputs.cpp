#include "common/output/outputs.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "common/system/failure.hpp"
#include "common/system/process.hpp"

namespace cubinet {
namespace {

// Enough of a file to tell its kind.
constexpr size_t kStart = 64 << 10;

// Up to `limit` bytes. Nothing if the file cannot be read.
std::string start_of(const fs::path& path, size_t limit) {
  std::string start(limit, '\0');
  start.resize(std::ifstream(path).read(start.data(), std::ssize(start)).gcount());
  return start;
}

// What a power cut can leave of a file.
bool is_all_zeros(const fs::path& path) {
  std::ifstream file(path);
  return file && std::all_of(std::istreambuf_iterator<char>(file), {}, std::logical_not());
}

bool loses_nothing(const fs::path& path, uint64_t size, const OutputKind& kind,
                   const std::function<std::string()>& content) {
  if (size == 0) return true;
  if (kind.recognises != nullptr ? kind_of(path, start_of(path, kStart)) == &kind
                                 : Checksum::holds_for(path)) {
    return true;
  }
  if (is_all_zeros(path)) return true;
  if (!content) return false;
  const std::string bytes = content();
  return size <= bytes.size() && std::string_view(bytes).substr(0, size) == start_of(path, size);
}

[[noreturn]] void refuse(const fs::path& given, const fs::path& path, const OutputKind& wanted) {
  const OutputKind* found = kind_of(path, start_of(path, kStart));
  misuse("{} {} not {}. Choose another output, or give --force to replace it.", given.string(),
         found == nullptr ? "exists, and is" : fmt::format("is {},", found->noun), wanted.noun);
}

std::shared_ptr<const Descriptor> copy_of(int descriptor, const fs::path& name) {
  auto copy = std::make_shared<const Descriptor>(fcntl(descriptor, F_DUPFD_CLOEXEC, 3));
  if (!*copy) io_failure("write", name);
  return copy;
}

bool is_stdout(const struct stat& file) {
  struct stat out {};
  return fstat(STDOUT_FILENO, &out) == 0 && out.st_dev == file.st_dev && out.st_ino == file.st_ino;
}

// Only root may give a file away, but anyone may keep a group that they are in.
void copy_permissions(const fs::path& from, int to) {
  struct stat old {};
  if (stat(from.c_str(), &old) != 0) return;
  const bool same_group = fchown(to, old.st_uid, old.st_gid) == 0 ||
                          fchown(to, static_cast<uid_t>(-1), old.st_gid) == 0;
  // Another group gets no more than everyone had.
  const mode_t group = same_group ? S_IRWXG : (old.st_mode & S_IRWXO) << 3;
  fchmod(to, old.st_mode & (S_IRWXU | group | S_IRWXO));
  constexpr const char* kAcl = "system.posix_acl_access";
  char acl[4096];
  const ssize_t size = same_group ? getxattr(from.c_str(), kAcl, acl, sizeof acl) : 0;
  if (size > 0) fsetxattr(to, kAcl, acl, size, 0);
}

}  // namespace

Output::Output(const fs::path& given, const OutputKind& kind)
    : given_(given), kind_(&kind), destination_(given) {}

void Output::expect_writable() const {
  if (!is_stream_) {
    const NewFile trial(name());
  } else if (!descriptor_ && access(destination_.path.c_str(), W_OK) != 0) {
    // A pipe is not opened to find out: closing it again would end its reader's input.
    io_failure("write", given_);
  }
}

void Output::write(std::string_view bytes) const {
  OutputWriter writer(*this);
  writer.append(bytes);
  writer.publish();
}

OutputWriter::OutputWriter(const Output& output) : output_(output) {
  if (!output.is_stream_) {
    // The work may have taken hours, and someone may have made a file of that name since.
    const fs::path& path = output.destination_.path;
    std::error_code absent;
    const uint64_t size = fs::file_size(path, absent);
    if (output.was_free_ && !absent && !loses_nothing(path, size, *output.kind_, {})) {
      refuse(output.given_, path, *output.kind_);
    }
    // Before the first byte, since on some file systems others can see the file already.
    const int descriptor = file_.emplace(output.name()).descriptor();
    if (!output.kind_->is_secret) {
      copy_permissions(path, descriptor);
    } else if (fchmod(descriptor, S_IRUSR | S_IWUSR) != 0) {
      io_failure("protect", output.given_);
    }
    if (output.kind_->recognises == nullptr) checksum_.emplace();
    return;
  }
  stream_.reset(output.descriptor_
                    ? fcntl(output.descriptor_->get(), F_DUPFD_CLOEXEC, 3)
                    : open(output.destination_.path.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC));
  if (!stream_) io_failure("write", output.given_);
}

void OutputWriter::append(std::string_view bytes) {
  if (checksum_) checksum_->add(bytes);
  if (file_) return file_->append(bytes);
  // A reader that has stalled must not keep an interrupt from ending the command.
  while (!bytes.empty()) {
    throw_if_interrupted();
    const ssize_t count = ::write(stream_.get(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) io_failure("write", output_.given_);
    if (count > 0) bytes.remove_prefix(count);
  }
}

void OutputWriter::publish() {
  if (checksum_) checksum_->put_on(file_->descriptor());
  // Files with checksums come by the thousand, and a sync for each would take minutes.
  if (file_) file_->publish(!checksum_);
  stream_.reset();
}

Outputs::Outputs(const std::vector<fs::path>& inputs, bool force) : force_(force) {
  for (const fs::path& input : inputs) {
    struct stat file {};
    if (stat(input.c_str(), &file) == 0) inputs_.emplace(file.st_dev, file.st_ino);
  }
}

Output Outputs::claim(const fs::path& path, const OutputKind& kind,
                      const std::function<std::string()>& content) {
  Output output(path, kind);
  const Destination& place = output.destination_;
  struct stat file {};
  const bool exists = stat(place.path.c_str(), &file) == 0;
  if (!exists && errno != ENOENT) io_failure("write", path);
  const fs::path name = path.filename();
  if (name.empty() || name == "." || name == ".." || S_ISDIR(file.st_mode)) {
    misuse("'{}' is not the name of a file. Give one to write to.", path.string());
  }
  output.is_stream_ = exists && (place.descriptor >= 0 || !S_ISREG(file.st_mode));
  if (place.descriptor >= 0) {
    output.descriptor_ =
        place.descriptor == STDOUT_FILENO && stdout_ ? stdout_ : copy_of(place.descriptor, path);
    if ((fcntl(output.descriptor_->get(), F_GETFL) & O_ACCMODE) == O_RDONLY) {
      misuse("{} is not open for writing. Choose another output.", path.string());
    }
  }
  // A terminal or /dev/null holds nothing that could be lost or mixed up.
  if (S_ISCHR(file.st_mode)) return output;

  if (exists && inputs_.contains({file.st_dev, file.st_ino})) {
    misuse("{} is an input. Choose another output.", path.string());
  }
  if (const auto [other, added] = claimed_.emplace(place.path, &kind); !added) {
    misuse("two outputs would both be written to {}. Give each its own file.", path.string());
  }
  const bool replaces = exists && (!output.is_stream_ || S_ISBLK(file.st_mode));
  if (replaces && !force_ &&
      (S_ISBLK(file.st_mode) || !loses_nothing(place.path, file.st_size, kind, content))) {
    refuse(path, place.path, kind);
  }
  output.was_free_ = !exists && !force_;
  if (output.is_stream_ && kind.beside_results && !stdout_ && is_stdout(file)) {
    std::fflush(stdout);
    stdout_ = copy_of(STDOUT_FILENO, path);
    dup2(STDERR_FILENO, STDOUT_FILENO);
  }
  return output;
}

}  // namespace cubinet
