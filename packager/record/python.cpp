#include "record/python.hpp"

#include <algorithm>
#include <fstream>

#include "common/system/child.hpp"
#include "common/system/failure.hpp"
#include "common/system/process.hpp"
#include "common/system/text.hpp"
#include "common/system/tree.hpp"

namespace cubinet {
namespace {

// The finders are asked directly, which covers editable installs. Each line is marked, because a
// .pth file may print too.
constexpr const char* kProbe = R"(
import sys, os, site, _imp
def say(*fields): os.write(1, os.fsencode("\t".join(("\ncubinet", *fields)) + "\n"))
sys.path[:] = [path for path in sys.path if path]
say("abi", _imp.extension_suffixes()[0][1:-3])
for path in sys.path: say("path", os.path.abspath(path))
for path in (*sys.path, site.getusersitepackages(), sys.prefix + "/pyvenv.cfg"):
    say("watch", os.path.abspath(path))
    for name in os.listdir(path) if os.path.isdir(path) and os.access(path, os.R_OK) else ():
        if name.endswith(".pth"): say("watch", os.path.abspath(path + "/" + name))
for name in sys.argv[1:]:
    spec = next(filter(None, (finder.find_spec(name, None) for finder in sys.meta_path
                              if hasattr(finder, "find_spec"))), None)
    for folder in list(spec and spec.submodule_search_locations or [])[:1]:
        say(name, os.path.abspath(folder))
os._exit(0)
)";

bool is_python(const fs::path& program) {
  const std::string name = program.filename();
  return name.starts_with("python") &&
         name.find_first_not_of("0123456789.t", sizeof "python" - 1) == std::string::npos;
}

// A script names its interpreter after "#!", after "#!/usr/bin/env", or, where pip finds the path
// too long for that, on a second line that starts with '''exec'.
std::optional<fs::path> interpreter_of_script(const fs::path& program) {
  std::string start(1024, '\0');
  std::ifstream(program).read(start.data(), std::ssize(start));
  if (!start.starts_with("#!")) return std::nullopt;
  const std::vector<std::string> lines = split(start.substr(2), "\r\n");
  const bool wrapped = lines.size() > 1 && lines[1].starts_with("'''exec'");
  for (const std::string& word : split(lines.at(wrapped ? 1 : 0), wrapped ? " \"'" : " \t")) {
    if (is_python(word)) return find_program(word);
  }
  return std::nullopt;
}

struct Report {
  Python python;
  std::string statuses;  // of the files and folders that decided it
};

Report parse(const std::string& output) {
  Report report;
  for (const std::string& line : split(output, "\n")) {
    const std::vector<std::string> fields = split(line, "\t");
    if (fields.size() != 3 || fields[0] != "cubinet") continue;
    if (fields[1] == "abi") {
      report.python.abi = fields[2];
    } else if (fields[1] == "path") {
      report.python.search_path.emplace_back(fields[2]);
    } else if (fields[1] == "watch") {
      report.statuses += status_text(fields[2]);
    } else {
      report.python.folders[fields[1]] = fields[2];
    }
  }
  return report;
}

// Empty for a script, such as pyenv's, which may choose another Python each time.
std::optional<Digest> key_of(const Command& command, const std::string& search_path) {
  if (std::ifstream(command.arguments[0]).peek() == '#') return std::nullopt;
  Hasher key;
  key.add(status_text(command.arguments[0]));
  for (const std::string& word : command.arguments) key.add(word);
  for (const std::string& setting : command.environment) {
    if (setting.starts_with("PYTHON") || setting.starts_with("HOME=")) key.add(setting);
  }
  for (const std::string& folder : split(search_path, ":")) {
    key.add(fs::absolute(folder).native());
  }
  return key.finish();
}

}  // namespace

std::optional<fs::path> choose_python(const std::string& named,
                                      const std::vector<std::string>& command) {
  if (!named.empty()) {
    if (auto program = find_program(named)) return program;
    misuse("--python names {}, which is not a program.", named);
  }
  for (const std::string& word : command) {
    auto program = find_program(word);
    if (!program) continue;
    if (is_python(*program)) return program;
    if (auto interpreter = interpreter_of_script(*program)) return interpreter;
  }
  return find_program("python3");
}

Python ask_python(const fs::path& interpreter, const std::string& search_path,
                  const std::vector<std::string>& packages, const Store& store) {
  Command command{{interpreter, "-c", kProbe}, current_environment()};
  std::erase_if(command.environment, [](auto& each) { return each.starts_with("PYTHONPATH="); });
  command.environment.push_back("PYTHONPATH=" + search_path);
  command.arguments.insert(command.arguments.end(), packages.begin(), packages.end());
  const std::optional<Digest> key = key_of(command, search_path);
  const auto seal = [](const Report& report) { return to_hex(digest_of(report.statuses)) + '\n'; };
  if (const auto known = key ? store.get(*key) : std::nullopt) {
    const Report report = parse(*known);
    if (known->starts_with(seal(report))) return report.python;
  }
  const Outcome outcome = run(command);
  const Report report = parse(outcome.log);
  if (!outcome.succeeded() || report.python.abi.empty()) {
    stop("{} did not say which packages it has. Name the command's Python with --python.\n{}",
         interpreter.string(), outcome.log);
  }
  if (key) store.put(*key, seal(report) + outcome.log);
  return report.python;
}

}  // namespace cubinet
