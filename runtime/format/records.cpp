#include "format/records.hpp"

namespace cubinet {

std::string head_of(const std::string& directory) {
  const Header header{.directory_size = static_cast<uint32_t>(directory.size()),
                      .directory_digest = digest_of(directory)};
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + directory;
}

std::string kernel_prefix(std::string_view kernel) { return std::string(kernel) + '\0'; }

std::string Variant::key() const {
  std::string key = kernel;
  const auto append = [&](const std::string& field) { (key += '\0') += field; };
  append(implementation);
  for (const Param& param : params) {
    append(param.name);
    append(param.value);
  }
  return key;
}

std::string Variant::label() const {
  std::string label = kernel;
  if (!implementation.empty()) label += '/' + implementation;
  char separator = '[';
  for (const Param& param : params) {
    label += separator + param.name + '=' + param.value;
    separator = ',';
  }
  return params.empty() ? label : label + ']';
}

std::optional<int64_t> Compiled::constant(std::string_view name) const {
  for (const Constant& constant : constants) {
    if (constant.name == name) return constant.value;
  }
  return std::nullopt;
}

}  // namespace cubinet
