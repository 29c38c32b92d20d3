// Where archives are found, and what happens when their files change.
#include <sys/stat.h>

#include <fstream>

#include "common/system/files.hpp"
#include "runtime/hopper.hpp"

using namespace cubinet;
using namespace cubinet::test;

namespace {

struct Folder : Hopper {
  Folder() = default;
  ~Folder() { unsetenv("CUBINET_PATH"); }

  std::string path(const std::string& name) const { return scratch.path() / name; }
  std::string put(const std::string& name, const std::string& bytes = built_archive()) const {
    fs::create_directories(fs::path(path(name)).parent_path());
    write_file(path(name), bytes);
    return path(name);
  }

  const Scratch scratch;
};

}  // namespace

TEST_CASE_METHOD(Folder, "Ties go to CUBINET_PATH, then paths, then images", "[driver]") {
  Options options{.images = {built_archive(), built_archive()}};
  CHECK(Program(options).archive_of("advance") == "<image 0>");
  options.paths = {put("z.cubinet"), put("a.cubinet")};
  CHECK(Program(options).archive_of("advance") == path("z.cubinet"));
  const std::string listed = ":" + path("absent") + "::" + put("é $x.any") + ":" + put("b.any");
  setenv("CUBINET_PATH", listed.c_str(), 1);
  const Program program(options);
  CHECK(program.archive_of("advance") == path("é $x.any"));
  CHECK(program.warnings.empty());
}

TEST_CASE_METHOD(Folder, "A better artifact wins from anywhere on the path", "[driver]") {
  setenv("CUBINET_PATH", put("ptx.cubinet", pack(built({"compute_80"}))).c_str(), 1);
  const Program program({.images = {pack(built({"sm_90"}))}});
  CHECK(architecture_run_by(program) == 900);
  CHECK(program.archive_of("advance") == path("ptx.cubinet"));
}

TEST_CASE_METHOD(Folder, "A folder stands for its archives, in name order", "[driver]") {
  for (const char* name : {"set/c.cubinet", "set/b.cubinet", "set/a.txt", "set/a/a.cubinet"}) {
    put(name);
  }
  CHECK(Program({.paths = {path("set")}}).archive_of("advance") == path("set/b.cubinet"));
}

TEST_CASE_METHOD(Folder, "Start-up lists each place that held nothing", "[driver]") {
  fs::create_directory(path("empty"));
  REQUIRE(mkfifo(path("pipe").c_str(), 0600) == 0);
  CHECK_THAT(Program({.paths = {path("absent"), path("empty"), path("pipe")}}).start_error(),
             has("absent  cannot be read: No such file") && has("empty  holds no *.cubinet") &&
                 has("pipe  is not a regular file"));
}

TEST_CASE_METHOD(Folder, "Another set on CUBINET_PATH does not take over a program", "[driver]") {
  const std::string other = put("other.cubinet", Forge{}.add(built({"sm_90a"})[0]).bytes());
  setenv("CUBINET_PATH", other.c_str(), 1);
  Options options{.images = {built_archive()}};
  CHECK(Program(options).archive_of("add_up") == "<image 0>");
  options.name = "forged";
  CHECK(Program(options).archive_of("add_up") == other);
  options.name = "third";
  CHECK_THAT(Program(options).start_error(), has("holds set 'forged', not 'third'"));
  options.lock = built_lock();
  CHECK_THAT(error_of(CUBINET_INVALID_ARGUMENT, [&] { const Program program(options); }),
             has("'runtime-tests', not 'third'"));
}

TEST_CASE_METHOD(Folder, "An open archive may be replaced or removed", "[driver]") {
  const Program program({.paths = {put("a.cubinet")}});
  SECTION("replaced") { put("a.cubinet", pack(built({"compute_80"}))); }
  SECTION("removed") { fs::remove(path("a.cubinet")); }
  CHECK(architecture_run_by(program) == 900);
}

TEST_CASE_METHOD(Folder, "An open archive that changes in place gives an error", "[driver]") {
  const std::string bytes = pack(built({"sm_90a"}));
  const Program program({.paths = {put("a.cubinet", bytes)}, .required = Names{"architecture"}});
  program.set.start(0);
  SECTION("truncated") { fs::resize_file(path("a.cubinet"), 100); }
  SECTION("overwritten") { std::ofstream(path("a.cubinet")) << ' ' << bytes; }
  CHECK_THAT(error_of(CUBINET_NO_KERNEL, [&] { program.target_of("advance"); }), has("damaged"));
  CHECK(architecture_run_by(program) == 900);
}

TEST_CASE_METHOD(Folder, "Closing a set closes its files", "[driver]") {
  const auto open_files = [] { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); };
  const Options options{.paths = {put("a.cubinet"), put("b.cubinet", "damaged")}};
  const auto before = open_files();
  {
    const Program program(options);
    CHECK(open_files() == before + 1);
  }
  CHECK(open_files() == before);
}
