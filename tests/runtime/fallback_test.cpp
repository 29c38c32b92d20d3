// Passing over artifacts that are stale, damaged, refused or unfit, and saying so.
#include "common/system/files.hpp"
#include "format/wire.hpp"
#include "runtime/hopper.hpp"

using namespace cubinet;
using namespace cubinet::test;

namespace {

std::string code_of(const std::string& kernel, const std::string& target) {
  return built({target}, kernel)[0].code;
}

}  // namespace

TEST_CASE_METHOD(Hopper, "The best artifact loads without a word", "[driver]") {
  const Program program(
      {.images = {built_archive()}, .lock = built_lock(), .flags = CUBINET_STRICT});
  program.set.preload(0);
  CHECK(program.target_of("architecture") == "sm_90a");
  CHECK(architecture_run_by(program) == 900);
  CHECK(program.warnings.empty());
}

TEST_CASE_METHOD(Hopper, "A library's own warnings are given once, or fail in strict mode") {
  const Program program({.images = {built_archive()}});
  for (const char* message : {"one", "two", "one"})
    check(cubinet_warn(program.set.handle(), message));
  CHECK(program.warnings == std::vector<std::string>{"one", "two"});
  const Program strict({.images = {built_archive()}, .flags = CUBINET_STRICT});
  CHECK(cubinet_warn(strict.set.handle(), "one") == CUBINET_FALLBACK);
}

TEST_CASE_METHOD(Hopper, "Falling back to PTX warns once", "[driver]") {
  const Program program({.images = {pack(built({"sm_80", "sm_100a", "compute_80"}))}});
  program.set.preload(0);
  CHECK(architecture_run_by(program) == 800);
  REQUIRE(program.warnings.size() == 1);
  CHECK_THAT(program.warnings[0], has("compute_80 PTX") && has("--targets sm_90"));
}

TEST_CASE_METHOD(Hopper, "Of an archive one release behind, unchanged kernels load", "[driver]") {
  Options options{
      .images = {pack(edited(built({"sm_90a", "sm_100a"}), "architecture", make_stale))},
      .lock = built_lock()};
  const std::string error = Program(options).start_error();
  CHECK_THAT(error, has("kernel 'architecture'") && has("stale") && has("(1.9)") && has("(2.0)"));
  CHECK_THAT(error, has("archive that matches") && !has("--targets") && !has("advance"));

  options.required = {"advance"};
  const Program program(options);
  CHECK(program.target_of("advance") == "sm_90a");
  CHECK(error_of(CUBINET_NO_KERNEL, [&] { program.target_of("architecture"); }) == error);

  options.lock.clear();
  CHECK(Program(options).target_of("architecture") == "sm_90a");
}

TEST_CASE_METHOD(Hopper, "The search goes on past a bad archive that comes first", "[driver]") {
  const auto hopper = built({"sm_90a"}, "architecture");
  const auto with = [&](const auto& edit) { return pack(edited(hopper, "architecture", edit)); };
  std::string first;
  std::string warning;
  SECTION("another architecture") { first = pack(built({"sm_100a"})); }
  SECTION("another set") { first = Forge{}.add(hopper[0]).bytes(); }
  SECTION("a debug build") {
    first = with([](Artifact& a) { a.entry.compiled.debug = true; });
  }
  SECTION("a newer toolkit") {
    first = with([](Artifact& a) { a.entry.compiled.toolkit = 99000; });
  }
  SECTION("stale") { first = with(make_stale), warning = "stale"; }
  SECTION("a damaged block") { first = damaged(pack(hopper), hopper[0].code), warning = "digest"; }
  SECTION("a damaged page") { first = damaged(pack(hopper), "sm_90a"), warning = "digest"; }
  SECTION("a damaged directory") { first = damaged(pack(hopper), "runtime-"), warning = "digest"; }
  SECTION("truncated") { first = pack(hopper).substr(0, 1000), warning = "truncated"; }
  SECTION("empty") { warning = "truncated"; }
  SECTION("not an archive") { first = "<html>404</html>", warning = "not a cubinet archive"; }
  SECTION("a later format") { first = pack(hopper), first[8] = 2, warning = "format version 2"; }

  Options options{.images = {first, built_archive()}, .lock = built_lock()};
  const Program program(options);
  program.set.preload(0);
  CHECK(program.archive_of("architecture") == "<image 1>");
  CHECK(architecture_run_by(program) == 900);
  CHECK_THAT(program.set.profile(0).skipped, has("<image 0>") && has(warning));
  REQUIRE(program.warnings.size() == (warning.empty() ? 0 : 1));

  options.flags = CUBINET_STRICT;
  const Program strict(options);
  if (warning.empty()) {
    CHECK_NOTHROW(strict.set.start(0));
  } else {
    CHECK_THAT(program.warnings[0], has("<image 0>") && has(warning));
    for (int i = 0; i < 2; ++i) CHECK_THAT(strict.start_error(CUBINET_FALLBACK), has(warning));
  }
}

