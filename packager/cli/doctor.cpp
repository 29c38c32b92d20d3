// `cubinet doctor`: checks the driver, toolchain, cache and archives of this machine.
#include <fmt/ranges.h>
#include <unistd.h>

#include "build/compilers/nvcc/toolchain.hpp"
#include "cli/output.hpp"
#include "cli/project_options.hpp"
#include "cli/replaying.hpp"
#include "cli/verbs.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"
#include "load/driver.hpp"
#include "record/fleet/sources.hpp"
#include "record/gpu_model.hpp"
#include "record/home.hpp"
#include "record/wording.hpp"

namespace cubinet {
namespace {

struct DoctorOptions {
  ToolOptions tools;
  std::string python;
  std::vector<std::string> archives;
  bool json = false;

  void declare(OptionList& list) {
    add_json(list, json);
    tools.declare(list);
    list.add("--python", python, "The Python that a recording should fit. Default: python3");
    list.add("archives", archives, "Archives to check, besides those on CUBINET_PATH");
  }
};

// A build machine needs no GPU and a server no compiler, so most findings are only notes.
enum class Weight : uint8_t { note, problem };

class Checks {
 public:
  // `inspect` returns what it found, or throws the problem and its fix.
  template <typename Inspect>
  bool run(const std::string& subject, Weight weight, const Inspect& inspect) {
    try {
      list.push_back({{"check", subject}, {"status", "ok"}, {"detail", inspect()}});
      return true;
    } catch (const std::exception& error) {
      list.push_back({{"check", subject},
                      {"status", weight == Weight::note ? "missing" : "problem"},
                      {"detail", error.what()}});
      healthy &= weight == Weight::note;
      return false;
    }
  }

  Json list = Json::array();
  bool healthy = true;
};

bool check_devices(Checks& checks) {
  const bool present = checks.run("driver", Weight::note, [] {
    return "for CUDA " + version_text(Driver::get().describe(0).driver);
  });
  for (int ordinal = 0; present && ordinal < Driver::get().device_count(); ++ordinal) {
    checks.run(fmt::format("device {}", ordinal), Weight::problem, [&] {
      const Device device = Driver::get().describe(ordinal);
      return fmt::format("{} ({}), {} KB of shared memory", device.name,
                         capability_text(device.capability), device.shared_memory >> 10);
    });
  }
  return present;
}

bool check_toolchain(Checks& checks, const ToolchainOptions& tools) {
  std::optional<Toolchain> toolchain;
  const bool asked_for = !tools.nvcc.empty() || !tools.host_compiler.empty();
  checks.run("toolkit", asked_for ? Weight::problem : Weight::note, [&] {
    const Toolchain& found = toolchain.emplace(tools);
    return fmt::format("CUDA {} at {}", found.release(), found.nvcc().string());
  });
  if (!toolchain) return false;
  checks.run("host compiler", Weight::problem, [&] {
    toolchain->probe({true, 80}, {});
    return fmt::format("{}at {}", toolchain->host_version(), toolchain->host_compiler().string());
  });
  checks.run("nvdisasm", Weight::note, [&] { return toolchain->tool("nvdisasm").string(); });
  return true;
}

std::string describe_cache(const std::string& given) {
  const fs::path folder = fs::absolute(cache_folder(given));
  fs::path existing = folder;
  while (!fs::exists(existing)) existing = existing.parent_path();
  if (!fs::is_directory(existing) || access(existing.c_str(), W_OK) != 0) {
    stop("{} cannot be written. Give --cache-dir, or set CUBINET_CACHE_DIR.", folder.string());
  }
  const Store::Usage usage = Store(folder).usage();
  return fmt::format("{}: {}, {}; {} free", folder.string(),
                     counted(usage.entries, "entry", "entries"), size_text(usage.bytes),
                     size_text(fs::space(existing).available));
}

// What recordings are fitted to.
struct Machine {
  explicit Machine(const DoctorOptions& options)
      : home(recordings_home(options.tools.cache_dir)),
        store(home.parent_path()),
        installation(choose_python(options.python, {}), known_packages(), store) {}

