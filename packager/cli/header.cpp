// `cubinet header`: writes typed C++ launchers for an archive's kernels.
#include "build/header/launchers.hpp"
#include "cli/verbs.hpp"
#include "common/archive/contents.hpp"
#include "common/output/outputs.hpp"

namespace cubinet {
namespace {

struct HeaderOptions {
  std::string archive;
  std::string output;
  std::string scope;
  bool force = false;

  void declare(OptionList& list) {
    list.add("archive", archive, "The archive").required();
    list.add("-o,--output", output, "The header to write").required();
    list.add("--namespace", scope, "Default: the set's name");
    add_force(list, force);
  }
};

int write_header(const HeaderOptions& options) {
  const std::string text = launchers_for(*open_archive(options.archive), options.scope);
  Outputs({options.archive}, options.force).claim(options.output, kHeaderOutput).write(text);
  return 0;
}

}  // namespace

Verb header_verb() {
  return make_verb("header", "Write typed C++ launchers for an archive's kernels", write_header);
}

}  // namespace cubinet
