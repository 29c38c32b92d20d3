#include "record/fleet/sources.hpp"

#include <algorithm>

#include "record/requirements.hpp"
#include "select/catalog.hpp"

namespace cubinet {

bool is_mirrored(const Address& source) {
  std::error_code no_folder;
  return !source.is_path() ||
         std::ranges::any_of(
             fs::directory_iterator(source.text(), no_folder),
             [](const auto& entry) { return is_learned_folder(entry.path().filename().native()); });
}

Fit fit_sources(const std::vector<std::string>& sources, FetchOptions options,
                Installation& installation) {
  Fitter fitter(options.trust, installation);
  options.is_wanted = [&](const Archive& head) { return fitter.is_worth_fetching(head); };
  bool has_grown = false;
  for (const std::string& text : sources) {
    const Address source(text);
    const bool has_copy = is_mirrored(source);
    if (has_copy) {
      // Nobody has signed what was learned.
      if (source.is_store() && options.trust.demands().empty())
        options.requirements = fitting_digests(installation);
      const Fetched fetched = fetch(source, options);
      has_grown |= fetched.has_grown;
      const char* rest = fetched.archives.empty() ? "" : ". What was fetched before is used";
      for (const auto& [label, reason] : fetched.failures) fitter.skip(label, reason + rest);
      for (const auto& archive : fetched.archives) fitter.add(archive);
    }
    if (!source.is_path()) continue;
    for (const std::string& file : archives_at(text)) fitter.add(file);
  }
  Fit fit = std::move(fitter).finish();
  fit.has_grown = has_grown;
  return fit;
}

}  // namespace cubinet
