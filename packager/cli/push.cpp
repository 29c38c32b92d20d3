// `cubinet push`: publishes a recording in a bucket or a registry.
#include "cli/output.hpp"
#include "cli/verbs.hpp"
#include "common/archive/contents.hpp"
#include "common/system/failure.hpp"
#include "common/system/process.hpp"
#include "common/system/text.hpp"
#include "record/fleet/storage.hpp"

namespace cubinet {
namespace {

struct PushOptions {
  std::string archive;
  std::string address;
  int timeout = 600;
  bool json = false;

  void declare(OptionList& list) {
    add_json(list, json);
    list.add("archive", archive, "The recording").required();
    list.add("address", address, "s3://BUCKET/PREFIX, or oci://REGISTRY/NAME:TAG").required();
    add_timeout(list, timeout);
  }
};

int push(const PushOptions& options) {
  const Address address(options.address);
  if (address.scheme() != "s3" && address.scheme() != "oci")
    misuse("push takes an s3:// or oci:// address. Copy the file to {} yourself.", address.label());
  const auto archive = open_archive(options.archive, Trust::of_environment());
  if (archive->parts().empty())
    stop("{} is not a recording. Publish kernels as a wheel, with cubinet-wheel.", options.archive);
  catch_interrupts();

  // The copy is what is checked and sent. It is one file, even if the archive is split.
  const Scratch scratch;
  std::string name = fs::path(options.archive).filename();
  if (!name.ends_with(".cubinet")) name += ".cubinet";
  NewFile copy(scratch.path() / name);
  copy_bytes(*archive, 0, [&](std::string_view bytes) { copy.append(bytes); });
  copy.publish(false);
  const auto faults = open_archive(scratch.path() / name, Trust::of_environment())->verify();
  if (!faults.empty())
    stop("{}: {}, so it was not pushed. Copy it again.", options.archive, faults[0]);

  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(options.timeout);
  std::optional<std::string> pinned;
  try {
    pinned = open_storage(address, deadline)->put({name}, scratch.path());
  } catch (const Error& error) {
    stop("cannot push to {}: {}.", address.label(), error.what());
  }
  const std::string place = address.is_store() ? address.label() + '/' + name : address.label();
  if (options.json) {
    print_json({{"address", place},
                {"pinned", pinned ? Json(*pinned) : Json()},
                {"digest", to_hex(archive->digest())},
                {"size", archive->file_size()}});
  } else {
    print_text(stdout, "{}: {}\n", place, size_text(archive->file_size()));
    if (pinned) print_text(stdout, "{}\n", *pinned);
  }
  return 0;
}

}  // namespace

Verb push_verb() {
  return make_verb("push", "Publish a recording in a bucket or a registry", push);
}

}  // namespace cubinet
