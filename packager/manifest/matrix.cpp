#include "manifest/matrix.hpp"

#include <algorithm>
#include <set>

#include "system/text.hpp"

namespace cubinet {
namespace {

using Type = Node::Type;

struct Axis {
  std::string name;
  std::vector<Params> values;
};

void expect_identifier(Document& document, const Node& node) {
  if (!is_identifier(node.key)) {
    document.mistake(node, "the name '{}' must be letters, digits and underscores.", node.key);
  }
}

// One value of an axis: a scalar is one parameter, and an object is one for each field.
Params read_value(Document& document, const std::string& axis, const Node& value) {
  if (value.type != Type::object)
    return {{axis, document.scalar(value), value.type == Type::string}};
  Params params;
  for (const Node& field : value.children) {
    expect_identifier(document, field);
    params.push_back({axis + '.' + field.key, document.scalar(field), field.type == Type::string});
  }
  return params;
}

std::vector<Axis> read_axes(Document& document, const Node& matrix) {
  std::vector<Axis> axes;
  for (const Node& node : matrix.children) {
    if (node.key == "include" || node.key == "exclude") continue;
    expect_identifier(document, node);
    Axis& axis = axes.emplace_back(Axis{node.key, {}});
    if (!document.expect(node, Type::array)) continue;
    if (node.children.empty()) document.mistake(node, "the axis is empty. Give it a value.");
    for (const Node& value : node.children)
      axis.values.push_back(read_value(document, node.key, value));
  }
  return axes;
}

// An element of `include` or `exclude`.
Params read_pattern(Document& document, const Node& pattern, const std::vector<std::string>& axes) {
  Params params;
  if (!document.expect(pattern, Type::object)) return params;
  if (!axes.empty()) document.expect_keys(pattern, axes);
  for (const Node& node : pattern.children) {
    expect_identifier(document, node);
    std::ranges::move(read_value(document, node.key, node), std::back_inserter(params));
  }
  std::ranges::sort(params, {}, &Param::name);
  return params;
}

bool has_all(const Params& params, const Params& pattern) {
  return std::ranges::includes(params, pattern, [](const Param& a, const Param& b) {
    return std::tie(a.name, a.value) < std::tie(b.name, b.value);
  });
}

std::vector<Params> product(const std::vector<Axis>& axes, size_t count) {
  std::vector<Params> variants(count);
  for (size_t index = 0; index < count; ++index) {
    size_t rest = index;
    for (auto axis = axes.rbegin(); axis != axes.rend(); rest /= axis->values.size(), ++axis) {
      std::ranges::copy(axis->values[rest % axis->values.size()],
                        std::back_inserter(variants[index]));
    }
    std::ranges::sort(variants[index], {}, &Param::name);
  }
  return variants;
}

// Notes a mistake if an exclusion names a field that no value has.
void check_fields(Document& document, const Node& node, const Params& pattern,
                  const std::vector<Axis>& axes) {
  std::set<std::string> names;
  for (const Axis& axis : axes) {
    for (const Params& value : axis.values) {
      for (const Param& param : value) names.insert(param.name);
    }
  }
  for (const Param& param : pattern) {
    if (names.contains(param.name)) continue;
    document.mistake(node, "no variant has '{}'.{}", param.name,
                     suggestion(param.name, {names.begin(), names.end()}));
  }
}

// Calls `visit` with each stretch of plain text and the placeholder after it, which may be empty.
template <typename Visit>
void scan(std::string_view text, const Visit& visit) {
  size_t done = 0;
  for (size_t open = text.find('{'); open != std::string_view::npos;
       open = text.find('{', open + 1)) {
    const size_t close = text.find_first_of("{}", open + 1);
    if (close == std::string_view::npos || text[close] != '}') continue;
    const auto name = text.substr(open + 1, close - open - 1);
    const size_t dot = name.find('.');
    if (!is_identifier(name.substr(0, dot)) ||
        (dot != std::string_view::npos && !is_identifier(name.substr(dot + 1)))) {
      continue;
    }
    visit(text.substr(done, open - done), name);
    done = close + 1;
  }
  visit(text.substr(done), std::string_view());
}

}  // namespace

std::vector<Params> expand_matrix(Document& document, const Node& matrix, size_t room) {
  const size_t earlier_mistakes = document.mistake_count();
  if (!document.expect(matrix, Type::object)) return {};
  const std::vector<Axis> axes = read_axes(document, matrix);
  const auto& included = document.children(matrix, "include", Type::array);
  std::vector<std::string> names;
  double count = axes.empty() && !included.empty() ? 0 : 1;
  for (const Axis& axis : axes) {
    names.push_back(axis.name);
    count *= static_cast<double>(axis.values.size());
  }
  if (count + static_cast<double>(included.size()) > static_cast<double>(room)) {
    document.mistake(matrix, "has {:.0f} variants; the limit for a manifest is {}. Split it up.",
                     count + static_cast<double>(included.size()), kMaxVariants);
  }
  if (document.mistake_count() != earlier_mistakes) return {};

  std::vector<Params> variants = product(axes, static_cast<size_t>(count));
  for (const Node& node : document.children(matrix, "exclude", Type::array)) {
    const size_t before = document.mistake_count();
    const Params pattern = read_pattern(document, node, names);
    if (document.mistake_count() == before) check_fields(document, node, pattern, axes);
    if (document.mistake_count() != before) continue;
    if (std::erase_if(variants, [&](const Params& p) { return has_all(p, pattern); }) == 0) {
      warn(fmt::format("{}: this exclusion matches no variant", document.position(node)));
    }
  }
  for (const Node& node : included) {
    variants.push_back(read_pattern(document, node, names));
    if (node.type != Type::object) continue;
    for (const std::string& name : names) document.require(node, name);
  }

  if (variants.empty()) document.mistake(matrix, "its exclusions leave no variant to build.");
  std::set<std::string> seen;
  for (const Params& params : variants) {
    const Variant variant{"", "", params};
    if (seen.insert(variant.key()).second) continue;
    document.mistake(matrix, "the variant {} is repeated. Keep one.", variant.label());
    break;
  }
  return variants;
}

std::vector<std::string> placeholders(std::string_view text) {
  std::vector<std::string> names;
  scan(text, [&](std::string_view /*plain*/, std::string_view name) {
    if (!name.empty()) names.emplace_back(name);
  });
  return names;
}

std::string fill_in(std::string_view text, const Params& params) {
  std::string filled;
  scan(text, [&](std::string_view plain, std::string_view name) {
    filled += plain;
    const auto param = std::ranges::find(params, name, &Param::name);
    if (param != params.end()) filled += param->value;
  });
  return filled;
}

}  // namespace cubinet
