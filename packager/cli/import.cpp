// `cubinet import`: packs device code that is already compiled.
#include "build/import/folder.hpp"
#include "cli/packing.hpp"
#include "cli/verbs.hpp"
#include "common/system/failure.hpp"

namespace cubinet {
namespace {

struct ImportOptions {
  std::string source;
  NamingOptions naming;
  PackOptions pack;
  bool json = false;

  void declare(OptionList& list) {
    add_json(list, json);
    list.add("source", source, "A file with device code, or a folder of them").required();
    naming.declare(list, "the source's");
    pack.declare(list);
    pack.declare_lock(list);
  }
};

int import_binaries(const ImportOptions& options) {
  const std::vector<fs::path> files = importable_files(options.source);
  const Packing packing(options.pack, files);
  const fs::path source = fs::canonical(options.source);
  const std::string name =
      options.naming.name.value_or(fs::is_directory(source) ? source.filename() : source.stem());
  if (name.empty()) misuse("the set needs a name. Give one with --name.");
  Contents contents = import_files(options.source, files, packing.jobs());
  contents.name = name;
  contents.version = options.naming.version.value_or("");
  announce(options.pack.output, contents, packing.write(contents, lock_of(contents)), options.json);
  return 0;
}

}  // namespace

Verb import_verb() {
  return make_verb("import", "Pack existing cubins, PTX, libraries or wheels", import_binaries);
}

}  // namespace cubinet
