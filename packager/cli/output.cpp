#include "cli/output.hpp"

#include "common/system/failure.hpp"
#include "common/system/text.hpp"

namespace cubinet {

Json artifact_json(const Variant& variant, const std::string& target) {
  Json params = Json::object();
  for (const Param& param : variant.params) {
    Json value = param.is_string ? Json(param.value) : Json::parse(param.value, nullptr, false);
    if (value.is_discarded()) value = param.value;
    const size_t dot = param.name.find('.');
    Json& axis = params[param.name.substr(0, dot)];
    (dot == std::string::npos ? axis : axis[param.name.substr(dot + 1)]) = std::move(value);
  }
  return {{"kernel", variant.kernel},
          {"implementation", variant.implementation},
          {"params", std::move(params)},
          {"target", target}};
}

Json keys_json(const std::vector<PublicKey>& keys) {
  Json list = Json::array();
  for (const PublicKey& key : keys) list.push_back(to_hex(key));
  return list;
}

std::string json_text(const Json& value) {
  return value.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

void print_json(const Json& value) { fmt::print("{}", json_text(value)); }

void print_table(const std::vector<std::vector<std::string>>& given) {
  std::vector<std::vector<std::string>> rows = given;
  for (auto& row : rows) {
    // A reason, which comes last, may have several lines. Indented, they cannot pass for rows.
    for (std::string& cell : row) cell = printable(cell, &cell == &row.back() ? "\n" : "");
    replace_all(row.back(), "\n", "\n  ");
  }
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i) fmt::print("{:<{}}  ", row[i], widths[i]);
    fmt::print("{}\n", row.back());
  }
}

}  // namespace cubinet
