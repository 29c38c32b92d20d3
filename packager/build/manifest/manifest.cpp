#include "build/manifest/manifest.hpp"

#include <algorithm>
#include <set>

#include "build/manifest/flags.hpp"
#include "build/manifest/limits.hpp"
#include "build/manifest/placeholders.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

using Type = Node::Type;

class Reader {
 public:
  Reader(const fs::path& path, const Additions& additions)
      : document_(path.string(), read_file(path, Document::kMaxBytes)), additions_(additions) {
    manifest_.path = path;
    manifest_.folder = fs::absolute(path).parent_path();
  }

  Manifest read() {
    const Node& root = document_.root();
    if (document_.expect(root, Type::object)) read_root(root);
    document_.throw_mistakes();
    return std::move(manifest_);
  }

 private:
  void read_root(const Node& root) {
    document_.expect_keys(
        root, {"$schema", "name", "version", "targets", "include_dirs", "external_include_dirs",
               "pre_include", "defines", "flags", "forbid_spills", "kernels"});
    manifest_.name = required_line(root, "name");
    if (const Node* schema = root.find("$schema")) document_.line(*schema);
    if (const Node* version = root.find("version")) manifest_.version = document_.line(*version);
    if (const Node* targets = root.find("targets")) {
      spelled(*targets, [&](const std::string& text) { manifest_.targets = parse_targets(text); });
    }
    Settings common;
    read_settings(root, common);
    add_from_command_line(additions_, common);
    const Node* kernels = document_.require(root, "kernels");
    if (kernels == nullptr || !document_.expect(*kernels, Type::array)) return;
    if (kernels->children.empty())
      document_.mistake(*kernels, "is empty: there is nothing to build.");
    if (!check_expansion(document_)) return;
    std::set<std::pair<std::string, std::string>> seen;
    std::map<std::string, size_t> first_of_module;
    for (const Node& node : kernels->children) {
      if (!document_.expect(node, Type::object)) continue;
      const KernelSpec& kernel = manifest_.kernels.emplace_back(read_kernel(node, common));
      if (!kernel.name.empty() && !seen.emplace(kernel.name, kernel.implementation).second) {
        document_.mistake(node, "the kernel '{}' is repeated. Give each its own `implementation`.",
                          kernel.label());
      }
      if (kernel.module.empty()) continue;
      const auto first = first_of_module.try_emplace(kernel.module, manifest_.kernels.size() - 1);
      check_module(*node.find("module"), kernel, manifest_.kernels[first.first->second]);
    }
  }

  // A module is one compile, so its entries differ only in what they take from it.
  void check_module(const Node& node, const KernelSpec& kernel, const KernelSpec& first) {
    const auto variants = [](const KernelSpec& each) {
      std::set<std::string> keys;
      for (const Params& params : each.variants) keys.insert(Variant{"", "", params}.key());
      return keys;
    };
    const std::pair<bool, const char*> agreements[] = {
        {kernel.source.lexically_normal() == first.source.lexically_normal(), "`source`"},
        {variants(kernel) == variants(first), "`matrix`"},
        {kernel.targets.text() == first.targets.text(), "`targets`"},
        {kernel.cuda.text() == first.cuda.text(), "`cuda`"},
        {kernel.depends == first.depends, "`depends`"},
        {kernel.settings == first.settings, "folders, macros and flags"}};
    for (const auto& [agrees, what] : agreements) {
      if (agrees) continue;
      document_.mistake(node, "'{}' is in this module too, so both need the same {}.",
                        first.label(), what);
    }
  }

  void read_compiler(const Node& node, KernelSpec& kernel) {
    if (const Node* compiler = node.find("compiler")) {
      const std::string name = document_.line(*compiler);
      if (name == "triton") {
        kernel.compiler = CompilerKind::triton;
      } else if (name != "nvcc" && compiler->type == Type::string) {
        document_.mistake(*compiler, "there is no compiler '{}'. Write nvcc or triton.", name);
      }
    }
    const bool triton = kernel.compiler == CompilerKind::triton;
    for (const std::string& key :
         split(triton ? "module cuda flags pre_include" : "signature options", " ")) {
      if (const Node* found = node.find(key)) {
        document_.mistake(*found, "is for entries whose `compiler` is {}.",
                          triton ? "nvcc" : "triton");
      }
    }
    kernel.signature = named_texts(node, "signature");
    kernel.options = named_texts(node, "options");
  }

