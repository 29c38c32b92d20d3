// `cubinet sign`: adds a signature to an archive.
#include "cli/output.hpp"
#include "cli/packing.hpp"
#include "cli/verbs.hpp"
#include "common/archive/contents.hpp"
#include "common/system/failure.hpp"
#include "select/trust.hpp"

namespace cubinet {
namespace {

struct SignOptions {
  std::string archive;
  KeyOptions key;
  std::string output;
  bool force = false;
  bool json = false;

  void declare(OptionList& list) {
    add_json(list, json);
    list.add("archive", archive, "The archive").required();
    key.declare(list);
    list.add("-o,--output", output, "Default: the archive itself");
    add_force(list, force);
  }
};

int sign(const SignOptions& options) {
  const std::string& path = options.archive;
  const std::optional<SecretKey> key = options.key.read();
  if (!key) misuse("give the secret key, with --key FILE or --key-env VARIABLE.");
  const std::string& destination = options.output.empty() ? path : options.output;
  const auto archive = open_archive(path);
  const Output output =
      Outputs({options.key.file}, options.force).claim(destination, kArchiveOutput);
  if (const std::vector<std::string> faults = archive->verify(); !faults.empty())
    stop("{}: {}, so it was not signed. Copy or build it again.", path, faults[0]);

  const std::string head = key->signed_head(archive->directory());
  OutputWriter file(output);
  file.append(head);
  copy_bytes(*archive, sizeof(Header) + archive->directory().size(),
             [&](std::string_view bytes) { file.append(bytes); });
  file.publish();

  const std::vector<PublicKey> signers = signers_of(head.substr(sizeof(Header)));
  if (options.json) {
    print_json({{"signed_by", keys_json(signers)}});
  } else {
    print_text(stdout, "{}: signed by {}\n", destination, keys_text(signers));
  }
  return 0;
}

}  // namespace

Verb sign_verb() { return make_verb("sign", "Add a signature to an archive", sign); }

}  // namespace cubinet
