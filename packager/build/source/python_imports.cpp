#include "build/source/python_imports.hpp"

#include <algorithm>
#include <set>

#include "build/source/includes.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

constexpr uint64_t kMaxModuleBytes = 128 << 20;

// The names that the statement around the word `import` at `at` could mean, as in "..a.b".
void add_names(std::string_view text, size_t at, std::vector<std::string>& names) {
  const size_t start = text.find_last_of("\n;:", at) + 1;
  const std::vector<std::string> before = split(text.substr(start, at - start), " \t");
  if (!before.empty() && before[0] != "from") return;
  std::string package;
  for (size_t i = 1; i < before.size(); ++i) package += before[i];
  if (!package.empty() && !package.ends_with('.')) package += '.';

  std::string listed;
  bool bracketed = false;
  for (at += std::string_view("import").size(); at < text.size(); ++at) {
    if (text[at] == '#') at = std::min(text.find('\n', at), text.size() - 1);
    if (text[at] == ')' || (!bracketed && (text[at] == '\n' || text[at] == ';'))) break;
    bracketed |= text[at] == '(';
    listed += text[at];
  }
  for (const std::string& item : split(listed, ",")) {
    const std::vector<std::string> words = split(item, " \t\n(");
    if (!words.empty()) names.push_back(package + words[0]);
  }
}

// Strings are not told from code: a name too many counts only if such a file exists.
std::vector<std::string> scan_imports(std::string text) {
  replace_all(text, "\\\n", " ");
  std::vector<std::string> names;
  for (size_t at = 0; (at = text.find("import", at)) != std::string::npos; ++at) {
    const bool starts = at == 0 || contains(" \t\n;:.", {&text[at - 1], 1});
    if (starts && contains(" \t(*", {&text[at + 6], 1})) add_names(text, at, names);
  }
  return names;
}

std::string absolute_name(const std::string& name, const PythonModule& importer) {
  const size_t dots = std::min(name.find_first_not_of('.'), name.size());
  if (dots == 0) return name;
  std::vector<std::string> parts = split(importer.name, ".");
  if (importer.file.filename() == "__init__.py") parts.emplace_back();
  parts.resize(parts.size() - std::min(dots, parts.size()));
  std::string whole;
  for (const std::string& part : parts) whole += part + '.';
  return whole + name.substr(dots);
}

bool is_module_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

}  // namespace

PythonModule module_at(const fs::path& file) {
  PythonModule module{file.stem(), fs::canonical(file.parent_path()), {}};
  module.file = module.root / file.filename();
  for (; is_module_file(module.root / "__init__.py") && module.root.has_relative_path();
       module.root = module.root.parent_path()) {
    module.name =
        module.root.filename().string() + (module.name == "__init__" ? "" : '.' + module.name);
  }
  return module;
}

std::vector<PythonModule> imported_modules(const fs::path& source,
                                           const std::vector<fs::path>& folders) {
  std::vector<PythonModule> modules{module_at(source)};
  std::vector<fs::path> roots = folders;
  roots.insert(roots.begin(), modules[0].root);
  std::set<std::string> tried;
  // Importing a.b imports a first.
  const auto reach = [&](const std::string& dotted) {
    std::string name;
    fs::path place;
    for (const std::string& part : split(dotted, ".")) {
      if (contains(part, "/")) return;
      name += (name.empty() ? "" : ".") + part;
      place /= part;
      if (!tried.insert(name).second) continue;
      for (const fs::path& root : roots) {
        for (const fs::path& file : {root / place / "__init__.py", (root / place) += ".py"}) {
          if (is_module_file(file) && file != modules[0].file)
            modules.push_back({name, root, file});
        }
      }
    }
  };
  reach(std::string(modules[0].name));
  // NOLINTNEXTLINE(modernize-loop-convert): the loop adds to `modules`.
  for (size_t next = 0; next < modules.size(); ++next) {
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): that may move them.
    const PythonModule importer = modules[next];
    for (const std::string& name :
         scan_imports(normalised(read_file(importer.file, kMaxModuleBytes))))
      reach(absolute_name(name, importer));
  }
  return modules;
}

}  // namespace cubinet
