#include "support/stand_in/image.hpp"

#include <elf.h>

#include <cubinet.hpp>

#include <algorithm>
#include <cstring>
#include <sstream>

#include "build/binary/elf.hpp"

namespace stand_in {
namespace {

template <typename T>
T load(const char* bytes, size_t offset) {
  T value;
  std::memcpy(&value, bytes + offset, sizeof value);
  return value;
}

std::string_view after(std::string_view text, std::string_view marker) {
  const size_t at = text.find(marker);
  return at == std::string_view::npos ? "" : text.substr(at + marker.size());
}

int number_at(std::string_view text) {
  int value = 0;
  std::istringstream(std::string(text.substr(0, 9))) >> value;
  return value;
}

// `text` starts as "90a ..." does.
void read_target(std::string_view text, Image& image) {
  image.capability = number_at(text);
  const size_t end = text.find_first_not_of("0123456789");
  if (end < text.size() && (text[end] == 'a' || text[end] == 'f')) image.suffix = text[end];
}

// The driver is given no size, so it trusts the headers as this does.
Image read_cubin(const char* code) {
  const auto header = load<Elf64_Ehdr>(code, 0);
  const std::string_view bytes(code,
                               std::max(header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr),
                                        header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr)));
  Image image;
  for (const cubinet::Compiled& kernel : cubinet::read_cubin(bytes)) {
    image.kernels[kernel.symbol] = {kernel.argument_sizes, kernel.static_shared, kernel.registers};
  }
  if (header.e_ident[EI_ABIVERSION] < 8) {
    image.capability = static_cast<int>(header.e_flags & 0xff);
    image.suffix = (header.e_flags & 0x800) != 0 ? "a" : "";
  } else {
    read_target(after(bytes, "-arch sm_"), image);
  }
  image.driver_needed = 1000 * number_at(after(bytes, "tools, release "));

  const auto section = [&](size_t i) {
    return load<Elf64_Shdr>(code, header.e_shoff + i * sizeof(Elf64_Shdr));
  };
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr table = section(i);
    for (size_t at = 0; table.sh_type == SHT_SYMTAB && at < table.sh_size; at += table.sh_entsize) {
      const auto symbol = load<Elf64_Sym>(code, table.sh_offset + at);
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC || symbol.st_size == 0) continue;
      image.global_sizes[code + section(table.sh_link).sh_offset + symbol.st_name] = symbol.st_size;
    }
  }
  return image;
}

// The name and size in a declaration such as ".param .align 8 .b8 name[24]".
std::pair<std::string, uint32_t> read_declaration(const std::string& text) {
  std::istringstream words(text.substr(0, text.find_first_of("=;,)")));
  uint32_t size = 0;
  std::string name;
  for (std::string word; words >> word; name = word) {
    if (word[0] == '.' && word.size() > 2 && number_at(word.substr(2)) > 0) {
      size = number_at(word.substr(2)) / 8;
    }
  }
  const size_t bracket = name.find('[');
  if (bracket != std::string::npos) size *= number_at(name.substr(bracket + 1));
  return {name.substr(0, bracket), size};
}

std::optional<Image> read_ptx(std::string_view text) {
  Image image{.ptx = true};
  read_target(after(text, ".target sm_"), image);
  const auto version = after(text, ".version ");
  if (image.capability == 0 || version.empty()) return std::nullopt;
  const int major = number_at(version);
  const int minor = number_at(after(version, "."));
  image.driver_needed = 1000 * (major + 4) + 10 * (major == 8 && minor >= 6 ? minor + 1 : minor);

  std::istringstream lines{std::string(text)};
  Image::Kernel* open = nullptr;
  for (std::string line; std::getline(lines, line);) {
    if (const auto entry = after(line, ".entry "); !entry.empty()) {
      open = &image.kernels[std::string(entry.substr(0, entry.find('(')))];
    } else if (line.starts_with('{')) {
      open = nullptr;
    } else if (open != nullptr && !after(line, ".param ").empty()) {
      open->argument_sizes.push_back(read_declaration(line).second);
    } else if (line.starts_with('.') &&
               !(after(line, ".global ").empty() && after(line, ".const ").empty())) {
      image.global_sizes.insert(read_declaration(line));
    }
  }
  return image;
}

}  // namespace

std::optional<Image> Image::read(const void* code) {
  const auto* bytes = static_cast<const char*>(code);
  if (std::strncmp(bytes, ELFMAG, SELFMAG) != 0) return read_ptx(bytes);
  try {
    return read_cubin(bytes);
  } catch (const cubinet::Error&) {
    return std::nullopt;
  }
}

std::string Image::target() const {
  return (ptx ? "compute_" : "sm_") + std::to_string(capability) + suffix;
}

CUresult Image::check(int device, int driver) const {
  bool runs = device >= capability;
  if (suffix == "a" || (!ptx && (device == 87 || capability == 87))) {
    runs = device == capability;
  } else if (!ptx || suffix == "f") {
    runs = runs && device / 10 == capability / 10;
  }
  if (driver < driver_needed) {
    return ptx ? CUDA_ERROR_UNSUPPORTED_PTX_VERSION : CUDA_ERROR_INVALID_IMAGE;
  }
  if (!runs) return ptx ? CUDA_ERROR_INVALID_PTX : CUDA_ERROR_NO_BINARY_FOR_GPU;
  return CUDA_SUCCESS;
}

}  // namespace stand_in
