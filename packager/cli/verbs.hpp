// The command's verbs. Each has a file of its own name, which holds a struct of its options, their
// declaration, and a function that takes the struct and returns the exit status.
#pragma once

#include <functional>
#include <memory>

#include "cli/common_options.hpp"

namespace cubinet {

struct Verb {
  std::string name;
  std::string purpose;
  OptionList options;
  std::function<int()> run;  // owns the struct that `options` point into
};

// The purpose of a verb that serves cubinet's own scripts, and is left out of the help.
inline constexpr const char* kHidden = "";

template <typename Options>
Verb make_verb(const char* name, const char* purpose, int (*run)(const Options&)) {
  const auto options = std::make_shared<Options>();
  Verb verb{name, purpose, {}, [options, run] { return run(*options); }};
  options->declare(verb.options);
  return verb;
}

Verb record_verb();
Verb run_verb();
Verb push_verb();
Verb hold_verb();
Verb build_verb();
Verb plan_verb();
Verb lock_verb();
Verb dump_verb();
Verb merge_verb();
Verb filter_verb();
Verb import_verb();
Verb report_verb();
Verb diff_verb();
Verb ls_verb();
Verb verify_verb();
Verb extract_verb();
Verb header_verb();
Verb place_wheels_verb();
Verb keygen_verb();
Verb sign_verb();
Verb select_verb();
Verb load_verb();
Verb cache_verb();
Verb doctor_verb();

// In the order of the help.
inline std::vector<Verb> all_verbs() {
  return {record_verb(),  run_verb(),    push_verb(),         hold_verb(),   build_verb(),
          plan_verb(),    lock_verb(),   dump_verb(),         merge_verb(),  filter_verb(),
          import_verb(),  report_verb(), diff_verb(),         ls_verb(),     verify_verb(),
          extract_verb(), header_verb(), place_wheels_verb(), keygen_verb(), sign_verb(),
          select_verb(),  load_verb(),   cache_verb(),        doctor_verb()};
}

}  // namespace cubinet
