#include "record/workspace.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "common/system/byte_progress.hpp"
#include "common/system/failure.hpp"
#include "common/system/process.hpp"

namespace cubinet {
namespace {

bool is_executable(const WorkspacePlan::File& file) {
  return file.recorded == nullptr || file.recorded->executable;
}

bool has_paths(const WorkspacePlan::File& file) {
  return file.recorded == nullptr || file.recorded->has_paths;
}

uint64_t recorded_size(const WorkspacePlan::File& file) {
  return file.recorded == nullptr ? file.script.size() : size_of(*file.archive, *file.recorded);
}

// Tells a supplied file from another that has been moved or copied over it. A linked file's change
// time moves whenever another workspace links to it.
uint64_t mark_of(const WorkspacePlan::File& file, const struct stat& status) {
  const uint64_t changed = change_time(status);
  return (status.st_ino << 32 | status.st_ino >> 32) ^ status.st_size ^ (file.linked ? 0 : changed);
}

bool is_usable_folder(const struct stat& status) {
  return S_ISDIR(status.st_mode) && is_private(status) && (status.st_mode & S_IRWXU) == S_IRWXU;
}

std::string name_of(const WorkspacePlan& plan, const Placeholders& placeholders) {
  std::string text(bytes_of(placeholders.digest()));
  for (const auto& [path, file] : plan.files) {
    (text += path) += '\0';
    if (file.recorded == nullptr) {
      text += file.script;
    } else {
      fmt::format_to(std::back_inserter(text), "{}{}", bytes_of(file.archive->digest()),
                     fmt::join(file.recorded->blobs, " "));
    }
    text += '\0';
  }
  return to_hex(digest_of(text)).substr(0, 12);
}

void copy_into(int output, const fs::path& source, const fs::path& path) {
  const Descriptor input(open(source.c_str(), O_RDONLY | O_CLOEXEC));
  if (!input) io_failure("read", source);
  while (const ssize_t count = sendfile(output, input.get(), nullptr, 1 << 30)) {
    if (count < 0 && errno != EINTR) io_failure("write", path);
  }
}

}  // namespace

Workspace::Workspace(const fs::path& home, WorkspacePlan plan, Placeholders placeholders)
    : plan_(std::move(plan)),
      placeholders_(std::move(placeholders)),
      folder_(home, "run-" + name_of(plan_, placeholders_)) {
  for (const auto& [path, file] : plan_.files) {
    if (file.archive != nullptr) sources_.try_emplace(file.archive, *file.archive, home);
    for (size_t end = path.rfind('/'); end != std::string::npos; end = path.rfind('/', end - 1)) {
      if (!plan_.folders.insert(path.substr(0, end)).second) break;
    }
  }
  root_ = folder_.path / std::string(kRootLength - folder_.path.native().size() - 1, '_');
  try {
    reset();
  } catch (...) {
    remove();
    throw;
  }
}

bool Workspace::is_intact(const WorkspacePlan::File& file, const struct stat& status) {
  return is_stamped(status, is_executable(file)) && mark_of(file, status) == file.mark;
}

void Workspace::reset() {
  // One mark for each of the plan's files, from the last time that they were supplied.
  const fs::path marks_path = folder_.path / "marks";
  std::vector<uint64_t> marks(plan_.files.size());
  const size_t marks_size = marks.size() * sizeof marks[0];
  try_read_file(marks_path).value_or("").copy(reinterpret_cast<char*>(marks.data()), marks_size);
  for (auto mark = marks.begin(); auto& [path, file] : plan_.files) file.mark = *mark++;

  if (struct stat status{}; lstat(root_.c_str(), &status) != 0 || !is_usable_folder(status)) {
    is_new_ = true;
    remove_tree(root_);
    if (mkdir(root_.c_str(), 0700) != 0) io_failure("create", root_);
  }
  std::set<std::string_view> kept;
  const Tree tree = list_tree(root_);
  for (const auto& [path, status] : tree) {
    const auto file = plan_.files.find(path);
    const bool wanted = file == plan_.files.end()
                            ? is_usable_folder(status) && plan_.folders.contains(path)
                            : is_intact(file->second, status);
    const size_t slash = path.rfind('/');
    if (slash != std::string::npos && !kept.contains(std::string_view(path).substr(0, slash)))
      continue;
    if (wanted) {
      kept.insert(path);
    } else {
      remove_tree(root_ / path);
    }
  }

  std::vector<decltype(plan_.files)::value_type*> missing;
  std::map<const Archive*, std::vector<const RecordedFile*>> needed;
  uint64_t total = 0;
  for (auto& planned : plan_.files) {
    if (kept.contains(planned.first)) continue;
    missing.push_back(&planned);
    total += recorded_size(planned.second);
    if (planned.second.archive != nullptr)
      needed[planned.second.archive].push_back(planned.second.recorded);
  }
  for (auto& [archive, files] : needed) sources_.at(archive).unpack(std::move(files));
  for (const std::string& folder : plan_.folders) {
    if (kept.contains(folder) || mkdir((root_ / folder).c_str(), 0700) == 0) continue;
    io_failure("create", root_ / folder);
  }
  ByteProgress progress("filling the caches", total);
  for (auto* planned : missing) {
    throw_if_interrupted();
    supply(planned->first, planned->second);
    struct stat status {};
    lstat((root_ / planned->first).c_str(), &status);
    planned->second.mark = mark_of(planned->second, status);
    progress.add(recorded_size(planned->second));
  }
  if (missing.empty()) return;
  for (auto mark = marks.begin(); const auto& [path, file] : plan_.files) *mark++ = file.mark;
  write_file(marks_path, {reinterpret_cast<const char*>(marks.data()), marks_size});
}

std::string Workspace::content(const std::string& path, const WorkspacePlan::File& file) const {
  std::string bytes = file.recorded == nullptr
                          ? file.script
                          : read_file(sources_.at(file.archive).path_of(*file.recorded));
  if (has_paths(file)) placeholders_.fill(bytes, root_, is_text_file(path));
  return bytes;
}

void Workspace::supply(const std::string& path, const WorkspacePlan::File& file) const {
  const fs::path target = root_ / path;
  const fs::path source = has_paths(file) ? "" : sources_.at(file.archive).path_of(*file.recorded);
  if (file.linked && link(source.c_str(), target.c_str()) == 0) return;
  write_stamped(target, is_executable(file), [&](int descriptor) {
    has_paths(file) ? write_all(descriptor, content(path, file), target)
                    : copy_into(descriptor, source, target);
  });
}

std::set<std::string> Workspace::written(const Tree& tree) const {
  std::set<std::string> found;
  for (const auto& [path, status] : tree) {
    if (S_ISDIR(status.st_mode)) continue;
    if (const auto planned = plan_.files.find(path); planned != plan_.files.end()) {
      const WorkspacePlan::File& file = planned->second;
      if (is_intact(file, status)) continue;
      // Some JITs touch an entry that they use, or write it again as it was.
      if (file.archive != nullptr) sources_.at(file.archive).unpack({file.recorded});
      if (S_ISREG(status.st_mode) && try_read_file(root_ / path) == content(path, file)) continue;
    }
    found.insert(path);
  }
  return found;
}

fs::path Workspace::set_aside() {
  std::string kept = folder_.path.parent_path() / "kept-XXXXXX";
  return mkdtemp(kept.data()) != nullptr && rename(root_.c_str(), kept.c_str()) == 0
             ? fs::path(kept)
             : root_;
}

void Workspace::remove() {
  std::error_code ignored;
  remove_tree(folder_.path, ignored);
}

}  // namespace cubinet
