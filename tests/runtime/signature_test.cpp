// With trusted keys, only what one of them has signed is used.
#include "common/signing/secret_key.hpp"
#include "common/system/files.hpp"
#include "format/wire.hpp"
#include "runtime/hopper.hpp"
#include "select/catalog.hpp"

using namespace cubinet;
using namespace cubinet::test;

namespace {

std::string signed_by(const SecretKey& key, const std::string& image) {
  const std::string directory = Archive(Storage::memory(image, "")).directory();
  return key.signed_head(directory) + image.substr(sizeof(Header) + directory.size());
}

std::string lock_trusting(const std::vector<PublicKey>& keys) {
  Lock lock = Lock::parse(built_lock());
  lock.trusted = keys;
  return lock.text();
}

struct Keys : Hopper {
  Keys() = default;
  ~Keys() {
    unsetenv("CUBINET_PATH");
    unsetenv("CUBINET_TRUST");
  }

  std::string put(const std::string& name, const std::string& bytes) const {
    write_file(scratch.path() / name, bytes);
    return scratch.path() / name;
  }

  const Scratch scratch;
  const SecretKey ours = SecretKey::generate();
  const SecretKey theirs = SecretKey::generate();
  const std::string cubins = pack(built({"sm_90a"}));
  const std::string plainer = signed_by(ours, pack(built({"sm_90"})));
};

}  // namespace

TEST_CASE_METHOD(Keys, "An untrusted archive is skipped anywhere on the path", "[driver]") {
  Options options{.images = {plainer}, .required = Names{"architecture"}};
  const std::string source = GENERATE("the lock", "the program", "CUBINET_TRUST");
  if (source == "the lock") options.lock = lock_trusting({ours.public_key()});
  if (source == "the program") options.trust = ours.public_text();
  if (source == "CUBINET_TRUST") setenv("CUBINET_TRUST", put("k", ours.public_text()).c_str(), 1);

  const bool is_signed = GENERATE(false, true);
  const std::string better = is_signed ? signed_by(theirs, cubins) : cubins;
  const std::string file = put("folder/better.cubinet", better);
  SECTION("CUBINET_PATH") { setenv("CUBINET_PATH", file.c_str(), 1); }
  SECTION("a folder") { options.paths = {scratch.path() / "folder"}; }
  SECTION("an image") { options.images = {better, plainer}; }

  const Program program(options);
  CHECK(program.target_of("architecture") == "sm_90");
  REQUIRE(program.warnings.size() == 1);
  const std::string reason =
      (is_signed ? "is signed by " + keys_text({&theirs.public_key(), 1}) : "is not signed") +
      ", but " + source + " accepts only " + keys_text({&ours.public_key(), 1});
  CHECK_THAT(program.warnings[0], has(reason));
  options.flags = CUBINET_STRICT;
  CHECK_THAT(Program(options).start_error(CUBINET_FALLBACK), has(reason));
  options.images.pop_back();
  CHECK_THAT(Program(options).start_error(), has(reason) && has("`cubinet sign`"));
}

TEST_CASE_METHOD(Keys, "With no trusted key, a signature changes nothing", "[driver]") {
  const Program program({.images = {plainer, signed_by(theirs, cubins)}});
  CHECK(program.target_of("architecture") == "sm_90a");
  CHECK(program.warnings.empty());
}

TEST_CASE_METHOD(Keys, "Keys can be rotated from either end", "[driver]") {
  const std::string both = signed_by(theirs, plainer);
  for (const SecretKey& key : {ours, theirs}) {
    CHECK(Program({.images = {both}, .trust = key.public_text()}).target_of("architecture") ==
          "sm_90");
    const Program program({.images = {signed_by(key, cubins)},
                           .lock = lock_trusting({ours.public_key(), theirs.public_key()})});
    CHECK(architecture_run_by(program) == 900);
  }
}

TEST_CASE_METHOD(Keys, "No other key loosens the lock's", "[driver]") {
  setenv("CUBINET_TRUST", put("k", theirs.public_text()).c_str(), 1);
  Options options{.images = {signed_by(theirs, cubins)},
                  .lock = lock_trusting({ours.public_key()}),
                  .trust = theirs.public_text()};
  CHECK_THAT(Program(options).start_error(), has("but the lock accepts only"));
  options.images = {signed_by(ours, options.images[0])};
  CHECK(Program(options).target_of("architecture") == "sm_90a");
}

TEST_CASE_METHOD(Keys, "Another set's unsigned archive draws no warning", "[driver]") {
  setenv("CUBINET_PATH", put("other", Forge{}.add(built({"sm_90a"})[0]).bytes()).c_str(), 1);
  const Program program(
      {.images = {plainer}, .flags = CUBINET_STRICT, .trust = ours.public_text()});
  CHECK(program.target_of("architecture") == "sm_90");
}

TEST_CASE_METHOD(Keys, "Keys that cannot be read never mean that all are trusted", "[driver]") {
  const auto error = [&](const Options& options) {
    return error_of(CUBINET_INVALID_ARGUMENT, [&] { const Program program(options); });
  };
  const std::string text = ours.public_text();
  for (const std::string& bad : Names{"", " \n", text.substr(0, 80), text + "x"}) {
    CHECK_THAT(error({.trust = bad}), has("is not a public key"));
  }
  CHECK_THAT(error({.trust = ours.text()}),
             has("a secret key") && !has(ours.text().substr(kSecretKeyPrefix.size(), 8)));

  std::string lock = lock_trusting({ours.public_key()});
  CHECK_THAT(error({.lock = lock.substr(0, lock.find("trust"))}), has("malformed"));
  CHECK_THAT(error({.lock = lock.substr(0, lock.find("trust") + 20)}), has("malformed"));
  CHECK_THAT(error({.lock = lock.replace(lock.find('2'), 1, "1")}), has("malformed"));

  setenv("CUBINET_TRUST", (scratch.path() / "absent.pub").c_str(), 1);
  CHECK_THAT(error({}), has("CUBINET_TRUST: cannot read") && has("No such file"));
}
