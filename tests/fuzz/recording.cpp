// The reader of recordings, and the filling of caches from whatever it accepts.
#include "fuzz.hpp"
#include "record/replay.hpp"

using namespace cubinet;

void fuzz(std::string_view input) {
  static const Scratch scratch;
  const fs::path archive = scratch.path() / "input.cubinet";
  write_file(archive, input);
  accepts([&] {
    const Replay replay(
        {.archives = {archive}, .cache_dir = scratch.path(), .mode = ReplayMode::strict});
    for (const auto& [path, status] : list_tree(replay.folder().root())) {
      expect(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode) || path.starts_with("cubinet-"),
             "a recording makes only files and folders");
    }
    for (const auto& [name, value] : replay.environment())
      expect(name != "HOME" && !name.starts_with("LD_LIBRARY"), "a recording sets no search path");
  });
  for (const auto& [path, status] : list_tree(scratch.path())) {
    expect(path == "input.cubinet" || path == "recordings" || path.starts_with("v1"),
           "nothing is written outside the caches, and nothing stays");
  }
}
