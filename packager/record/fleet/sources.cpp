#include "record/fleet/sources.hpp"

#include <algorithm>

#include "common/system/failure.hpp"
#include "record/requirements.hpp"
#include "select/catalog.hpp"

namespace cubinet {
namespace {

constexpr const char* kUnsigned =
    "whatever nodes have learned there is not signed. Sign it with `cubinet merge --key`";

}  // namespace

bool is_mirrored(const Address& source) {
  std::error_code no_folder;
  return !source.is_path() ||
         std::ranges::any_of(
             fs::directory_iterator(source.text(), no_folder),
             [](const auto& entry) { return is_learned_folder(entry.path().filename().native()); });
}

Fit fit_sources(const std::vector<std::string>& sources, FetchOptions options, bool allows_absent,
                Installation& installation) {
  Fitter fitter(options.trust, installation);
  options.is_wanted = [&](const Archive& head) { return fitter.is_worth_fetching(head); };
  bool has_grown = false;
  std::vector<Skipped> unsigned_stores;
  std::vector<std::shared_ptr<const CacheFolder>> copies;
  for (const std::string& text : sources) {
    const Address source(text);
    // A shared folder that is not mounted is absent or empty.
    std::error_code error;
    const bool is_down = source.is_path() && !fs::is_regular_file(text, error) &&
                         fs::directory_iterator(text, error) == fs::directory_iterator() &&
                         has_copy(source, options);
    if (source.is_path() && !is_down && !allows_absent && !fs::exists(text, error))
      stop("there is no recording at {}. Check the path.", text);
    if (is_down || is_mirrored(source)) {
      if (is_down || source.is_store()) {
        if (options.trust.demands().empty()) {
          options.requirements = fitting_digests(installation);
        } else {
          unsigned_stores.push_back({source.label(), {}, kUnsigned});
        }
      }
      const Fetched fetched = fetch(source, options);
      copies.push_back(fetched.copy);
      has_grown |= fetched.has_grown;
      const char* rest = fetched.archives.empty() ? "" : ". What was fetched before is used";
      for (const auto& [label, reason] : fetched.failures) fitter.skip(label, reason + rest);
      for (const auto& archive : fetched.archives) fitter.add(archive);
    }
    if (!source.is_path() || is_down) continue;
    for (const std::string& file : archives_at(text)) fitter.add(file);
  }
  Fit fit = std::move(fitter).finish();
  if (!fit.is_useful()) std::ranges::move(unsigned_stores, std::back_inserter(fit.skipped));
  fit.has_grown = has_grown;
  fit.copies = std::move(copies);
  return fit;
}

}  // namespace cubinet
