// The verbs that make keys and signatures.
#include <sys/stat.h>

#include <algorithm>

#include "cli/output.hpp"
#include "cli/packing.hpp"
#include "common/archive/contents.hpp"
#include "common/system/failure.hpp"
#include "common/system/process.hpp"
#include "select/trust.hpp"

namespace cubinet {

int keygen(const std::string& name, bool force, bool json) {
  if (!fs::path(name).has_filename())
    misuse("'{}' is a folder. Give a name for the keys, as in -o {}release.", name, name);
  const std::string stem = name.ends_with(".key") ? name.substr(0, name.size() - 4) : name;
  const std::string secret_path = stem + ".key";
  const std::string public_path = stem + ".pub";
  // Unlike other outputs, an earlier one of these cannot be made again.
  for (const std::string& path : {secret_path, public_path}) {
    std::error_code absent;
    if (force || fs::file_size(path, absent) == 0 || absent) continue;
    misuse("{} exists, and a key cannot be made again. Choose another name, or give --force.",
           path);
  }
  Outputs outputs({}, force);
  const Output secret_file = outputs.claim(secret_path, kSecretKeyOutput);
  const Output public_file = outputs.claim(public_path, kPublicKeyOutput);
  const SecretKey key = SecretKey::generate();
  OutputWriter public_writer(public_file);
  public_writer.append(key.public_text());
  // On some file systems the file has a name from the start, and must never be open to others.
  umask(S_IRWXG | S_IRWXO);
  secret_file.write(key.text());
  public_writer.publish();
  if (json) {
    print_json({{"key", to_hex(key.public_key())},
                {"secret_file", secret_path},
                {"public_file", public_path}});
  } else {
    fmt::print("{}: keep {} secret, and give {} to those who check your archives\n",
               keys_text({&key.public_key(), 1}), secret_path, public_path);
  }
  return 0;
}

int sign(const std::string& path, const PackArguments& pack, bool json) {
  const std::optional<SecretKey> key = secret_key_of(pack);
  if (!key) misuse("give the secret key, with --key FILE or --key-env VARIABLE.");
  const std::string& destination = pack.output.empty() ? path : pack.output;
  const auto archive = open_archive(path);
  const Output output = Outputs({pack.key_file}, pack.force).claim(destination, kArchiveOutput);
  if (const std::vector<std::string> faults = archive->verify(); !faults.empty())
    stop("{}: {}, so it was not signed. Copy or build it again.", path, faults[0]);

  const std::string head = key->signed_head(archive->directory());
  OutputWriter file(output);
  file.append(head);
  constexpr uint64_t kPiece = 1 << 20;
  const uint64_t end = archive->file_size();
  for (uint64_t at = sizeof(Header) + archive->directory().size(); at < end; at += kPiece) {
    throw_if_interrupted();
    file.append(
        naming(path, [&] { return archive->storage().read(at, std::min(kPiece, end - at)); }));
  }
  file.publish();

  const std::vector<PublicKey> signers = signers_of(head.substr(sizeof(Header)));
  if (json) {
    print_json({{"signed_by", keys_json(signers)}});
  } else {
    fmt::print("{}: signed by {}\n", destination, keys_text(signers));
  }
  return 0;
}

}  // namespace cubinet
