#include "cli/command_line.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "cli/verbs.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"
#include "select/trust.hpp"

namespace cubinet {
namespace {

CLI::Validator size_value() {
  return {[](std::string& text) {
            const std::optional<uint64_t> size = parse_size(text);
            if (!size)
              return fmt::format("'{}' is not a size. Write, for example, 4096, 500M or 1.5G.",
                                 text);
            text = std::to_string(*size);
            return std::string();
          },
          "SIZE"};
}

template <typename Value>
CLI::Option* bind_target(CLI::App& parser, const Option& option, Value& target) {
  if constexpr (std::is_same_v<Value, bool>) {
    return parser.add_flag(option.names, target, option.help);
  } else if constexpr (std::is_same_v<Value, std::optional<std::string>>) {
    return parser.add_option_function<std::string>(
        option.names, [&](const std::string& text) { target = text; }, option.help);
  } else if constexpr (std::is_same_v<Value, std::optional<uint64_t>>) {
    return parser
        .add_option_function<uint64_t>(
            option.names, [&](uint64_t size) { target = size; }, option.help)
        ->transform(size_value());
  } else {
    return parser.add_option(option.names, target, option.help);
  }
}

void add_to_parser(CLI::App& parser, const Option& option) {
  CLI::Option* added =
      std::visit([&](auto* target) { return bind_target(parser, option, *target); }, option.target);
  if (option.names.starts_with('-')) added->allow_extra_args(false);
  if (option.is_required) added->required();
  if (option.splits_at_commas) added->delimiter(',');
  if (option.count != 0) added->expected(option.count);
  if (option.maximum != 0) added->check(CLI::Range(1, option.maximum));
  if (!option.choices.empty()) added->check(CLI::IsMember(option.choices));
  if (!option.excluded.empty()) added->excludes(option.excluded);
  if (!option.needed.empty()) added->needs(option.needed);
}

// Errors quote arguments, and a CI job keeps them in its log.
void refuse_secrets(std::span<char*> words) {
  for (const std::string_view word : words) {
    if (word == "--") return;
    if (!contains(word, kSecretKeyPrefix)) continue;
    misuse(
        "an argument holds a secret key. Give its file with --key, or the name of its variable "
        "with --key-env.");
  }
}

// An unset shell variable must not pass for an option that was left out.
void refuse_empty_values(const CLI::App& parser, const Verb& verb) {
  for (const Option& option : verb.options.options) {
    const CLI::Option* parsed = parser.get_option(split(option.names, ",").back());
    if (option.allows_empty || std::ranges::count(parsed->results(), "") == 0) continue;
    misuse("the value of {} is empty. Is a shell variable unset?", parsed->get_name());
  }
}

const Verb& verb_named(const std::vector<Verb>& verbs, const std::string& name) {
  std::vector<std::string> names;
  for (const Verb& verb : verbs) {
    if (verb.name == name) return verb;
    if (verb.purpose != kHidden) names.push_back(verb.name);
  }
  std::ranges::sort(names);
  misuse("there is no verb '{}'.{}", name, suggestion(name, names));
}

}  // namespace

int run_command_line(int count, char** words) {
  refuse_secrets({words, words + count});
  const std::vector<Verb> verbs = all_verbs();
  if (count > 1 && words[1][0] != '-') {
    // The parser never sees the user's command, whose options are not ours.
    if (std::vector<std::string>* command = verb_named(verbs, words[1]).options.command) {
      char** dashes = std::find(words, words + count, std::string("--"));
      if (dashes != words + count) command->assign(dashes + 1, words + count);
      count = dashes - words;
    }
  }
  CLI::App app("Compiles CUDA kernels ahead of time into one small archive.", "cubinet");
  app.set_version_flag("--version", "cubinet " CUBINET_VERSION);
  app.require_subcommand(1);
  for (const Verb& verb : verbs) {
    CLI::App& parser = *app.add_subcommand(verb.name, verb.purpose);
    if (verb.purpose == kHidden) parser.group("");
    parser.footer(verb.options.footer);
    for (const Option& option : verb.options.options) add_to_parser(parser, option);
  }
  try {
    app.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  const CLI::App& parser = *app.get_subcommands()[0];
  const Verb& verb = verb_named(verbs, parser.get_name());
  refuse_empty_values(parser, verb);
  return verb.run();
}

}  // namespace cubinet