TEST_CASE_METHOD(Hopper, "A stale artifact behind the chosen one is no cause to warn", "[driver]") {
  const auto stale = edited(built({"sm_90a", "compute_80"}), "architecture", make_stale);
  const Program program(
      {.images = {built_archive(), pack(stale)}, .lock = built_lock(), .flags = CUBINET_STRICT});
  CHECK(program.archive_of("architecture") == "<image 0>");
}

TEST_CASE_METHOD(Hopper, "Strict mode refuses PTX, whenever it is first needed", "[driver]") {
  const Program program({.images = {pack(built({"sm_90"})), pack(built({"compute_80"}))},
                         .required = Names{"architecture"},
                         .flags = CUBINET_STRICT});
  program.set.start(0);
  for (int i = 0; i < 2; ++i) {
    CHECK_THAT(error_of(CUBINET_FALLBACK, [&] { program.target_of("advance"); }), has("PTX"));
  }
  CHECK(program.set.profile(0).ptx == 0);
}

TEST_CASE_METHOD(Hopper, "A listed variant answers for the code that will run", "[driver]") {
  // Start-up requires another kernel, so that this one is only listed.
  auto artifacts = built({"sm_90a", "compute_80"}, "architecture");
  for (Artifact& each : artifacts) {
    const bool is_refused = each.entry.target == "sm_90a";
    if (is_refused) each.code = code_of("architecture", "sm_100a");
    each.entry.compiled.constants = {{"same", 1}, {"tile", is_refused ? 128 : 64}};
  }
  const auto listed = [](const Program& program) {
    cubinet_kernel* const* kernels = nullptr;
    size_t count = 0;
    check(cubinet_list(program.set.handle(), 0, "architecture", &kernels, &count));
    return Kernel(kernels[0]);
  };
  const auto options = [&] {
    return Options{.images = {pack(artifacts), pack(built({"sm_90a"}, "advance"))},
                   .required = Names{"advance"}};
  };
  const Program program(options());
  CHECK(listed(program).constant("same") == 1);
  CHECK(listed(program).info().loaded == 0);
  CHECK(listed(program).constant("tile") == 64);

  for (Artifact& each : artifacts) each.entry.compiled.argument_types = {each.entry.target};
  const Program retyped(options());
  CHECK(std::string(listed(retyped).info().argument_types[0]) == "compute_80");
}

TEST_CASE_METHOD(Hopper, "An artifact that the driver refuses gives way to the next", "[driver]") {
  Artifact liar = built({"sm_90a"}, "architecture")[0];
  std::string error;
  SECTION("a cubin for another device") {
    liar.code = code_of("architecture", "sm_100a");
    error = "(209)";
  }
  SECTION("PTX for another device") {
    liar.code = code_of("architecture", "compute_80");
    liar.code.replace(liar.code.find("sm_80"), 5, "sm_100a");
    error = "(218)";
  }
  SECTION("PTX newer than the driver") {
    liar.code = code_of("architecture", "compute_80");
    liar.code.replace(liar.code.find(".version "), 12, ".version 9.9");
    error = "(222)";
  }
  SECTION("another kernel's cubin") {
    liar.code = code_of("advance", "sm_90a");
    error = "(500)";
  }
  CHECK_THAT(Program({.images = {pack({liar})}}).start_error(),
             has("refused by the driver") && has(error));
  if (!real) CHECK(stand_in::control().counts().libraries == 0);

  const Program program({.images = {pack({liar, built({"sm_90"})[0]})}});
  CHECK(program.target_of("architecture") == "sm_90");
  CHECK(architecture_run_by(program) == 900);
  CHECK_THAT(program.set.profile(0).skipped, has("sm_90a  refused") && has(error));
}

TEST_CASE("Running out of memory is not held against an artifact", "[stand-in]") {
  auto& driver = machine();
  const Program program({.images = {built_archive()}});
  driver.fail_next(GENERATE("cuDevicePrimaryCtxRetain", "cuLibraryLoadData", "cuLibraryGetKernel",
                            "cuKernelGetFunction"),
                   CUDA_ERROR_OUT_OF_MEMORY);
  CHECK_THAT(program.start_error(CUBINET_DRIVER), has("OUT_OF_MEMORY") && has("Free"));
  CHECK(driver.counts().libraries == 0);
  program.set.preload(0);
  CHECK(program.set.profile(0).ptx == 0);
}

