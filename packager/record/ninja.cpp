#include "record/ninja.hpp"

#include <set>

#include "common/system/text.hpp"
#include "format/digest.hpp"

namespace cubinet {
namespace {

bool is_header(const fs::path& file) {
  static const std::set<fs::path> extensions{".h", ".hpp", ".cuh", ".inc", ".inl"};
  return extensions.contains(file.extension());
}

// Where the tools are says nothing about what they build.
bool names_a_tool(const std::string& variable) {
  return variable == "cuda_home" || variable == "cxx" || variable == "nvcc" ||
         variable.ends_with("_launcher");
}

}  // namespace

std::string ninja_inputs(const fs::path& folder) {
  std::string text = try_read_file(folder / "build.ninja").value_or("");
  replace_all(text, "$\n", "");
  replace_all(text, "$ ", "\x01");  // a space within a path
  Hasher hasher;
  std::set<fs::path> folders;
  for (const std::string& line : split(text, "\n")) {
    const std::vector<std::string> words = split(line, " ");
    if (words.empty() || names_a_tool(words[0])) continue;
    for (size_t i = 0; i < words.size(); ++i) {
      if (words[i] == "-isystem" || words[i] == "-ccbin") {
        ++i;
        continue;
      }
      if (words[i].starts_with("-I") || words[i].starts_with("-L")) continue;
      std::string word = words[i];
      replace_all(word, "\x01", " ");
      const fs::path path(word);
      // An object's name starts with that of its source's folder, which may be anywhere.
      if (word.ends_with(".o") || word.ends_with(".o:")) continue;
      hasher.add(path.is_absolute() ? path.filename().native() : word);
      if (words[0] != "build" || !path.is_absolute() || word.ends_with(':')) continue;
      hasher.add(try_read_file(path).value_or(""));
      if (!folders.insert(path.parent_path()).second) continue;
      std::error_code absent;
      const std::set<fs::path> beside(fs::directory_iterator(path.parent_path(), absent), {});
      for (const fs::path& file : beside) {
        if (is_header(file))
          hasher.add(file.filename().native()).add(try_read_file(file).value_or(""));
      }
    }
  }
  return to_hex(hasher.finish());
}

}  // namespace cubinet
