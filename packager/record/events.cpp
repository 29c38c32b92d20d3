#include "record/events.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "common/system/child.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"
#include "format/digest.hpp"

namespace cubinet {
namespace {

using Words = std::vector<std::string>;

// Unlike split(), this keeps empty fields.
Words fields_of(const std::string& line) {
  Words fields(1);
  for (const char c : line) c == '\t' ? (void)fields.emplace_back() : fields.back().push_back(c);
  return fields;
}

bool is_source(const std::string& word) {
  static const std::set<fs::path> extensions{".c", ".cc", ".cpp", ".cxx", ".cu", ".ptx", ".s"};
  return word == "-" || (!word.starts_with('-') && extensions.contains(fs::path(word).extension()));
}

std::string joined(Words::const_iterator first, Words::const_iterator last) {
  return fmt::format("{}", fmt::join(first, last, " "));
}

}  // namespace

EventLog::EventLog(const fs::path& folder, fs::path root, const Words& policy)
    : root_(std::move(root)) {
  std::string name = folder / "events-XXXXXX";
  file_.reset(mkostemp(name.data(), O_CLOEXEC));
  if (!file_) io_failure("write in", folder);
  path_ = name;
  write_all(file_.get(), fmt::format("policy\t{}\n", fmt::join(policy, "\t")), path_);
}

EventLog::~EventLog() { unlink(path_.c_str()); }

std::string EventLog::jit_named_in(const std::string& text) const {
  const size_t at = text.find(root_.native() + '/');
  if (at == std::string::npos) return "";
  const size_t start = at + root_.native().size() + 1;
  const std::string name = text.substr(start, text.find_first_of("/ ", start) - start);
  return name.starts_with("cubinet-") ? "" : name;
}

std::optional<Work> EventLog::take_exec(const Words& fields) {
  const std::string program = fs::path(fields[3]).filename();
  const auto first = fields.begin() + 4;
  const std::string arguments = joined(first, fields.end());
  const auto has = [&](const char* word) {
    return std::find(first, fields.end(), word) != fields.end();
  };
  if (first != fields.end() && std::all_of(first, fields.end(), [](const std::string& word) {
        return word.size() > 1 && word[0] == '-' && word.find_first_of("/ ") == std::string::npos;
      })) {
    // Ninja builds unless it is asked for its version.
    if (program != "ninja" || arguments == "--version")
      observations_.queries[{fields[3], arguments}] = fs::path(fields[1]) / fields[2];
    return std::nullopt;
  }
  const auto source = std::find_if(first, fields.end(), is_source);
  if (program == "ninja" || source == fields.end() || has("-E")) return std::nullopt;

  Work work{keepers_[arguments], "compile", program + ' ' + fs::path(*source).filename().string()};
  const auto output = std::find(first, fields.end() - 1, "-o");
  // Its result decides, if it names one. A relative path lies in the compiler's folder.
  const bool names_output = output != fields.end() - 1;
  if (work.jit.empty())
    work.jit = jit_named_in(fs::path(fields[1]) / (names_output ? output[1] : ""));
  if (work.jit.empty() && !names_output) work.jit = jit_named_in(arguments);
  if (contains(arguments, "=native")) observations_.native_jits.insert(work.jit);
  if (!work.jit.empty()) return work;
  work.jit = "unknown";
  work.reason = fmt::format("its result is in {}, outside the caches that cubinet knows",
                            (fs::path(fields[1]) / (names_output ? output[1] : "")).string());
  return work;
}

std::optional<Work> EventLog::take(const Words& fields) {
  const auto is = [&](const char* type, size_t count) {
    return fields[0] == type && fields.size() > count;
  };
  if (is("exec", 3)) return take_exec(fields);
  if (is("work", 4)) return Work{fields[1], fields[2], fields[3], fields[4]};
  if (is("refused", 4)) {
    const std::string jit = jit_named_in(fields[1] + "/ " + fields[3]);
    const std::string name = jit.empty() ? fmt::format("({} {:.100})", fields[2], fields[3])
                                         : fs::path(fields[1]).filename().string();
    return Work{jit.empty() ? "unknown" : jit,           "kernel", name, "", true,
                joined(fields.begin() + 4, fields.end())};
  }
  if (is("kept", 2)) keepers_[joined(fields.begin() + 3, fields.end())] = fields[1];
  if (is("bound", 2)) observations_.bound.emplace(fields[1], fields[2]);
  if (is("python", 2)) observations_.python.emplace(fields[1], fields[2]);
  if (is("warning", 1)) warn(fields[1]);
  if (is("phase", 3))
    timeline_.begin(std::strtod(fields[1].c_str(), nullptr), fields[2], fields[3]);
  if (is("listening", 1)) timeline_.listen(std::strtod(fields[1].c_str(), nullptr));
  if (is("note", 1)) timeline_.note(fields[1]);
  return std::nullopt;
}

std::vector<Work> EventLog::read() {
  char buffer[1 << 16];
  for (ssize_t count = 0; (count = ::read(file_.get(), buffer, sizeof buffer)) > 0;)
    unread_.append(buffer, count);
  const size_t whole = unread_.rfind('\n') + 1;
  std::vector<Work> found;
  for (const std::string& line : split(std::string_view(unread_).substr(0, whole), "\n")) {
    if (!seen_.emplace(bytes_of(digest_of(line))).second) continue;
    if (auto work = take(fields_of(line))) found.push_back(std::move(*work));
  }
  unread_.erase(0, whole);
  return found;
}

std::optional<Words> inherited_policy() {
  std::string line;
  if (!std::getline(std::ifstream(variable(kEventsVariable)), line)) return std::nullopt;
  return split(line, "\t");
}

}  // namespace cubinet