TEST_CASE_METHOD(Hopper, "First use raises the shared-memory limit, and may try again",
                 "[stand-in]") {
  const Program program({.images = {built_archive()}});
  stand_in::control().fail_next("cuKernelSetAttribute", CUDA_ERROR_OUT_OF_MEMORY);
  program.set.preload(0);
  const Kernel kernel = program.set.find(0, "staged", {{"kilobytes", "143"}});
  CHECK_THAT(error_of(CUBINET_DRIVER, [&] { kernel.function(); }), has("OUT_OF_MEMORY"));
  kernel.launch(shape(1, 256), out);
  CHECK(only_launch().shared_memory == 143 << 10);
}

TEST_CASE_METHOD(Hopper, "Damage costs one variant, and never reaches the driver", "[driver]") {
  const auto variants = built({"sm_90a"}, "scale");
  const Program program({.images = {damaged(pack(variants), variants[1].code)}});
  CHECK_THAT(error_of(CUBINET_NO_KERNEL, [&] { program.set.preload(0); }),
             has(variants[1].entry.variant.label()) && has("damaged"));
  CHECK(program.set.profile(0).cubins == 4);
  if (!real) CHECK(stand_in::control().counts().images == 4);
}

TEST_CASE_METHOD(Hopper, "Kernels lost with a damaged page do not go unnoticed", "[driver]") {
  Forge paged = forge(built({"sm_90a"}));
  paged.records_per_page = 1;
  const std::string image = damaged(paged.bytes(), encode(paged.entries.back()));
  // With this page gone too, no kernel that is left has a reason to read either.
  const std::string lost = damaged(image, encode(paged.entries[paged.entries.size() - 2]));

  const Program program({.images = {lost}});
  program.set.start(0);
  REQUIRE(program.warnings.size() == 1);
  CHECK_THAT(program.warnings[0], has("digest"));
  CHECK_THAT(error_of(CUBINET_NO_KERNEL, [&] { program.set.list(0, "staged"); }), has("digest"));
  CHECK_THAT(Program({.images = {lost}, .lock = built_lock()}).start_error(), has("'staged'"));

  const Program strict({.images = {lost}, .required = Names{"add_up"}, .flags = CUBINET_STRICT});
  strict.set.start(0);
  CHECK_THAT(error_of(CUBINET_FALLBACK, [&] { strict.set.preload(0); }), has("digest"));
}

TEST_CASE_METHOD(Hopper, "A debug build loads only if the program allows it", "[driver]") {
  const std::string image = pack(
      edited(built({"sm_90"}), "architecture", [](Artifact& a) { a.entry.compiled.debug = true; }));
  CHECK_THAT(Program({.images = {image}}).start_error(), has("debug") && has("--profile release"));
  CHECK(architecture_run_by(Program({.images = {image}, .flags = CUBINET_ALLOW_DEBUG})) == 900);
}

TEST_CASE_METHOD(Hopper, "A miss handler supplies what no archive holds", "[driver]") {
  struct Handler {
    std::string path;
    int calls = 0;
  } handler;
  const std::string lock = built_lock();
  auto options = defaults<cubinet_options>();
  options.lock = lock.c_str();
  options.miss_user = &handler;
  options.miss = [](void* user, int, const char*, const char*, const cubinet_param*, size_t) {
    Handler& own = *static_cast<Handler*>(user);
    ++own.calls;
    return own.path.empty() ? nullptr : own.path.c_str();
  };
  const Set set(options);
  const auto find = [&] { return set.find(0, "architecture"); };
  CHECK_THAT(error_of(CUBINET_NO_KERNEL, find), has("'architecture'"));

  const Scratch scratch;
  handler.path = scratch.path() / "supplied";
  CHECK_THAT(error_of(CUBINET_NO_KERNEL, find), has("the miss handler gave"));
  write_file(handler.path, pack(edited(built({"sm_90a"}), "architecture", make_stale)));
  CHECK_THAT(error_of(CUBINET_NO_KERNEL, find), has("stale"));
  write_file(handler.path, built_archive());
  const Kernel kernel = find();
  fs::remove(handler.path);
  CHECK(find().handle() == kernel.handle());
  CHECK(handler.calls == 4);
  kernel.launch(shape(1, 1), out);
  if (real) CHECK(results(1)[0] == 900);
}