  fs::path home;
  Store store;
  Installation installation;
};

// It may have thousands of small recordings, so they share one line.
std::string describe_source(const std::string& source, const DoctorOptions& options) {
  const std::chrono::seconds timeout(ReplayingOptions().timeout);
  Machine machine(options);
  const Fit fit = fit_sources({source}, {machine.home, Trust::of_environment(), timeout}, false,
                              machine.installation);
  if (!fit.is_useful()) stop("{}", fmt::join(fit.reasons(), "; "));
  return "fits: " + counted(fit.parts.size(), "recorded part");
}

// A part for another machine is no fault, but a recording of which nothing fits would be refused.
bool check_recording(Checks& checks, const std::string& file, const DoctorOptions& options) {
  Machine machine(options);
  const Trust anyone;
  Fitter fitter(anyone, machine.installation);
  fitter.add(file);
  const Fit fit = std::move(fitter).finish();
  for (const FittingPart& each : fit.parts) {
    checks.run(file + ": " + label_of(*each.part), Weight::note,
               [&] { return "fits: " + requirements_text(*each.part); });
  }
  for (const Skipped& each : fit.skipped) {
    checks.run(fmt::format("{}: {}", file, fmt::join(each.jits, ", ")),
               fit.is_useful() ? Weight::note : Weight::problem, [&]() -> std::string {
                 stop(
                     "{}. Record on a machine like this one, or name another Python with --python.",
                     each.reason);
               });
  }
  return fit.is_useful();
}

// Returns whether any of them is a recording that can be replayed here.
bool check_archives(Checks& checks, const DoctorOptions& options) {
  bool can_replay = false;
  const Trust trust = Trust::of_environment();
  std::vector<std::string> paths = environment_path();
  paths.insert(paths.end(), options.archives.begin(), options.archives.end());
  if (paths.empty()) {
    checks.run("archives", Weight::note,
               []() -> std::string { stop("none to check. Name some, or set CUBINET_PATH."); });
  }
  for (const std::string& path : paths) {
    const std::vector<std::string> files = archives_at(path);
    if (files.empty() || is_mirrored(Address(path))) {
      can_replay |=
          checks.run(path, Weight::problem, [&] { return describe_source(path, options); });
      if (!Address(path).is_path()) continue;
    }
    for (const std::string& file : files) {
      bool recording = false;
      checks.run(file, Weight::problem, [&] {
        try {
          const Archive archive(Storage::file(file));
          if (const auto objection = trust.objection(archive)) stop("{}", *objection);
          const std::vector<std::string> faults = archive.verify();
          if (!faults.empty()) stop("{}", faults[0]);
          recording = !archive.parts().empty();
          return fmt::format("{} {}, {}", archive.set().name, archive.set().version,
                             recording ? counted(archive.parts().size(), "recorded part")
                                       : counted(archive.entries().size(), "artifact"));
        } catch (const Error& error) {
          stop("{}. Install or rebuild it, or take it off the path.", error.what());
        }
      });
      if (recording) can_replay |= check_recording(checks, file, options);
    }
  }
  return can_replay;
}

int doctor(const DoctorOptions& options) {
  Checks checks;
  gpu_model();  // for recordings; it cannot be found once the driver has started
  const bool can_load = check_devices(checks);
  const bool can_build = check_toolchain(checks, options.tools.toolchain);
  checks.run("cache", can_build ? Weight::problem : Weight::note,
             [&] { return describe_cache(options.tools.cache_dir); });
  const bool can_replay = check_archives(checks, options);
  const bool healthy = checks.healthy && (can_load || can_build || can_replay);
  if (options.json) {
    print_json({{"ok", healthy}, {"checks", checks.list}});
  } else {
    std::vector<std::vector<std::string>> rows;
    for (const Json& check : checks.list)
      rows.push_back({check["status"], check["check"], check["detail"]});
    print_table(rows);
  }
  return healthy ? 0 : 1;
}

}  // namespace

Verb doctor_verb() {
  return make_verb("doctor", "Check the driver, toolchain, cache and archives", doctor);
}

}  // namespace cubinet
