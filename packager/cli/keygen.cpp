// `cubinet keygen`: makes a pair of keys for signing archives.
#include <sys/stat.h>

#include "cli/output.hpp"
#include "cli/verbs.hpp"
#include "common/output/outputs.hpp"
#include "common/signing/secret_key.hpp"
#include "common/system/failure.hpp"
#include "select/trust.hpp"

namespace cubinet {
namespace {

struct KeygenOptions {
  std::string name;
  bool force = false;
  bool json = false;

  void declare(OptionList& list) {
    add_json(list, json);
    list.add("-o,--output", name, "NAME: write NAME.key and NAME.pub").required();
    list.add("--force", force, "Replace files that have those names");
  }
};

int keygen(const KeygenOptions& options) {
  const std::string& name = options.name;
  if (!fs::path(name).has_filename())
    misuse("'{}' is a folder. Give a name for the keys, as in -o {}release.", name, name);
  const std::string stem = name.ends_with(".key") ? name.substr(0, name.size() - 4) : name;
  const std::string secret_path = stem + ".key";
  const std::string public_path = stem + ".pub";
  // Unlike other outputs, an earlier one of these cannot be made again.
  for (const std::string& path : {secret_path, public_path}) {
    std::error_code absent;
    if (options.force || fs::file_size(path, absent) == 0 || absent) continue;
    misuse("{} exists, and a key cannot be made again. Choose another name, or give --force.",
           path);
  }
  Outputs outputs({}, options.force);
  const Output secret_file = outputs.claim(secret_path, kSecretKeyOutput);
  const Output public_file = outputs.claim(public_path, kPublicKeyOutput);
  const SecretKey key = SecretKey::generate();
  OutputWriter public_writer(public_file);
  public_writer.append(key.public_text());
  // On some file systems the file has a name from the start, and must never be open to others.
  umask(S_IRWXG | S_IRWXO);
  secret_file.write(key.text());
  public_writer.publish();
  if (options.json) {
    print_json({{"key", to_hex(key.public_key())},
                {"secret_file", secret_path},
                {"public_file", public_path}});
  } else {
    print_text(stdout, "{}: keep {} secret, and give {} to those who check your archives\n",
               keys_text({&key.public_key(), 1}), secret_path, public_path);
  }
  return 0;
}

}  // namespace

Verb keygen_verb() {
  return make_verb("keygen", "Make a pair of keys for signing archives", keygen);
}

}  // namespace cubinet
