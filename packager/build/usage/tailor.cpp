#include "build/usage/tailor.hpp"

#include <algorithm>

#include "build/usage/record.hpp"
#include "common/system/text.hpp"
#include "select/request.hpp"

namespace cubinet {
namespace {

// A value becomes C++ source, so a record may supply names and numbers, and no more.
bool is_plain(const Param& param) {
  return !param.value.empty() && std::ranges::all_of(param.value, [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || contains("_:.-", {&c, 1});
  });
}

// The request as a new variant of the entry, if it can be one.
std::optional<Params> extension(const KernelSpec& kernel, const Variant& request) {
  Params params = kernel.variants[0];
  if (kernel.name != request.kernel ||
      (!request.implementation.empty() && request.implementation != kernel.implementation) ||
      !std::ranges::equal(params, request.params, {}, &Param::name, &Param::name) ||
      !std::ranges::all_of(request.params, is_plain)) {
    return std::nullopt;
  }
  for (size_t i = 0; i < params.size(); ++i) params[i].value = request.params[i].value;
  return params;
}

// A number's value in any of C++'s spellings, such as 0x3 or 3u; other text stays as it is.
std::string plain_number(const std::string& text) {
  char* end = nullptr;
  const long long value = std::strtoll(text.c_str(), &end, 0);
  const bool whole = end != text.c_str() &&
                     std::string_view(end).find_first_not_of("uUlL") == std::string_view::npos;
  return whole ? std::to_string(value) : text == "true" ? "1" : text == "false" ? "0" : text;
}

bool is_excluded(const KernelSpec& kernel, Params params) {
  for (Param& param : params) param.value = plain_number(param.value);
  const Variant variant{"", "", std::move(params)};
  return std::ranges::any_of(kernel.excluded, [&](Params pattern) {
    for (Param& param : pattern) param.value = plain_number(param.value);
    return !with_params({&variant}, pattern).empty();
  });
}

// What is kept of one entry is kept of all in its module, even if their matrices lack it.
void keep_modules_whole(Manifest& manifest, std::set<std::string>& keys) {
  const auto key_of = [](const KernelSpec& kernel, const Params& params) {
    return Variant{kernel.name, kernel.implementation, params}.key();
  };
  std::map<std::string, std::map<std::string, Params>> kept;  // by module, then by parameters
  for (const KernelSpec& kernel : manifest.kernels) {
    for (const Params& params : kernel.variants) {
      if (!kernel.module.empty() && keys.contains(key_of(kernel, params)))
        kept[kernel.module][Variant{"", "", params}.key()] = params;
    }
  }
  for (KernelSpec& kernel : manifest.kernels) {
    if (kernel.module.empty()) continue;
    kernel.variants.clear();
    for (const auto& [key, params] : kept[kernel.module])
      keys.insert(key_of(kernel, kernel.variants.emplace_back(params)));
  }
}

}  // namespace

Manifest tailored(Manifest manifest, const std::vector<std::string>& records) {
  if (records.empty()) return manifest;
  std::vector<Variant> available;
  for (const KernelSpec& kernel : manifest.kernels) {
    for (const Params& params : kernel.variants)
      available.push_back({kernel.name, kernel.implementation, params});
  }
  UsageRecord::Match match = UsageRecord(records, manifest.name).match(available);
  for (const Variant& request : match.unmet) {
    bool met = false;
    bool excluded = false;
    for (KernelSpec& kernel : manifest.kernels) {
      const auto params = extension(kernel, request);
      if (!params) continue;
      if (is_excluded(kernel, *params)) {
        excluded = true;
        continue;
      }
      met = true;
      const Variant added{kernel.name, kernel.implementation, *params};
      if (!match.keys.insert(added.key()).second) continue;
      warn(fmt::format("building {}, which the manifest's matrix lacks", added.label()));
      kernel.variants.push_back(*params);
    }
    if (met) continue;
    warn(fmt::format("{} was asked for, but {}", request.label(),
                     excluded ? "the manifest excludes it" : "no manifest entry can make it"));
  }
  if (match.keys.empty())
    stop("there is nothing to build: the manifest can make no variant in the usage record.");
  keep_modules_whole(manifest, match.keys);
  for (KernelSpec& kernel : manifest.kernels) {
    std::erase_if(kernel.variants, [&](const Params& params) {
      return !match.keys.contains(Variant{kernel.name, kernel.implementation, params}.key());
    });
  }
  return manifest;
}

}  // namespace cubinet
