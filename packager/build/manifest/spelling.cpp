#include "build/manifest/spelling.hpp"

#include <algorithm>
#include <regex>
#include <set>

#include "common/system/failure.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

// std::regex recurses per character, so long texts are turned away first.
bool match(const std::string& text, std::smatch& parts, const std::regex& pattern) {
  return text.size() < 64 && std::regex_match(text, parts, pattern);
}

void add_targets(std::set<Target>& targets, const std::string& token) {
  static const std::regex pattern(
      R"((sm|compute)?_?([1-9]\d?)(\.?)(\d)([af]?)(\+ptx|-real|-virtual)?)");
  std::string lower = token;
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  std::smatch parts;
  if (!match(lower, parts, pattern) || (parts[1] == "compute" && parts[6].matched)) {
    misuse(
        "'{}' is not a target. Write, for example, sm_90a, compute_80, 9.0a, 8.0+PTX or 90-real.",
        token);
  }
  Target target{false, 10 * std::stoi(parts[2]) + std::stoi(parts[4]),
                parts[5] == "a"   ? Target::Scope::exact
                : parts[5] == "f" ? Target::Scope::family
                                  : Target::Scope::plain};
  // To CMake a bare number means both. PTX for an `a` or `f` target reaches no further than its
  // cubin, so it is left out.
  const bool bare = !parts[1].matched && parts[3].length() == 0 && !parts[6].matched;
  const bool only_ptx = parts[1] == "compute" || parts[6] == "-virtual";
  if (!only_ptx) targets.insert(target);
  target.ptx = true;
  if (only_ptx || parts[6] == "+ptx" || (bare && target.scope == Target::Scope::plain)) {
    targets.insert(target);
  }
}

std::string without_spaces(std::string_view text) {
  std::string compact(text);
  std::erase(compact, ' ');
  return compact;
}

}  // namespace

std::vector<Target> parse_targets(std::string_view text) {
  std::set<Target> targets;
  for (const std::string& token : split(text, " ,;\t\r\n")) add_targets(targets, token);
  if (targets.empty()) misuse("no target is given. Name at least one, such as sm_90a.");
  return {targets.begin(), targets.end()};
}

TargetRule parse_target_rule(std::string_view text) {
  const std::string compact = without_spaces(text);
  if (compact.starts_with(">=")) return {parse_capability(compact.substr(2)), {}};
  return {0, parse_targets(text)};
}

int parse_capability(std::string_view text) {
  static const std::regex pattern(R"((?:sm_?|compute_?)?([1-9]\d?)\.?(\d)[af]?)",
                                  std::regex::icase);
  const std::string token(text);
  std::smatch parts;
  if (!match(token, parts, pattern)) {
    misuse("'{}' is not a compute capability. Write, for example, 9.0 or 90.", text);
  }
  return 10 * std::stoi(parts[1]) + std::stoi(parts[2]);
}

uint32_t parse_version(std::string_view text) {
  static const std::regex pattern(R"((\d\d?)(?:\.(\d\d?))?)");
  const std::string token(text);
  std::smatch parts;
  if (!match(token, parts, pattern)) {
    misuse("'{}' is not a CUDA version. Write major.minor, as in 13.0.", text);
  }
  return 1000 * std::stoi(parts[1]) + (parts[2].matched ? 10 * std::stoi(parts[2]) : 0);
}

VersionRule::VersionRule(std::string text) : text_(std::move(text)) {
  static const std::regex pattern(R"((>=|<=|==|!=|>|<|)([\d.]+))");
  for (const std::string& condition : split(without_spaces(text_), ",")) {
    std::smatch parts;
    if (!match(condition, parts, pattern)) {
      misuse("'{}' is not a condition on the toolkit. Write, for example, \">=12.8, !=13.0\".",
             condition);
    }
    conditions_.push_back({parts[1].length() == 0 ? "==" : parts[1].str(),
                           parse_version(parts[2].str()), !contains(condition, ".")});
  }
}

bool VersionRule::allows(uint32_t version) const {
  return std::ranges::all_of(conditions_, [&](const Condition& condition) {
    const uint32_t compared = condition.major_only ? version / 1000 * 1000 : version;
    if (condition.comparison == "!=") return compared != condition.version;
    return contains(condition.comparison, compared < condition.version   ? "<"
                                          : compared > condition.version ? ">"
                                                                         : "=");
  });
}

}  // namespace cubinet
