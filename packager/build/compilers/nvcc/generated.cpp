#include "build/compilers/nvcc/generated.hpp"

#include <algorithm>
#include <cubinet_fields.hpp>

#include "common/system/text.hpp"
#include "fields_source.hpp"

namespace cubinet {
namespace {

constexpr const char* kEntriesTable = "cubinet_entries";
constexpr const char* kConstantsTable = "cubinet_constants";

// A type's spelling is one letter, then the compiler's text and zeros. A longer text keeps its head
// and its tail, for a CUTLASS type can run to many kilobytes.
constexpr size_t kSpellingBytes = 160;
constexpr size_t kSpellingHead = 100;
// The letters of its fields follow.
constexpr size_t kTypeBytes = kSpellingBytes + cubinet_most_fields + 1;

// Every name here has the prefix, since the user's macros are in force.
constexpr const char* kSource = R"({pre_includes}#include "{source}"

template <typename cubinet_type>
constexpr long long cubinet_integer(cubinet_type cubinet_value) {{ return (long long)cubinet_value; }}
long long cubinet_integer(float) = delete;   // a constant must be an integer
long long cubinet_integer(double) = delete;  // a constant must be an integer
template <long long cubinet_number>
struct cubinet_constant {{ static const long long cubinet_value = cubinet_number; }};

extern "C" {{
__device__ const void* {entries_table}[] = {{
{entries}    0}};
__device__ long long {constants_table}[] = {{
{constants}    0}};
}}

#if __cplusplus >= 201402L
{fields_source}
struct cubinet_spelling {{ char cubinet_text[{type_bytes}]; }};
template <typename cubinet_type>
__host__ __device__ constexpr cubinet_spelling cubinet_spell() {{
  int cubinet_start = 0;
  while (__PRETTY_FUNCTION__[cubinet_start++] != '=') {{}}
  const int cubinet_size = (int)sizeof(__PRETTY_FUNCTION__) - 2 - cubinet_start;
  const int cubinet_cut = cubinet_size < {spelling_bytes} ? 0 : cubinet_size + 1 - {spelling_bytes};
  cubinet_spelling cubinet_result{{}};
  cubinet_result.cubinet_text[0] = "teTE"[(cubinet_cut ? 2 : 0) + (__is_enum(cubinet_type) ? 1 : 0)];
  for (int cubinet_at = 1; cubinet_at < cubinet_size - cubinet_cut; ++cubinet_at) {{
    cubinet_result.cubinet_text[cubinet_at] =
        __PRETTY_FUNCTION__[cubinet_start + cubinet_at + (cubinet_at < {spelling_head} ? 0 : cubinet_cut)];
  }}
  const cubinet_fields_of<cubinet_type> cubinet_letters{{}};
  for (int cubinet_at = 0; cubinet_letters.cubinet_text[cubinet_at] != 0; ++cubinet_at)
    cubinet_result.cubinet_text[{spelling_bytes} + cubinet_at] = cubinet_letters.cubinet_text[cubinet_at];
  return cubinet_result;
}}
template <typename... cubinet_types>
struct cubinet_signature {{
  cubinet_spelling cubinet_each[sizeof...(cubinet_types) + 1] = {{cubinet_spell<cubinet_types>()...}};
}};
template <typename... cubinet_types>
cubinet_signature<cubinet_types...> cubinet_signature_of(void (*)(cubinet_types...));
cubinet_signature<> cubinet_signature_of(...);

extern "C" {{
{signatures}}}
#endif
)";

std::string types_table(size_t kernel) { return fmt::format("cubinet_types_{}", kernel); }

std::string type_from(const std::string& spelling) {
  std::string type = spelling.substr(1, spelling.find('\0') - 1);
  if (std::isupper(spelling[0]) != 0) {
    const std::string head = type.substr(0, kSpellingHead - 1);
    const std::string tail = type.substr(head.size());
    type = contains(head, "<") && contains(tail, ">")
               ? head.substr(0, head.find('<') + 1) + "..." + tail.substr(tail.rfind('>'))
               : head + "..." + tail;
  }
  replace_all(type, "__nv_bool", "bool");
  replace_all(type, " *", "*");
  for (const std::string word : {"const", "volatile"}) replace_all(type, '*' + word, "* " + word);
  replace_all(type, "__restrict__", "");
  return std::tolower(spelling[0]) == 'e' ? "enum " + type : type;
}

// There are none if the source is older than C++14.
void read_argument_types(const PtxModule& module, size_t index, Compiled& kernel) {
  if (!module.defines(types_table(index))) return;
  std::string bytes;
  for (const std::string& byte : module.initialiser(types_table(index)))
    bytes += static_cast<char>(std::stoi(byte));
  bytes.append(kTypeBytes, '\0');  // PTX leaves out the last zeros
  for (size_t at = 0; at + kTypeBytes < bytes.size() && bytes[at] != 0; at += kTypeBytes) {
    kernel.argument_types.push_back(type_from(bytes.substr(at, kSpellingBytes)));
    kernel.argument_fields.emplace_back(&bytes[at + kSpellingBytes]);
  }
  if (std::ranges::all_of(kernel.argument_fields, &std::string::empty))
    kernel.argument_fields.clear();
}

}  // namespace

