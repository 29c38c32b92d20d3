#include "build/compilers/tools.hpp"

#include <csignal>
#include <regex>
#include <set>
#include <sstream>

#include "common/system/text.hpp"
#include "format/wire.hpp"

namespace cubinet {
namespace {

// nvdisasm marks code with `//## File "name", line N`; the line itself is put beside each mark.
std::string with_source_lines(const std::string& listing,
                              const std::function<fs::path(const std::string&)>& file_named) {
  constexpr std::string_view kMark = "//## File \"";
  constexpr std::string_view kLine = "\", line ";
  std::map<std::string, std::vector<std::string>> files;
  std::string annotated;
  for (const std::string& row : split(listing, "\n")) {
    annotated += row;
    const size_t start = row.find(kMark);
    const size_t end = row.find(kLine);
    if (start != std::string::npos && end != std::string::npos) {
      const std::string name = row.substr(start + kMark.size(), end - start - kMark.size());
      const auto [file, added] = files.try_emplace(name);
      if (added) {
        std::istringstream text(normalised(try_read_file(file_named(name)).value_or("")));
        for (std::string line; std::getline(text, line);) file->second.push_back(line);
      }
      const size_t index = std::stoul(row.substr(end + kLine.size())) - 1;
      if (index < file->second.size()) annotated += ": " + file->second[index];
    }
    annotated += '\n';
  }
  return annotated;
}

}  // namespace

std::vector<std::string> values_of_variables(const std::vector<std::string>& names) {
  std::set<std::string> values;
  for (const std::string& name : names) {
    if (!is_identifier(name))
      misuse(
          "'{}' is not a variable's name. Export the variable, and give --pass-env its name alone.",
          name);
    if (name == "TMPDIR" || name == "LC_ALL" || name == "SOURCE_DATE_EPOCH" ||
        name.starts_with("NVCC_"))
      misuse("--pass-env cannot pass {}: cubinet sets nvcc's options, folder, locale and date.",
             name);
    if (const char* value = std::getenv(name.c_str())) values.insert(name + '=' + value);
  }
  return {values.begin(), values.end()};
}

std::string binary_digest(const fs::path& path, const Store& store) {
  const Stamp stamp = Stamp::of(path);
  if (stamp == Stamp{}) return "absent";
  const Digest key = Hasher().add("binary").add(path.native()).add(encode(stamp)).finish();
  if (auto known = store.get(key)) return *known;
  std::string digest = to_hex(digest_of(read_file(path)));
  const auto old_enough = std::chrono::system_clock::now() - std::chrono::seconds(2);
  if (std::chrono::nanoseconds(stamp.changed) < old_enough.time_since_epoch())
    store.put(key, digest);
  return digest;
}

Outcome run_tool(const Command& command) {
  Outcome outcome = run(command);
  for (const char* words : {"No space left on device", "quota exceeded", "File too large"}) {
    if (outcome.succeeded() || !contains(outcome.log, words)) continue;
    stop("the compiler cannot write in {}: {}. Free some space, or set TMPDIR.",
         temporary_root().string(), words);
  }
  return outcome;
}

void failed(std::string summary, std::string log) {
  throw CompileFailure{std::move(summary), std::move(log)};
}

void expect_success(const Outcome& outcome) {
  if (outcome.succeeded()) return;
  if (outcome.timed_out)
    failed("the compiler hung and was stopped; --timeout sets the limit", outcome.log);

  if (outcome.signal == SIGKILL || outcome.exit_code == 128 + SIGKILL ||
      contains(outcome.log, "signal 9 ") || outcome.log.ends_with("Killed\n")) {
    failed("the compiler was killed, probably for lack of memory; try a lower -j", outcome.log);
  }
  if (contains(outcome.log, "out of memory") ||
      contains(outcome.log, "Memory allocation failure") || contains(outcome.log, "bad_alloc")) {
    failed("the compiler ran out of memory; try a lower -j", outcome.log);
  }
  // A shell reports a signal as 128 and its number; ptxas reports any error as 255.
  const bool crashed = outcome.signal != 0 || contains(outcome.log, "died due to") ||
                       (outcome.exit_code > 128 && outcome.exit_code < 128 + NSIG);
  if (crashed) failed("the compiler crashed", outcome.log);
  failed("it does not compile", outcome.log);
}

void suggest_exact_target(const Outcome& outcome, Target target) {
  constexpr int kFirstWithExactForm = 90;
  if (outcome.succeeded() || target.scope == Target::Scope::exact ||
      target.capability < kFirstWithExactForm ||
      !contains(outcome.log, "not supported on .target")) {
    return;
  }
  target.scope = Target::Scope::exact;
  failed(
      fmt::format("it does not compile. If the instruction is particular to this GPU, build for {}",
                  target.name()),
      outcome.log);
}

void edited(const std::string& what) {
  stop("{} changed during the build, so what was compiled from it is not kept. Build again.", what);
}

uint32_t spill_bytes_in(const std::string& log) {
  static const std::regex pattern(R"((\d{1,9}) bytes spill stores)");
  uint32_t total = 0;
  for (std::sregex_iterator at(log.begin(), log.end(), pattern), end; at != end; ++at)
    total += std::stoul((*at)[1]);
  return total;
}

std::string annotated_sass(const fs::path& nvdisasm, std::string_view cubin,
                           unsigned timeout_seconds,
                           const std::function<fs::path(const std::string&)>& file_named) {
  const Scratch scratch;
  write_file(scratch.path() / "kernel.cubin", cubin);
  const Outcome outcome = run({{nvdisasm, "--print-code", "--print-line-info", "kernel.cubin"},
                               {},
                               scratch.path(),
                               std::chrono::seconds(timeout_seconds)});
  if (!outcome.succeeded()) stop("{} failed:\n{}", nvdisasm.string(), outcome.log);
  return with_source_lines(outcome.log, file_named);
}

}  // namespace cubinet
