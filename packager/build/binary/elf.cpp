#include "build/binary/elf.hpp"

#include <elf.h>

#include <cstring>
#include <map>
#include <regex>

#include "common/system/failure.hpp"

namespace cubinet {
namespace {

constexpr uint8_t kKernelSymbol = 0x10;  // in st_other
constexpr uint8_t kFormatWithPayload = 4;
constexpr uint8_t kFrameSize = 0x11;
constexpr uint8_t kStackSize = 0x12;
constexpr uint8_t kArgument = 0x17;
constexpr uint8_t kRegisters = 0x2f;
constexpr uint8_t kLargeArgument = 0x45;
constexpr uint8_t kExactTarget = 9;  // in .nv.compat
constexpr uint64_t kReservedShared = 1024;

[[noreturn]] void not_a_cubin() { stop("not a whole cubin"); }

std::string_view part(std::string_view bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) not_a_cubin();
  return bytes.substr(offset, size);
}

template <typename T>
T load(std::string_view bytes, uint64_t offset) {
  T value;
  std::memcpy(&value, part(bytes, offset, sizeof value).data(), sizeof value);
  return value;
}

std::string_view string_at(std::string_view table, uint64_t offset) {
  const size_t end = table.find('\0', offset);
  if (end == std::string_view::npos) not_a_cubin();
  return table.substr(offset, end - offset);
}

class Sections {
 public:
  explicit Sections(std::string_view bytes) : bytes_(bytes) {
    const auto header = load<Elf64_Ehdr>(bytes, 0);
    if (!bytes.starts_with(ELFMAG) || header.e_machine != EM_CUDA) not_a_cubin();
    part(bytes, header.e_phoff, uint64_t{header.e_phnum} * header.e_phentsize);
    const auto table = part(bytes, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
    const auto at = [&](size_t i) { return load<Elf64_Shdr>(table, i * sizeof(Elf64_Shdr)); };
    const auto names = part(bytes, at(header.e_shstrndx).sh_offset, at(header.e_shstrndx).sh_size);
    for (size_t i = 0; i < header.e_shnum; ++i) headers_[string_at(names, at(i).sh_name)] = at(i);
  }

  bool has(std::string_view name) const { return headers_.contains(name); }
  uint64_t size(std::string_view name) const { return has(name) ? headers_.at(name).sh_size : 0; }
  std::string_view content(std::string_view name) const {
    return has(name) ? part(bytes_, headers_.at(name).sh_offset, size(name)) : "";
  }

 private:
  std::string_view bytes_;
  std::map<std::string_view, Elf64_Shdr> headers_;
};

// Records are `u8 format, u8 attribute, u16 value`; in one format the value is a payload's length.
template <typename Visit>
void for_each_attribute(std::string_view info, const Visit& visit) {
  for (uint64_t at = 0; at < info.size(); at += 4) {
    if (load<uint8_t>(info, at) != kFormatWithPayload) continue;
    const auto payload = part(info, at + 4, load<uint16_t>(info, at + 2));
    visit(load<uint8_t>(info, at + 1), payload);
    at += payload.size();
  }
}

std::vector<uint32_t> cubin_argument_sizes(std::string_view info) {
  std::map<uint16_t, uint32_t> by_ordinal;
  for_each_attribute(info, [&](uint8_t attribute, std::string_view payload) {
    if (attribute != kArgument && attribute != kLargeArgument) return;
    const auto packed = load<uint32_t>(payload, 8);
    by_ordinal[load<uint16_t>(payload, 4)] =
        attribute == kArgument ? packed >> 18 : packed & 0xffff;
  });
  std::vector<uint32_t> sizes;
  for (const auto& [ordinal, size] : by_ordinal) {
    if (ordinal != sizes.size()) not_a_cubin();
    sizes.push_back(size);
  }
  return sizes;
}

// The first match in the note where ptxas leaves its version and options.
std::vector<std::string> noted(const Sections& sections, const std::regex& pattern) {
  constexpr size_t kSearched = 4096;
  const std::string note(sections.content(".note.nv.tkinfo").substr(0, kSearched));
  std::smatch parts;
  std::regex_search(note, parts, pattern);
  return {parts.begin(), parts.end()};
}

bool has_old_flags(const Elf64_Ehdr& header) { return header.e_ident[EI_ABIVERSION] <= 7; }

int capability_of(const Elf64_Ehdr& header) {
  return static_cast<int>((has_old_flags(header) ? header.e_flags : header.e_flags >> 8) & 0xff);
}

Target target_of(const Elf64_Ehdr& header, const Sections& sections) {
  bool exact = (header.e_flags & (has_old_flags(header) ? 0x800 : 0x8)) != 0;
  const auto compatibility = sections.content(".nv.compat");
  for (uint64_t at = 0; at < compatibility.size(); at += 4) {
    const auto value = load<uint16_t>(compatibility, at + 2);
    if (load<uint8_t>(compatibility, at) == kFormatWithPayload) {
      at += value;
    } else if (load<uint8_t>(compatibility, at + 1) == kExactTarget) {
      exact = value != 0;
    }
  }
  static const std::regex family(R"(-arch[ =]sm_\d{2,3}f)");
  const Target target{false, capability_of(header),
                      exact                             ? Target::Scope::exact
                      : noted(sections, family).empty() ? Target::Scope::plain
                                                        : Target::Scope::family};
  if (!Target::parse(target.name())) not_a_cubin();
  return target;
}

uint32_t toolkit_of(const Elf64_Ehdr& header, const Sections& sections) {
  static const std::regex release(R"(release (\d\d?)\.(\d\d?))");
  const auto parts = noted(sections, release);
  if (!parts.empty()) return 1000 * std::stoi(parts[1]) + 10 * std::stoi(parts[2]);
  return header.e_version / 10 * 1000 + header.e_version % 10 * 10;  // 129 for 12.9
}

}  // namespace

std::vector<Compiled> read_cubin(std::string_view bytes) {
  const Sections sections(bytes);
  // From sm_90 on, a kernel's section also counts the memory that the driver reserves.
  const uint64_t reserved = capability_of(load<Elf64_Ehdr>(bytes, 0)) >= 90 ? kReservedShared : 0;
  const auto symbols = sections.content(".symtab");
  std::map<uint64_t, Compiled> by_symbol;
  for (uint64_t index = 0; index < symbols.size() / sizeof(Elf64_Sym); ++index) {
    const auto symbol = load<Elf64_Sym>(symbols, index * sizeof(Elf64_Sym));
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || (symbol.st_other & kKernelSymbol) == 0)
      continue;
    Compiled& kernel = by_symbol[index];
    kernel.symbol = string_at(sections.content(".strtab"), symbol.st_name);
    kernel.argument_sizes = cubin_argument_sizes(sections.content(".nv.info." + kernel.symbol));
    kernel.static_shared =
        std::max(sections.size(".nv.shared." + kernel.symbol), reserved) - reserved;
  }
  for_each_attribute(
      sections.content(".nv.info"), [&](uint8_t attribute, std::string_view payload) {
        if (attribute != kRegisters && attribute != kFrameSize && attribute != kStackSize) return;
        const auto kernel = by_symbol.find(load<uint32_t>(payload, 0));
        const auto value = load<uint32_t>(payload, 4);
        if (kernel == by_symbol.end() || value == UINT32_MAX) return;
        uint32_t& field =
            attribute == kRegisters ? kernel->second.registers : kernel->second.stack_bytes;
        field = std::max(field, value);
      });
  std::vector<Compiled> kernels;
  kernels.reserve(by_symbol.size());
  for (auto& [index, kernel] : by_symbol) kernels.push_back(std::move(kernel));
  return kernels;
}

Binary describe_cubin(std::string_view bytes) {
  const Sections sections(bytes);
  const auto header = load<Elf64_Ehdr>(bytes, 0);
  if (header.e_type != ET_EXEC) stop("relocatable device code, which must be linked first");
  Binary binary{target_of(header, sections), read_cubin(bytes)};
  const uint32_t toolkit = toolkit_of(header, sections);
  for (Compiled& kernel : binary.kernels) {
    if (kernel.symbol.empty()) not_a_cubin();
    kernel.toolkit = toolkit;
    kernel.debug = sections.has(".nv_debug_info_reg_sass");
  }
  return binary;
}

}  // namespace cubinet
