// `cubinet load`: loads archives on this machine's GPU.
#include <algorithm>

#include "cli/start_options.hpp"
#include "cli/verbs.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"
#include "load/stopwatch.hpp"

namespace cubinet {
namespace {

struct LoadOptions {
  StartOptions start;
  int device = 0;
  bool json = false;

  void declare(OptionList& list) {
    add_json(list, json);
    start.declare(list);
    list.add("--device", device, "Default: 0");
  }
};

int load(const LoadOptions& options) {
  Stopwatch watch;
  const Catalog catalog = options.start.open_catalog();
  Warnings warnings(options.start.warning_options());
  DeviceSet set(catalog, warnings, options.device);
  const std::vector<cubinet_kernel*> kernels = set.preload(nullptr);
  const double seconds = watch.lap();
  // A program may list places that hold nothing for it; someone who types a name means it.
  for (const Unusable& passed : catalog.unusable) {
    const bool is_named = std::ranges::any_of(options.start.archives, [&](const std::string& name) {
      return passed.archive.starts_with(name);
    });
    if (is_named && !passed.damaged && !passed.untrusted)
      warn(fmt::format("skipped {}: {}", passed.archive, passed.reason));
  }

  Json artifacts = Json::array();
  std::vector<std::vector<std::string>> rows{{"read ms", "driver ms", "target", "variant"}};
  for (const cubinet_kernel* kernel : kernels) {
    const cubinet_kernel_info info = kernel->info();
    artifacts.push_back(candidate_json(kernel->current()));
    artifacts.back().update(
        {{"read_seconds", info.read_seconds}, {"driver_seconds", info.driver_seconds}});
    rows.push_back({fmt::format("{:.3f}", 1e3 * info.read_seconds),
                    fmt::format("{:.3f}", 1e3 * info.driver_seconds), info.target,
                    kernel->current().entry->variant.label()});
  }
  cubinet_profile profile{};
  set.profile(profile);
  if (options.json) {
    print_json({{"cubins", profile.cubins},
                {"ptx", profile.ptx},
                {"seconds", seconds},
                {"artifacts", std::move(artifacts)}});
    return 0;
  }
  print_table(rows);
  print_text(stdout,
             "loaded {} and {} PTX: {:.1f} ms reading, {:.1f} ms in the driver, {:.1f} ms with "
             "CUDA's start-up\n",
             counted(profile.cubins, "cubin"), profile.ptx, 1e3 * profile.read_seconds,
             1e3 * profile.driver_seconds, 1e3 * seconds);
  return 0;
}

}  // namespace

Verb load_verb() { return make_verb("load", "Load archives on this machine's GPU", load); }

}  // namespace cubinet
