#include "build/import/containers.hpp"

#include <ar.h>
#include <elf.h>

#include <charconv>

#include "build/import/bytes.hpp"
#include "build/import/zip.hpp"
#include "common/system/text.hpp"
#include "format/records.hpp"

namespace cubinet {
namespace {

constexpr std::string_view kThinArchive = "!<thin>\n";
constexpr std::string_view kZipMagic = "PK\3\4";

bool is_host_elf(std::string_view bytes) {
  const CheckedBytes elf{bytes, "ELF file"};
  return bytes.size() >= sizeof(Elf64_Ehdr) && bytes.starts_with(ELFMAG) &&
         bytes[EI_CLASS] == ELFCLASS64 && elf.at<Elf64_Ehdr>(0).e_machine != EM_CUDA;
}

// A member's name may be anything, but its path must stay below the container's.
fs::path plain_path(std::string_view name) {
  fs::path path;
  for (const std::string& part : split(name, std::string_view("/\0", 2)))
    path /= part == ".." || part == "." ? "_" : part;
  return path;
}

class Walker {
 public:
  explicit Walker(const std::function<void(const ContainedImage&)>& take) : take_(take) {}

  void wheel(std::string_view bytes) {
    for (const ZipMember& member : read_zip(bytes)) {
      const fs::path path = plain_path(member.name);
      if (member.name.ends_with('/') || (!is_image_name(path) && !is_container_name(path)))
        continue;
      within(member.name, [&] {
        const std::string content = member.unpack();
        if (is_container(content) || !is_image_name(path)) {
          binary(content, path);
          return;
        }
        if (content.size() > kMaxBlockBytes) stop("over the limit of {} MiB", kMaxBlockBytes >> 20);
        const auto kind = path.extension() == ".ptx" ? FatImage::Kind::ptx : FatImage::Kind::cubin;
        take_({path, path, {.kind = kind, .size = content.size(), .stored = content}});
      });
    }
  }

  // Anything else, such as a linker script named *.so, has no device code.
  void binary(std::string_view bytes, const fs::path& path) {
    fatbins_ = 0;
    if (bytes.starts_with(kThinArchive))
      stop("a thin archive, which only names its objects. Import those");
    if (bytes.starts_with(kFatbinMagic)) fatbins(bytes, path);
    if (bytes.starts_with(ARMAG)) library(bytes, path);
    if (is_host_elf(bytes)) object(bytes, path);
  }

  size_t unlinked = 0;

 private:
  template <typename Step>
  static void within(std::string_view member, const Step& step) {
    try {
      step();
    } catch (const Error& error) {
      stop("{}: {}", member, error.what());
    }
  }

  void library(std::string_view bytes, const fs::path& path) {
    const CheckedBytes file{bytes, "static library"};
    for (uint64_t at = SARMAG; at < bytes.size();) {
      const auto header = file.at<ar_hdr>(at);
      uint64_t size = 0;
      if (std::from_chars(header.ar_size, std::end(header.ar_size), size).ec != std::errc() ||
          std::string_view(header.ar_fmag, 2) != ARFMAG) {
        file.malformed();
      }
      const std::string_view member = file.part(at + sizeof header, size).all;
      if (is_host_elf(member))
        within(fmt::format("the object at byte {}", at), [&] { object(member, path); });
      at += sizeof header + size + size % 2;
    }
  }

  void object(std::string_view bytes, const fs::path& path) {
    const CheckedBytes file{bytes, "ELF file"};
    const auto header = file.at<Elf64_Ehdr>(0);
    if (header.e_shoff == 0) return;
    // With too many sections for the header's fields, the first section has their values.
    const auto first = file.at<Elf64_Shdr>(header.e_shoff);
    const uint64_t count =
        header.e_shnum != 0 ? header.e_shnum : std::min<uint64_t>(first.sh_size, bytes.size());
    const CheckedBytes table = file.part(header.e_shoff, count * sizeof first);
    const auto section = [&](uint64_t index) { return table.at<Elf64_Shdr>(index * sizeof first); };
    const auto strings =
        section(header.e_shstrndx == SHN_XINDEX ? first.sh_link : header.e_shstrndx);
    const std::string_view names = file.part(strings.sh_offset, strings.sh_size).all;
    uint64_t claimed = 0;
    for (uint64_t index = 0; index < count; ++index) {
      const Elf64_Shdr each = section(index);
      if (each.sh_name > names.size()) file.malformed();
      const auto is_named = [&](const char* name) {
        return names.substr(each.sh_name).starts_with({name, std::strlen(name) + 1});
      };
      if (each.sh_type == SHT_NOBITS) continue;
      // A shared library has been linked, whatever relocatable code it kept.
      if (is_named("__nv_relfatbin") && header.e_type == ET_REL) ++unlinked;
      if (!is_named(".nv_fatbin")) continue;
      const std::string_view content = file.part(each.sh_offset, each.sh_size).all;
      claimed += content.size();
      if (claimed > bytes.size()) file.malformed();
      fatbins(content, path);
    }
  }

  void fatbins(std::string_view bytes, const fs::path& path) {
    for (const std::vector<FatImage>& images : read_fatbins(bytes)) {
      const fs::path origin = path / std::to_string(fatbins_++);
      for (size_t i = 0; i < images.size(); ++i) {
        const FatImage& image = images[i];
        if (image.kind == FatImage::Kind::other) {
          ++unlinked;
          continue;
        }
        const bool ptx = image.kind == FatImage::Kind::ptx;
        take_({fmt::format("{}.{}.{}_{}.{}", origin.string(), i, ptx ? "compute" : "sm",
                           image.capability, ptx ? "ptx" : "cubin"),
               origin, image});
      }
    }
  }

  const std::function<void(const ContainedImage&)>& take_;
  size_t fatbins_ = 0;  // in the current binary
};

}  // namespace

bool is_container_name(const fs::path& path) {
  const fs::path extension = path.extension();
  return extension == ".fatbin" || extension == ".o" || extension == ".a" || extension == ".so" ||
         extension == ".whl" || contains(path.filename().native(), ".so.");
}

bool is_image_name(const fs::path& path) {
  return path.extension() == ".cubin" || path.extension() == ".ptx";
}

bool is_container(std::string_view bytes) {
  return bytes.starts_with(kFatbinMagic) || bytes.starts_with(ARMAG) ||
         bytes.starts_with(kThinArchive) || bytes.starts_with(kZipMagic) || is_host_elf(bytes);
}

size_t for_each_image(std::string_view bytes,
                      const std::function<void(const ContainedImage&)>& take) {
  Walker walker(take);
  if (bytes.starts_with(kZipMagic)) {
    walker.wheel(bytes);
  } else {
    walker.binary(bytes, "");
  }
  return walker.unlinked;
}

}  // namespace cubinet
