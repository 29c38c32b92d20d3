// The caches that one command's JITs are pointed at.
//
// No other command uses them meanwhile, so whatever appears there is this command's doing. They are
// kept for the next command with the same plan, which first removes all that was added or changed.
#pragma once

#include <set>

#include "common/system/tree.hpp"
#include "record/placeholders.hpp"
#include "record/unpacked.hpp"

namespace cubinet {

// What a workspace starts with, by path.
struct WorkspacePlan {
  struct File {
    const Archive* archive = nullptr;
    const RecordedFile* recorded = nullptr;
    bool linked = false;  // for a file that no JIT writes to, and that has no paths
    std::string script;   // in place of a recorded file
    uint64_t mark = 0;    // set by the workspace, to recognise the file that it supplied
  };
  std::set<std::string> folders;
  std::map<std::string, File> files;
};

class Workspace {
 public:
  Workspace(const fs::path& home, WorkspacePlan plan, Placeholders placeholders);

  // It has kRootLength characters.
  const fs::path& root() const { return root_; }
  int lease() const { return folder_.lease->descriptor(); }
  // Whether it was made for this command, and so has added to the cache folder.
  bool is_new() const { return is_new_; }

  // The files in a listing of root() that are new, or no longer what the plan says.
  std::set<std::string> written(const Tree& tree) const;
  void remove();
  // Moves the caches to where no later command resets them, and returns that folder.
  fs::path set_aside();

 private:
  void reset();
  static bool is_intact(const WorkspacePlan::File& file, const struct stat& status);
  std::string content(const std::string& path, const WorkspacePlan::File& file) const;
  void supply(const std::string& path, const WorkspacePlan::File& file) const;

  WorkspacePlan plan_;
  Placeholders placeholders_;
  std::map<const Archive*, UnpackedArchive> sources_;
  OwnFolder folder_;
  fs::path root_;
  bool is_new_ = false;
};

}  // namespace cubinet