  std::map<std::string, std::string> named_texts(const Node& node, std::string_view key) {
    std::map<std::string, std::string> texts;
    for (const Node& item : document_.children(node, key, Type::object)) {
      if (!is_identifier(item.key)) document_.mistake(item, "'{}' is not an identifier.", item.key);
      if (item.type == Type::string && item.text.empty()) document_.mistake(item, "is empty.");
      texts[item.key] = document_.scalar(item);
    }
    return texts;
  }

  KernelSpec read_kernel(const Node& node, const Settings& common) {
    document_.expect_keys(node,
                          {"name",        "implementation", "source",       "entry",
                           "matrix",      "targets",        "depends",      "constants",
                           "aliases",     "cuda",           "include_dirs", "external_include_dirs",
                           "pre_include", "defines",        "flags",        "forbid_spills",
                           "module",      "compiler",       "signature",    "options"});
    KernelSpec kernel;
    kernel.name = required_line(node, "name");
    if (const Node* found = node.find("implementation"))
      kernel.implementation = document_.line(*found);
    if (node.find("module") != nullptr) kernel.module = required_line(node, "module");
    read_compiler(node, kernel);
    kernel.entry = required_line(node, "entry");
    if (const Node* source = document_.require(node, "source")) kernel.source = file(*source);
    for (const Node& item : document_.children(node, "depends", Type::array)) {
      kernel.depends.push_back(file(item));
    }
    kernel.constants = named_texts(node, "constants");
    fill_in_aliases(node, kernel);
    if (const Node* targets = node.find("targets")) {
      spelled(*targets, [&](const std::string& text) { kernel.targets = parse_target_rule(text); });
    }
    if (const Node* cuda = node.find("cuda")) {
      spelled(*cuda, [&](const std::string& text) { kernel.cuda = VersionRule(text); });
    }

    // The kernel's own folders are searched first.
    if (kernel.compiler == CompilerKind::nvcc) kernel.settings = common;
    kernel.settings.forbid_spills = common.forbid_spills;
    kernel.settings.include_dirs.clear();
    kernel.settings.external_include_dirs.clear();
    read_settings(node, kernel.settings);
    std::ranges::copy(common.include_dirs, std::back_inserter(kernel.settings.include_dirs));
    std::ranges::copy(common.external_include_dirs,
                      std::back_inserter(kernel.settings.external_include_dirs));

    const Node* matrix = node.find("matrix");
    kernel.variants = matrix == nullptr ? std::vector<Params>(1)
                                        : expand_matrix(document_, *matrix, kernel.excluded);
    check_placeholders(node, kernel);
    return kernel;
  }

  // This comes before the fingerprint, so an alias changes neither the lock nor the cache.
  void fill_in_aliases(const Node& node, KernelSpec& kernel) {
    for (const Node& alias : document_.children(node, "aliases", Type::object)) {
      const std::string text = document_.scalar(alias);
      const auto is_alias = [&](const std::string& name) {
        return node.find("aliases")->find(name) != nullptr;
      };
      if (!is_identifier(alias.key)) {
        document_.mistake(alias, "'{}' is not an identifier.", alias.key);
      } else if (std::ranges::any_of(placeholders(text), is_alias)) {
        document_.mistake(alias, "uses an alias, but may use only axes. Write it out.");
      } else {
        const std::string mark = '{' + alias.key + '}';
        replace_all(kernel.entry, mark, text);
        for (auto& [name, expression] : kernel.constants) replace_all(expression, mark, text);
      }
    }
  }

  void read_settings(const Node& node, Settings& settings) {
    for (const Node& item : document_.children(node, "include_dirs", Type::array)) {
      settings.include_dirs.emplace_back(document_.line(item));
      if (item.type == Type::string)
        expect_existing(item, settings.include_dirs.back(), fs::file_type::directory);
    }
    for (const Node& item : document_.children(node, "external_include_dirs", Type::array)) {
      settings.external_include_dirs.emplace_back(document_.line(item));
    }
    for (const Node& item : document_.children(node, "pre_include", Type::array)) {
      const std::string name = document_.line(item);
      if (item.type == Type::string &&
          (split(name, " ").empty() || name.find_first_of("\">") != std::string::npos))
        document_.mistake(item, "#include cannot name '{}'.", name);
      settings.pre_include.emplace_back(name);
    }
    for (const Node& item : document_.children(node, "defines", Type::object)) {
      add_define(document_, item, item.key, document_.scalar(item), settings);
    }
    const size_t listed = settings.include_dirs.size();
    read_flags(document_, document_.children(node, "flags", Type::array), settings);
    for (size_t i = listed; i < settings.include_dirs.size(); ++i) {
      expect_existing(*node.find("flags"), settings.include_dirs[i], fs::file_type::directory);
    }
    const Node* spills = node.find("forbid_spills");
    if (spills != nullptr && document_.expect(*spills, Type::boolean)) {
      settings.forbid_spills = spills->text == "true";
    }
  }

