#include "build/import/triton_cache.hpp"

#include <nlohmann/json.hpp>

#include "build/compilers/triton/types.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

// "!tt.ptr<f16> {tt.divisibility = 16 : i32} loc(...)" gives "*f16:16".
std::string type_of(std::string_view argument) {
  constexpr std::string_view kPointer = "!tt.ptr<";
  constexpr std::string_view kHint = "tt.divisibility = ";
  const auto word = [](std::string_view text) {
    return std::string(text.substr(0, text.find_first_of(" ,<>{")));
  };
  std::string type = argument.starts_with(kPointer) ? '*' + word(argument.substr(kPointer.size()))
                                                    : word(argument);
  const size_t hint = argument.find(kHint);
  return hint == std::string_view::npos ? type
                                        : type + ':' + word(argument.substr(hint + kHint.size()));
}

// The cache has no signature, but its IR has `tt.func public @name(%x: TYPE ..., %n: TYPE ...)`.
std::vector<std::string> argument_types(std::string_view ir) {
  const size_t start = ir.find("tt.func public @");
  if (start == std::string_view::npos) stop("the IR that has its argument types is missing");
  const std::vector<std::string> pieces =
      split(ir.substr(start, ir.find('\n', start) - start), "%");
  std::vector<std::string> types;
  for (size_t i = 1; i < pieces.size(); ++i) {
    const std::string_view piece = pieces[i];
    const size_t colon = piece.find(": ");
    if (colon == std::string_view::npos) continue;
    std::string type = type_of(piece.substr(colon + 2));
    std::erase(type, ')');
    const bool is_integer = type.starts_with('i') && type != "i1" && !type.starts_with("i1:");
    types.push_back(is_integer ? "signless_" + type : type);
  }
  return types;
}

}  // namespace

std::optional<std::vector<Param>> describe_triton_kernel(const fs::path& file, Binary& binary) {
  const auto beside = [&](const char* extension) {
    return try_read_file(fs::path(file).replace_extension(extension), kMaxBlockBytes);
  };
  const auto metadata = nlohmann::json::parse(beside(".json").value_or(""), nullptr, false);
  if (!metadata.contains("triton_version") || binary.kernels.size() != 1) return std::nullopt;
  Compiled kernel = binary.kernels[0];
  try {
    const auto ir = beside(".ttir");
    add_launch_facts(kernel, metadata, argument_types(ir ? *ir : beside(".ttgir").value_or("")));
  } catch (const Error& error) {
    warn(fmt::format("{} is imported as plain code, without Triton's launch rules: {}",
                     file.string(), error.what()));
    return std::nullopt;
  }
  binary.kernels[0] = std::move(kernel);
  std::vector<Param> params;
  for (const char* name : {"num_stages", "num_warps"}) {
    if (metadata.contains(name) && metadata[name].is_number())
      params.push_back({name, metadata[name].dump(), false});
  }
  return params;
}

}  // namespace cubinet
