#include "cli/command_line.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "cli/options.hpp"
#include "cli/verbs.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"
#include "select/trust.hpp"

namespace cubinet {
namespace {

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "cubinet " CUBINET_VERSION);
    app_.require_subcommand(1);
    add_recording();
    add_building();
    add_repacking();
    add_inspection();
    add_signing();
    add_starting();
    add_upkeep();
  }

  int run(int count, char** words) {
    refuse_secrets({words, words + count});
    if (count > 1 && words[1][0] != '-' && !actions_.contains(words[1])) {
      std::vector<std::string> names;
      names.reserve(actions_.size());
      for (const auto& [name, action] : actions_) {
        if (!app_.get_subcommand(name)->get_group().empty()) names.push_back(name);
      }
      misuse("there is no verb '{}'.{}", words[1], suggestion(words[1], names));
    }
    if (count > 1 && (words[1] == std::string("record") || words[1] == std::string("run"))) {
      // The parser never sees the user's command, whose options are not ours.
      char** dashes = std::find(words, words + count, std::string("--"));
      if (dashes != words + count) command_.words.assign(dashes + 1, words + count);
      count = dashes - words;
    }
    try {
      app_.parse(count, words);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : 2;
    }
    const CLI::App& command = *app_.get_subcommands()[0];
    refuse_empty_values(command);
    return actions_.at(command.get_name())();
  }

 private:
  // Errors quote arguments, and a CI job keeps them in its log.
  static void refuse_secrets(std::span<char*> words) {
    for (const std::string_view word : words) {
      if (word == "--") return;
      if (!contains(word, kSecretKeyPrefix)) continue;
      misuse(
          "an argument holds a secret key. Give its file with --key, or the name of its variable "
          "with --key-env.");
    }
  }

  // An unset shell variable must not pass for an option that was left out.
  static void refuse_empty_values(const CLI::App& command) {
    // An implementation's name may be empty, and the others have errors of their own.
    const std::set<std::string> exempt{"--implementation", "--name", "--shard", "--targets"};
    for (const CLI::Option* option : command.get_options()) {
      if (exempt.contains(option->get_name())) continue;
      if (std::ranges::count(option->results(), "") == 0) continue;
      misuse("the value of {} is empty. Is a shell variable unset?", option->get_name());
    }
  }

  CLI::App& verb(const std::string& name, const std::string& purpose, std::function<int()> action) {
    actions_[name] = std::move(action);
    return *app_.add_subcommand(name, purpose);
  }

  CLI::App& reporting_verb(const std::string& name, const std::string& purpose,
                           std::function<int()> action) {
    CLI::App& command = verb(name, purpose, std::move(action));
    command.add_flag("--json", json_, "Print the result as JSON");
    return command;
  }

  void add_key(CLI::App& command) {
    CLI::Option* file =
        command.add_option("--key", build_.pack.key_file, "Sign with the secret key in this file");
    command
        .add_option("--key-env", build_.pack.key_variable,
                    "Sign with the secret key in the variable of this name")
        ->excludes(file);
  }

  void add_pack(CLI::App& command) {
    command.add_option("-o,--output", build_.pack.output, "The archive to write")->required();
    add_force(command, build_.pack.force);
    command.add_option("-j,--jobs", build_.pack.jobs, "Default: the cores available")
        ->check(CLI::Range(1, 4096));
    command
        .add_option("--max-size", build_.pack.max_size, "Fail if the archive is larger, as in 20M")
        ->transform(size_value());
  }

  void add_lock(CLI::App& command) {
    CLI::Option* lock = command.add_option("--lock", build_.pack.lock, "Write the lock here too");
    add_trust(command, build_.pack.trust, "Have the lock accept")->needs(lock);
  }

  void add_shard(CLI::App& command) {
    command.add_option_function<std::string>(
        "--shard", [&](const std::string& text) { build_.project.shard = text; },
        "I/N: only part I of N, counting from 1");
  }

  void add_command(CLI::App& command) {
    command.add_option("--python", command_.python,
                       "The Python that has the command's packages. Default: the command's own");
    add_cache_dir(command, command_.cache_dir);
    command.footer("The command to run follows '--'.");
  }

  CLI::App& replaying_verb(const std::string& name, const std::string& purpose,
                           int (*action)(const RunArguments&)) {
    CLI::App& command = verb(name, purpose, [&, action] {
      run_.command = command_;
      return action(run_);
    });
    command.add_option("archives", run_.archives, "Recordings, or folders of them")->required();
    command.add_flag("--strict", run_.strict, "Fail if anything was compiled");
    command.add_flag("--allow-cold", run_.allow_cold, "Run even if no part fits this machine");
    add_trust(command, run_.trust);
    add_command(command);
    return command;
  }

  void add_recording() {
    auto& recording =
        reporting_verb("record", "Run a command, and pack what its JITs compile", [&] {
          record_.command = command_;
          return record(record_, build_.pack, json_);
        });
    add_pack(recording);
    recording.add_option("--base", record_.base, "Start from this recording, and keep it");
    recording
        .add_option("--folder", record_.folders,
                    "The variable that points at another cache; may be repeated")
        ->allow_extra_args(false);
    add_naming(recording, record_.naming, "the base's, or the output's");
    add_command(recording);

    auto& running = replaying_verb(
        "run", "Run a command with its JITs' caches filled from recordings", run_recorded);
    running.add_option("--misses", run_.misses, "Write what was compiled to this file, as JSON");
    add_force(running, run_.force);

    // These two serve cubinet's own Python and scripts, and are left out of the help.
    replaying_verb("hold", "", hold_caches).group("");
    verb("ninja-inputs", "", print_ninja_inputs).group("");
  }

  void add_building() {
    auto& building = reporting_verb("build", "Compile a manifest into an archive",
                                    [&] { return build(build_, json_); });
    add_project(building, build_.project);
    add_pack(building);
    add_shard(building);
    add_lock(building);
    add_key(building);
    building.add_option("--launcher", build_.project.launcher, "Run nvcc through this program");
    building.add_flag("--keep-going", build_.keep_going,
                      "Build and cache the rest after a failure");
    building.add_flag("-v,--verbose", build_.verbose, "Show each compile as it starts");

    auto& planning = reporting_verb("plan", "Show what a build would compile, and why",
                                    [&] { return plan(build_.project, json_); });
    add_project(planning, build_.project);
    add_shard(planning);

    auto& locking = verb("lock", "Write a manifest's lock; needs no compiler", [&] {
      return write_lock(build_.project, build_.pack.trust, output_, force_);
    });
    add_manifest(locking, build_.project);
    locking.add_option("-o,--output", output_, "The lock to write")->required();
    add_trust(locking, build_.pack.trust, "Have the lock accept");
    add_force(locking, force_);

    auto& dumping = verb("dump", "Show one variant's source, PTX and SASS", [&] {
      if (app_.get_subcommand("dump")->count("--implementation") > 0)
        dump_.implementation = implementation_;
      return dump(dump_);
    });
    add_project(dumping, dump_.project);
    dumping.add_option("--kernel", dump_.kernel, "The kernel's name")->required();
    dumping.add_option("--implementation", implementation_, "Its implementation");
    dumping.add_option("--param", dump_.params, "NAME=VALUE; may be repeated")
        ->allow_extra_args(false);
    dumping.add_option("--show", dump_.show, "Default: all three")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::IsMember({"source", "ptx", "sass"}));
    dumping.add_option("-o,--output", dump_.output, "Write files to this folder, not to stdout");
    add_force(dumping, dump_.force);
  }

  void add_repacking() {
    auto& merging = reporting_verb(
        "merge", "Join recordings, the shards of a build, or archives of one release",
        [&] { return merge(inputs_, build_.pack, json_); });
    merging.add_option("archives", inputs_, "The archives")->required();
    add_pack(merging);

    auto& filtering = reporting_verb("filter", "Copy part of an archive",
                                     [&] { return filter(filter_, build_.pack, json_); });
    filtering.add_option("archive", filter_.archive, "The archive")->required();
    filtering.add_option("--targets", filter_.targets, "The targets to keep")
        ->allow_extra_args(false);
    filtering
        .add_option("--kernel", filter_.kernels,
                    "NAME or NAME/IMPLEMENTATION to keep; may be repeated")
        ->allow_extra_args(false);
    add_usage(filtering, filter_.usage);
    add_pack(filtering);

    auto& importing = reporting_verb("import", "Pack existing cubins, PTX, libraries or wheels",
                                     [&] { return import_binaries(import_, build_.pack, json_); });
    importing.add_option("source", import_.source, "A file with device code, or a folder of them")
        ->required();
    add_naming(importing, import_.naming, "the source's");
    add_pack(importing);
    add_lock(importing);
  }

  void add_inspection() {
    auto& reporting = reporting_verb("report", "Describe an archive in one HTML page", [&] {
      return report(input_, output_, markdown_, force_, json_);
    });
    reporting.add_option("archive", input_, "The archive")->required();
    reporting.add_option("-o,--output", output_, "Default: stdout");
    add_force(reporting, force_);
    reporting.add_flag("--markdown", markdown_, "Write Markdown, as for an output named *.md")
        ->excludes("--json");

    reporting_verb("diff", "Show what changed between two archives",
                   [&] { return diff(inputs_[0], inputs_[1], json_); })
        .add_option("archives", inputs_, "The old one, then the new")
        ->required()
        ->expected(2);
    reporting_verb("ls", "List an archive's artifacts", [&] { return list(input_, json_); })
        .add_option("archive", input_, "The archive")
        ->required();
    auto& verifying = reporting_verb("verify", "Check every byte of archives",
                                     [&] { return verify(select_.start, json_); });
    verifying.add_option("archives", select_.start.archives, "The archives")->required();
    verifying.add_option("--lock", select_.start.lock, "Check that this lock accepts all of each");
    add_trust(verifying, select_.start.trust);
    auto& extracting = reporting_verb("extract", "Write each artifact to a file",
                                      [&] { return extract(input_, output_, force_, json_); });
    extracting.add_option("archive", input_, "The archive")->required();
    extracting.add_option("-o,--output", output_, "The folder to write to")->required();
    add_force(extracting, force_);

    auto& heading = verb("header", "Write typed C++ launchers for an archive's kernels",
                         [&] { return write_header(input_, output_, namespace_, force_); });
    heading.add_option("archive", input_, "The archive")->required();
    heading.add_option("-o,--output", output_, "The header to write")->required();
    heading.add_option("--namespace", namespace_, "Default: the set's name");
    add_force(heading, force_);

    // This serves cubinet-wheel, and is left out of the help.
    auto& placing = *verb("place-wheels", "", [&] { return place_wheels(wheels_); }).group("");
    placing.add_option("wheels", wheels_.wheels)->required();
    placing.add_option("--input", wheels_.inputs)->allow_extra_args(false);
    placing.add_option("--output", wheels_.folder)->required();
    add_force(placing, wheels_.force);
  }

  void add_signing() {
    auto& generating = reporting_verb("keygen", "Make a pair of keys for signing archives",
                                      [&] { return keygen(output_, force_, json_); });
    generating.add_option("-o,--output", output_, "NAME: write NAME.key and NAME.pub")->required();
    generating.add_flag("--force", force_, "Replace files that have those names");

    auto& signing = reporting_verb("sign", "Add a signature to an archive",
                                   [&] { return sign(input_, build_.pack, json_); });
    signing.add_option("archive", input_, "The archive")->required();
    add_key(signing);
    signing.add_option("-o,--output", build_.pack.output, "Default: the archive itself");
    add_force(signing, build_.pack.force);
  }

  void add_starting() {
    auto& selecting = reporting_verb("select", "Show what the loader would pick; needs no GPU",
                                     [&] { return select(select_, json_); });
    add_start(selecting, select_.start);
    selecting.add_option("--cc", select_.capability, "The GPU's compute capability, such as 9.0")
        ->required();
    selecting.add_option("--driver", select_.driver, "The driver's CUDA version, such as 13.0")
        ->required();
    selecting
        .add_option("--shared-memory", select_.shared_memory_kb,
                    "KB per block. Default: that of the capability")
        ->check(CLI::Range(1, 1'000'000));

    auto& loading = reporting_verb("load", "Load archives on this machine's GPU",
                                   [&] { return load(select_.start, device_, json_); });
    add_start(loading, select_.start);
    loading.add_option("--device", device_, "Default: 0");
  }

  void add_upkeep() {
    auto& caching = reporting_verb("cache", "Show the cache's size, or shrink it", [&] {
      const bool limited = app_.get_subcommand("cache")->count("--max-size") > 0;
      return cache(tools_.cache_dir, limited ? std::optional(max_size_) : std::nullopt, json_);
    });
    add_cache_dir(caching, tools_.cache_dir);
    caching
        .add_option("--max-size", max_size_,
                    "Evict the least recently used down to this size, such as 500M")
        ->transform(size_value());

    auto& checking =
        reporting_verb("doctor", "Check the driver, toolchain, cache and archives",
                       [&] { return doctor(tools_, command_.python, inputs_, json_); });
    add_tools(checking, tools_);
    checking.add_option("--python", command_.python,
                        "The Python that a recording should fit. Default: python3");
    checking.add_option("archives", inputs_, "Archives to check, besides those on CUBINET_PATH");
  }

  CLI::App app_{"Compiles CUDA kernels ahead of time into one small archive.", "cubinet"};
  std::map<std::string, std::function<int()>> actions_;
  BuildArguments build_;
  CommandArguments command_;
  DumpArguments dump_;
  FilterArguments filter_;
  ImportArguments import_;
  RecordArguments record_;
  RunArguments run_;
  SelectArguments select_;
  ToolArguments tools_;
  WheelArguments wheels_;
  std::vector<std::string> inputs_;
  std::string input_;
  std::string output_;
  std::string implementation_;
  std::string namespace_;
  uint64_t max_size_ = 0;
  int device_ = 0;
  bool force_ = false;
  bool markdown_ = false;
  bool json_ = false;
};

}  // namespace

int run_command_line(int count, char** words) { return CommandLine().run(count, words); }

}  // namespace cubinet