  void check_placeholders(const Node& node, const KernelSpec& kernel) {
    const auto check = [&](const Node* owner, const std::string& key, const std::string& text) {
      const Node* place = owner == nullptr ? nullptr : owner->find(key);
      const std::vector<std::string> used = placeholders(text);
      for (const std::string& name : std::set(used.begin(), used.end())) {
        const auto lacking = std::ranges::find_if(kernel.variants, [&](const Params& params) {
          return std::ranges::find(params, name, &Param::name) == params.end();
        });
        if (lacking == kernel.variants.end()) continue;
        std::vector<std::string> names;
        for (const Param& param : *lacking) names.push_back(param.name);
        document_.mistake(place == nullptr ? node : *place,
                          "{{{0}}} is not an axis of {1}.{2} For C++ braces, write {{ {0} }}.",
                          name, Variant{kernel.name, kernel.implementation, *lacking}.label(),
                          suggestion(name, names));
      }
    };
    check(&node, "entry", kernel.entry);
    for (const auto& [name, text] : kernel.constants) check(node.find("constants"), name, text);
    for (const auto& [name, text] : kernel.settings.defines)
      check(node.find("defines"), name, text);
    for (const auto& [name, text] : kernel.signature) check(node.find("signature"), name, text);
    for (const auto& [name, text] : kernel.options) check(node.find("options"), name, text);
  }

  std::string required_line(const Node& object, std::string_view key) {
    const Node* node = document_.require(object, key);
    if (node == nullptr) return "";
    if (node->type == Type::string && split(node->text, " ").empty())
      document_.mistake(*node, "is empty.");
    return document_.line(*node);
  }

  fs::path file(const Node& node) {
    const size_t before = document_.mistake_count();
    fs::path path = document_.line(node);
    if (document_.mistake_count() == before) expect_existing(node, path, fs::file_type::regular);
    if (contains(path.filename().native(), "\"")) {
      document_.mistake(node, "#include cannot name a file with \" in its name. Rename it.");
    }
    return path;
  }

  void expect_existing(const Node& node, const fs::path& path, fs::file_type type) {
    const fs::path full = manifest_.folder / path;
    std::error_code ignored;
    if (fs::status(full, ignored).type() == type) return;
    std::vector<std::string> beside;
    for (const auto& entry : fs::directory_iterator(full.parent_path(), ignored)) {
      if (entry.status(ignored).type() != type) continue;
      beside.push_back(path.parent_path() / entry.path().filename());
    }
    std::ranges::sort(beside);
    document_.mistake(
        node, "there is no {} '{}'; paths are relative to the manifest.{}",
        type == fs::file_type::directory ? "folder" : "file", path.string(),
        contains(path.native(), "\\") ? " Write / for \\." : suggestion(path.native(), beside));
  }

  // Hands `parse` a scalar, or a list of them joined by commas, and notes what it throws.
  template <typename Parse>
  void spelled(const Node& node, const Parse& parse) {
    const size_t before = document_.mistake_count();
    std::string text = node.type == Type::array ? "" : document_.scalar(node);
    if (node.type == Type::array) {
      for (const Node& item : node.children)
        text += (text.empty() ? "" : ",") + document_.scalar(item);
    }
    try {
      if (document_.mistake_count() == before) parse(text);
    } catch (const Error& error) {
      document_.mistake(node, "{}", error.what());
    }
  }

  Document document_;
  const Additions& additions_;
  Manifest manifest_;
};

}  // namespace

std::vector<const KernelSpec*> Manifest::module_of(const KernelSpec& kernel) const {
  if (kernel.module.empty()) return {&kernel};
  std::vector<const KernelSpec*> members;
  for (const KernelSpec& each : kernels) {
    if (each.module == kernel.module) members.push_back(&each);
  }
  return members;
}

Manifest load_manifest(const fs::path& path, const Additions& additions) {
  return Reader(path, additions).read();
}

}  // namespace cubinet