// The blank line keeps a value that ends in a backslash from swallowing the next macro.
std::string generated_defines(const Recipe& recipe) {
  std::string text;
  for (const auto& [name, value] : recipe.defines) {
    text += fmt::format("#define {} {}\n\n", name, value);
  }
  return text;
}

std::vector<std::string> table_names(size_t kernels) {
  std::vector<std::string> names{kEntriesTable, kConstantsTable};
  for (size_t i = 0; i < kernels; ++i) names.push_back(types_table(i));
  return names;
}

std::string generated_source(const Recipe& recipe, std::span<const Instance> instances) {
  std::string pre_includes;
  for (const std::string& header : recipe.sources->pre_includes())
    pre_includes += fmt::format("#include {}\n", header);
  std::string entries;
  std::string constants;
  std::string signatures;
  size_t count = 0;
  for (const Instance& instance : instances) {
    for (const EntryPoint& kernel : instance) {
      entries += fmt::format("    (const void*)({}),\n", kernel.entry);
      signatures += fmt::format("__device__ decltype(cubinet_signature_of(({}))) {}{{}};\n",
                                kernel.entry, types_table(count++));
      for (const auto& [name, expression] : kernel.constants) {
        constants += fmt::format("    cubinet_constant<cubinet_integer(({}))>::cubinet_value,\n",
                                 expression);
      }
    }
  }
  return fmt::format(kSource, fmt::arg("pre_includes", pre_includes),
                     fmt::arg("source", recipe.sources->source()),
                     fmt::arg("entries_table", kEntriesTable), fmt::arg("entries", entries),
                     fmt::arg("constants_table", kConstantsTable), fmt::arg("constants", constants),
                     fmt::arg("fields_source", kFieldsSource), fmt::arg("type_bytes", kTypeBytes),
                     fmt::arg("spelling_bytes", kSpellingBytes),
                     fmt::arg("spelling_head", kSpellingHead), fmt::arg("signatures", signatures));
}

std::vector<std::vector<Compiled>> read_tables(const PtxModule& module,
                                               std::span<const Instance> instances) {
  const std::vector<std::string> symbols = module.initialiser(kEntriesTable);
  const std::vector<std::string> bytes = module.initialiser(kConstantsTable);
  size_t next_kernel = 0;
  size_t next_byte = 0;
  const auto read = [&](const EntryPoint& wanted) {
    const size_t index = next_kernel++;
    if (index >= symbols.size() || !module.has_kernel(symbols[index])) {
      throw CompileFailure{fmt::format(
          "its entry, {}, is not a __global__ function defined in the source", wanted.entry)};
    }
    Compiled kernel{.symbol = symbols[index], .ptx_version = module.version()};
    read_argument_types(module, index, kernel);
    for (const auto& [name, expression] : wanted.constants) {
      uint64_t value = 0;
      for (int shift = 0; shift < 64; shift += 8, ++next_byte) {
        if (next_byte < bytes.size()) value |= (std::stoull(bytes[next_byte]) & 0xff) << shift;
      }
      kernel.constants.push_back({name, static_cast<int64_t>(value)});
    }
    if (kernel.constant("shared_memory").value_or(0) < 0)
      throw CompileFailure{"its shared_memory is negative"};
    return kernel;
  };
  std::vector<std::vector<Compiled>> kernels(instances.size());
  for (size_t i = 0; i < instances.size(); ++i) {
    for (const EntryPoint& wanted : instances[i]) kernels[i].push_back(read(wanted));
  }
  return kernels;
}

}  // namespace cubinet
