#include "build/compilers/nvcc/preprocessed.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "common/system/text.hpp"

namespace cubinet {
namespace {

// Words and single marks, without blanks.
std::vector<std::string_view> tokens_of(std::string_view code) {
  std::vector<std::string_view> tokens;
  for (auto at = code.begin(); at != code.end();) {
    const auto end = is_word(*at) ? std::find_if_not(at, code.end(), is_word) : at + 1;
    if (std::isspace(static_cast<unsigned char>(*at)) == 0) tokens.emplace_back(at, end);
    at = end;
  }
  return tokens;
}

struct Declaration {
  std::vector<std::string> names;
  std::string alignment;  // as it is spelt
  bool computed = false;  // the alignment is more than a number
};

Declaration read_declaration(const std::vector<std::string_view>& tokens) {
  Declaration declaration;
  for (size_t i = 0; i + 1 < tokens.size(); ++i) {
    if (tokens[i + 1] == "[" && is_identifier(tokens[i])) declaration.names.emplace_back(tokens[i]);
    if (tokens[i] != "aligned" && tokens[i] != "__aligned__" && tokens[i] != "alignas") continue;
    if (tokens[i + 1] != "(" || i + 3 >= tokens.size()) continue;
    declaration.computed |= is_identifier(tokens[i + 2]) || tokens[i + 3] != ")";
    (declaration.alignment += tokens[i + 2]) += ' ';
  }
  // A name that cannot be made out stands for every array.
  if (declaration.names.empty()) declaration.names.emplace_back();
  return declaration;
}

// nvcc warns of such arrays, but any header can turn the warning off.
std::vector<std::string> realigned_arrays(std::string_view code) {
  std::map<std::string, std::string> alignments;
  std::set<std::string> realigned;
  for (size_t at = 0; (at = code.find("extern", at)) != std::string_view::npos; ++at) {
    const size_t start = code.find_last_of(";{}", at) + 1;
    const std::string_view statement = code.substr(start, code.find(';', at) - start);
    if (!contains(statement, "shared")) continue;
    const auto tokens = tokens_of(statement);
    if (std::ranges::count(tokens, "shared") + std::ranges::count(tokens, "__shared__") == 0)
      continue;
    const Declaration declaration = read_declaration(tokens);
    for (const std::string& name : declaration.names) {
      const std::string& first = alignments.try_emplace(name, declaration.alignment).first->second;
      if (declaration.computed || first != declaration.alignment) realigned.insert(name);
    }
  }
  return {realigned.begin(), realigned.end()};
}

// `# 12 "name" 1 3`, where 1 enters a file, 2 returns to one, and 3 marks a system header.
struct LineMarker {
  std::string_view line;
  std::string name;
  std::string_view flags;
};

std::optional<LineMarker> line_marker(std::string_view line) {
  const size_t open = line.find('"');
  const size_t close = line.rfind('"');
  if (!line.starts_with("# ") || open == close) return std::nullopt;
  LineMarker marker{line.substr(0, open), "", line.substr(close + 1)};
  for (size_t i = open + 1; i < close; ++i) marker.name += line[line[i] == '\\' ? ++i : i];
  return marker;
}

}  // namespace

Preprocessed read_preprocessed(std::string_view text, std::string_view log,
                               const std::vector<std::string>& reads,
                               const std::function<std::string(const std::string&)>& portable) {
  std::map<std::string, std::string> names;
  const auto named = [&](const std::string& name) -> const std::string& {
    const auto [slot, added] = names.try_emplace(name);
    if (added) slot->second = portable(name);
    return slot->second;
  };
  Hasher hasher;
  std::string code;
  std::string command_line;
  bool in_command_line = false;
  std::vector<std::string> open_files{""};
  std::map<std::string, Read> entered;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    const auto marker = line_marker(line);
    if (!marker) {
      hasher.add(line);
      if (!line.starts_with('#')) (code += line) += '\n';
      if (in_command_line) (command_line += line) += '\n';
      continue;
    }
    const std::string& name = named(marker->name);
    in_command_line = name.starts_with("<command");
    hasher.add(marker->line).add(name).add(marker->flags);
    if (contains(marker->flags, "2") && open_files.size() > 1) open_files.pop_back();
    if (!contains(marker->flags, "1")) continue;
    entered.try_emplace(name, Read{name, open_files.back(), contains(marker->flags, "3")});
    open_files.push_back(name);
  }
  Preprocessed result{
      hasher.finish(), {}, search_folders_in(log, true), command_line, realigned_arrays(code)};
  for (const std::string& name : reads) {
    Read& read = result.reads.emplace_back(entered.try_emplace(name, Read{name}).first->second);
    if (std::ranges::find(reads, read.includer) == reads.end()) read.includer.clear();
  }
  for (std::string& folder : result.search_folders) folder = portable(folder + '/');
  return result;
}

std::vector<std::string> search_folders_in(std::string_view log, bool with_missing) {
  std::vector<std::string> folders;
  bool listing = false;
  for (const std::string& line : split(log, "\n")) {
    listing = (listing && line[0] == ' ') || line.ends_with("search starts here:");
    if (listing && line[0] == ' ') folders.push_back(line.substr(1));
    if (with_missing && line.starts_with("ignoring ") && line.ends_with('"')) {
      const size_t start = line.find('"') + 1;
      folders.push_back(line.substr(start, line.size() - start - 1));
    }
  }
  return folders;
}

}  // namespace cubinet
