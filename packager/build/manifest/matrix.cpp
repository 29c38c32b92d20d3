#include "build/manifest/matrix.hpp"

#include <algorithm>
#include <set>

#include "common/system/text.hpp"

namespace cubinet {
namespace {

using Type = Node::Type;

struct Axis {
  std::string name;
  std::vector<Params> values;
};

bool is_axis(const Node& node) { return node.key != "include" && node.key != "exclude"; }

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
    if (!is_axis(node)) continue;
    expect_identifier(document, node);
    // As an axis, a misspelt `exclude` would silently multiply the variants.
    const bool patterns = !node.children.empty() && node.children[0].type == Type::object;
    if (patterns &&
        std::min(edit_distance(node.key, "exclude"), edit_distance(node.key, "include")) <= 2) {
      document.mistake(node, "'{}' would be an axis.{} If not, rename it.", node.key,
                       suggestion(node.key, {"exclude", "include"}));
    }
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

// The values of the named parameters as one text, or nothing if one of them is absent.
std::optional<std::string> values_of(const Params& params, const std::vector<std::string>& names) {
  std::string values;
  for (const std::string& name : names) {
    const auto param = std::ranges::lower_bound(params, name, {}, &Param::name);
    if (param == params.end() || param->name != name) return std::nullopt;
    (values += param->value) += '\0';
  }
  return values;
}

// Exclusions are grouped by the parameters they name, so a long list costs one look-up a variant.
void apply_exclusions(Document& document, const std::vector<Node>& exclusions,
                      const std::vector<Axis>& axes, const std::vector<std::string>& axis_names,
                      std::vector<Params>& variants, std::vector<Params>& patterns_read) {
  std::set<std::string> known;
  for (const Axis& axis : axes) {
    for (const Params& value : axis.values) {
      for (const Param& param : value) known.insert(param.name);
    }
  }
  std::map<std::vector<std::string>, std::map<std::string, const Node*>> unmatched_by_names;
  for (const Node& node : exclusions) {
    const size_t before = document.mistake_count();
    const Params& pattern = patterns_read.emplace_back(read_pattern(document, node, axis_names));
    std::vector<std::string> names;
    for (const Param& param : pattern) {
      names.push_back(param.name);
      if (document.mistake_count() != before || known.contains(param.name)) continue;
      document.mistake(node, "no variant has '{}'.{}", param.name,
                       suggestion(param.name, {known.begin(), known.end()}));
    }
    if (document.mistake_count() == before)
      unmatched_by_names[names][*values_of(pattern, names)] = &node;
  }
  std::erase_if(variants, [&](const Params& params) {
    bool excluded = false;
    for (auto& [names, patterns] : unmatched_by_names) {
      const auto values = values_of(params, names);
      const auto match = values ? patterns.find(*values) : patterns.end();
      if (match == patterns.end()) continue;
      match->second = nullptr;
      excluded = true;
    }
    return excluded;
  });
  constexpr int kMaxWarnings = 10;
  int warnings = 0;
  for (const auto& [names, patterns] : unmatched_by_names) {
    for (const auto& [values, node] : patterns) {
      if (node == nullptr || ++warnings > kMaxWarnings) continue;
      warn(fmt::format("{}: this exclusion matches no variant", document.position(*node)));
    }
  }
}

// Notes the value's lengths in `size`, and returns the memory that it takes in a variant.
double measure_value(const std::string& name, const Node& value, MatrixSize& size) {
  if (value.type != Type::object) {
    size.longest[name] = std::max(size.longest[name], value.text.size());
    return sizeof(Param) + name.size() + value.text.size();
  }
  double bytes = 0;
  for (const Node& field : value.children) {
    bytes += measure_value(name.empty() ? field.key : name + '.' + field.key, field, size);
  }
  return bytes;
}

}  // namespace

MatrixSize measure_matrix(const Node& matrix) {
  MatrixSize size;
  const Node* included = matrix.find("include");
  bool has_axes = false;
  for (const Node& axis : matrix.children) {
    if (!is_axis(axis)) continue;
    has_axes = true;
    size.variants *= std::max<size_t>(axis.children.size(), 1);
    double largest = 0;
    for (const Node& value : axis.children)
      largest = std::max(largest, measure_value(axis.key, value, size));
    size.bytes_each += largest;
  }
  if (included == nullptr || included->children.empty()) return size;
  size.variants = (has_axes ? size.variants : 0) + included->children.size();
  for (const Node& variant : included->children) {
    size.bytes_each = std::max(size.bytes_each, measure_value("", variant, size));
  }
  return size;
}

std::vector<Params> expand_matrix(Document& document, const Node& matrix,
                                  std::vector<Params>& excluded) {
  const size_t earlier_mistakes = document.mistake_count();
  if (!document.expect(matrix, Type::object)) return {};
  const std::vector<Axis> axes = read_axes(document, matrix);
  const auto& included = document.children(matrix, "include", Type::array);
  if (document.mistake_count() != earlier_mistakes) return {};
  std::vector<std::string> names;
  size_t count = axes.empty() && !included.empty() ? 0 : 1;
  for (const Axis& axis : axes) {
    names.push_back(axis.name);
    count *= axis.values.size();
  }

  std::vector<Params> variants = product(axes, count);
  apply_exclusions(document, document.children(matrix, "exclude", Type::array), axes, names,
                   variants, excluded);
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

}  // namespace cubinet
