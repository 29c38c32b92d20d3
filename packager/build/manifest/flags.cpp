#include "build/manifest/flags.hpp"

#include <algorithm>

#include "common/system/text.hpp"

namespace cubinet {
namespace {

struct Refusal {
  std::string_view options;
  std::string_view advice;
};

constexpr Refusal kRefusals[] = {
    {"-arch --gpu-architecture -code --gpu-code -gencode --generate-code",
     "Name architectures in `targets`."},
    {"-rdc --relocatable-device-code -dc --device-c -dlink --device-link -dlto -ewp "
     "--extensible-whole-program --compile-only --compile-as-tools-patch -astoolspatch -dw "
     "--device-w --dlink-time-opt -lto --lto -r --relocatable-link -reloc-ptx --relocatable-ptx",
     "Each artifact is a whole module, so relocatable device code cannot be packed."},
    {"-o --output-file -odir --output-directory -c --compile -cubin --cubin -ptx --ptx -fatbin "
     "--fatbin -E --preprocess -x --x -M -MM -MD -MMD -MF -MT -dryrun --dryrun -run --run "
     "-cuda --cuda -ltoir --ltoir -optix-ir --optix-ir -link --link -lib --lib -e --entries "
     "--generate-dependencies-with-compile --generate-nonsystem-dependencies-with-compile "
     "-fdevice-syntax-only --fdevice-syntax-only",
     "cubinet chooses the compiler's inputs and outputs. Remove it."},
    {"-ccbin --compiler-bindir", "Use the command's --host-compiler."},
    {"-ldir --libdevice-directory -noprof --dont-use-profile -target-dir --target-directory",
     "It would swap a part of the toolkit unseen. Choose the toolkit with --nvcc."},
    {"-include --pre-include -imacros", "List the header in `pre_include`."},
    {"-isystem --system-include -iquote -idirafter", "List the folder in `include_dirs`."},
    {"-optf --options-file", "Its content could not be tracked. List the flags in the manifest."},
};

// The options in one argument, including those it forwards: -Xptxas=-g,-O0.
std::vector<std::string> options_in(const std::string& flag) { return split(flag, "=,"); }

bool has_option(const std::vector<std::string>& flags, std::string_view options) {
  const auto wanted = split(options, " ");
  return std::ranges::any_of(flags, [&](const std::string& flag) {
    const auto given = options_in(flag);
    return std::ranges::find_first_of(given, wanted) != given.end();
  });
}

// -Xptxas, --compiler-options and their kin, with the value standing apart.
bool forwards_next(const std::string& word) {
  return (word.starts_with("-X") || word.ends_with("-options")) && !contains(word, "=");
}

// The value of "-Dx", "-D x" or "--define-macro=x". Moves `index` past a value that stands apart.
std::optional<std::string> value_of(const std::vector<std::pair<std::string, const Node*>>& words,
                                    size_t& index, const std::string& brief,
                                    const std::string& full) {
  const std::string& word = words[index].first;
  if (word == brief || word == full) return index + 1 < words.size() ? words[++index].first : "";
  if (word.starts_with(full + '=')) return word.substr(full.size() + 1);
  if (word.starts_with(brief + '=')) return word.substr(brief.size() + 1);
  if (word.starts_with(brief)) return word.substr(brief.size());
  return std::nullopt;
}

// A list as nvcc reads it: commas separate, except between double quotes or after a backslash.
std::vector<std::string> items_of(std::string_view list, bool separate = true) {
  std::vector<std::string> items(1);
  bool quoted = false;
  for (size_t i = 0; i < list.size(); ++i) {
    quoted ^= list[i] == '"';
    if (list[i] == ',' && !quoted && separate) {
      items.emplace_back();
    } else {
      items.back() += list[list[i] == '\\' && i + 1 < list.size() ? ++i : i];
    }
  }
  std::erase(items, "");
  return items.empty() ? std::vector<std::string>(1) : items;
}

std::string bare_name(const std::string& macro) { return macro.substr(0, macro.find('(')); }

bool is_macro_name(const std::string& name) {
  return std::ranges::none_of(name, [](unsigned char c) { return c < ' '; }) &&
         is_identifier(bare_name(name)) && (!contains(name, "(") || name.ends_with(')'));
}

void undefine(const std::string& name, Settings& settings) {
  auto& defines = settings.defines;
  defines.erase(name);
  defines.erase(defines.lower_bound(name + '('), defines.lower_bound(name + ')'));
}

void add_defines(Document& document, const Node& node, const std::string& list,
                 Settings& settings) {
  std::vector<std::string> macros = items_of(list);
  // Where nvcc's pieces would not be macros, as in -DT=pair<int,int>, the commas are the value's.
  if (!std::ranges::all_of(macros, [](const std::string& macro) {
        return is_macro_name(macro.substr(0, macro.find('=')));
      })) {
    macros = items_of(list, false);
  }
  for (const std::string& macro : macros) {
    const size_t equals = macro.find('=');
    add_define(document, node, macro.substr(0, equals),
               equals == std::string::npos ? "1" : macro.substr(equals + 1), settings);
  }
}

// The compiler runs in a folder of its own, where such a path would name something else.
bool names_relative_path(const std::string& option) {
  for (const std::string_view start :
       {"-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros"}) {
    if (option.starts_with(start)) return option[start.size()] != '/';
  }
  return false;
}

void add_flag(Document& document, const Node& node, const std::string& flag, Settings& settings) {
  if (flag == "-rdc=false" || flag == "--relocatable-device-code=false") return;
  for (const Refusal& refusal : kRefusals) {
    if (!has_option({flag}, refusal.options)) continue;
    document.mistake(node, "the flag '{}' is not allowed. {}", flag, refusal.advice);
    return;
  }
  if (std::ranges::any_of(options_in(flag), [](const std::string& o) { return o[0] == '@'; })) {
    document.mistake(node, "'{}' names a file of flags, which is not tracked. List them here.",
                     flag);
    return;
  }
  if (std::ranges::any_of(options_in(flag), names_relative_path)) {
    document.mistake(
        node, "'{}' hands the host compiler a relative path. List the folder in `include_dirs`.",
        flag);
    return;
  }
  if (!is_shell_safe(flag)) {
    document.mistake(node,
                     "nvcc would pass '{}' through a shell. A flag may hold letters, digits and "
                     "_=+,.:/%- only; put other text in `defines`.",
                     flag);
    return;
  }
  settings.flags.push_back(flag);
}

}  // namespace

void add_define(Document& document, const Node& node, const std::string& name,
                const std::string& value, Settings& settings) {
  if (!is_macro_name(name)) document.mistake(node, "'{}' is not a macro name.", name);
  undefine(bare_name(name), settings);
  settings.defines[name] = value;
}

void read_flags(Document& document, const std::vector<Node>& list, Settings& settings) {
  std::vector<std::pair<std::string, const Node*>> words;
  for (const Node& node : list) {
    // "-Xptxas -O2" is two arguments, but the value of a -D or -I may have spaces.
    const std::string text = document.line(node);
    const bool whole = text.size() > 2 && text[2] != ' ' && !contains(text, " -") &&
                       (text.starts_with("-D") || text.starts_with("-I"));
    for (const std::string& word : split(text, whole ? "" : " ")) words.emplace_back(word, &node);
  }
  for (size_t i = 0; i < words.size(); ++i) {
    const Node& node = *words[i].second;
    const size_t first = i;
    if (i > 0 && forwards_next(words[i - 1].first)) {
      add_flag(document, node, words[i].first, settings);
    } else if (const auto macro = value_of(words, i, "-D", "--define-macro")) {
      add_defines(document, node, *macro, settings);
    } else if (const auto folders = value_of(words, i, "-I", "--include-path")) {
      for (std::string& folder : items_of(*folders)) {
        std::erase(folder, '"');
        settings.include_dirs.emplace_back(folder);
      }
    } else if (const auto names = value_of(words, i, "-U", "--undefine-macro")) {
      for (const std::string& name : items_of(*names)) undefine(name, settings);
      // nvcc gets it too, for the macros that the profile and the compiler define.
      for (size_t j = first; j <= i; ++j) add_flag(document, node, words[j].first, settings);
    } else {
      add_flag(document, node, words[i].first, settings);
    }
  }
  if (!words.empty() && forwards_next(words.back().first)) {
    document.mistake(*words.back().second, "the flag '{}' needs a value.", words.back().first);
  }
}

void add_from_command_line(const Additions& additions, Settings& settings) {
  for (const std::string& folder : additions.include_dirs) {
    if (!fs::is_directory(folder)) misuse("-I names {}, which is not a folder.", folder);
    settings.include_dirs.push_back(fs::absolute(folder));
  }
  for (const std::string& folder : additions.external_include_dirs)
    settings.external_include_dirs.push_back(fs::absolute(folder));
  for (const std::string& macro : additions.defines) {
    const size_t equals = macro.find('=');
    const std::string name = macro.substr(0, equals);
    if (!is_macro_name(name) || macro.find_first_of("\r\n") != std::string::npos)
      misuse("'{}' is not a macro. Write -D NAME or -D NAME=VALUE, on one line.", macro);
    undefine(bare_name(name), settings);
    settings.defines[name] = equals == std::string::npos ? "1" : macro.substr(equals + 1);
  }
}

bool asks_for_device_debug(const std::vector<std::string>& flags) {
  // To nvcc itself -g is for host code, but ptxas takes it as -G.
  for (size_t i = 0; i < flags.size(); ++i) {
    const std::string whole =
        i > 0 && forwards_next(flags[i - 1]) ? flags[i - 1] + '=' + flags[i] : flags[i];
    if (contains(whole, "ptxas") && has_option({whole}, "-g")) return true;
  }
  return has_option(flags, "-G --device-debug");
}

bool asks_for_line_info(const std::vector<std::string>& flags) {
  return has_option(flags, "-lineinfo --generate-line-info");
}

}  // namespace cubinet
