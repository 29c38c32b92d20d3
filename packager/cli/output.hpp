#pragma once

#include <nlohmann/json.hpp>

#include "common/system/files.hpp"
#include "format/records.hpp"
#include "format/signature.hpp"

namespace cubinet {

using Json = nlohmann::ordered_json;

// `kernel`, `implementation`, `params` as the manifest has them, and `target`.
Json artifact_json(const Variant& variant, const std::string& target);
// Each key in hexadecimal.
Json keys_json(const std::vector<PublicKey>& keys);
std::string json_text(const Json& value);
void print_json(const Json& value);

// Prints rows in aligned columns, with control characters made visible.
void print_table(const std::vector<std::vector<std::string>>& given);

}  // namespace cubinet
