#include "build/import/fatbin.hpp"

#include <lz4.h>
#include <zstd.h>

#include <memory>

#include "build/import/bytes.hpp"
#include "format/records.hpp"

namespace cubinet {
namespace {

struct FileHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_size;
  uint64_t size;  // of the images that follow
};

struct ImageHeader {
  uint16_t kind;
  uint16_t version;
  uint32_t header_size;
  uint64_t padded_size;
  uint32_t compressed_size;
  uint32_t unused[2];
  uint32_t capability;
  uint64_t name;
  uint64_t flags;
  uint64_t reserved;
  uint64_t unpacked_size;
};
static_assert(sizeof(ImageHeader) == 64);

constexpr uint16_t kPtx = 1;
constexpr uint16_t kCubin = 2;
constexpr uint64_t kLz4 = 0x2000;
constexpr uint64_t kZstd = 0x8000;

FatImage image_of(const ImageHeader& header, const CheckedBytes& payload) {
  using Kind = FatImage::Kind;
  FatImage image{header.kind == kCubin ? Kind::cubin
                 : header.kind == kPtx ? Kind::ptx
                                       : Kind::other,
                 FatImage::Compression::none, header.capability, payload.all.size(), payload.all};
  if ((header.flags & (kLz4 | kZstd)) != 0) {
    image.compression =
        (header.flags & kZstd) != 0 ? FatImage::Compression::zstd : FatImage::Compression::lz4;
    image.stored = payload.part(0, header.compressed_size).all;
    image.size = header.unpacked_size;
  }
  if (std::max<uint64_t>(image.size, image.stored.size()) > kMaxBlockBytes) {
    stop("a fat binary with an image of {} bytes; the limit is {} MiB", image.size,
         kMaxBlockBytes >> 20);
  }
  // Refused now, since zstd may fill the whole buffer before it finds that the claim is false.
  if (image.compression == FatImage::Compression::zstd) {
    const uint64_t stated = ZSTD_getFrameContentSize(image.stored.data(), image.stored.size());
    if (stated < ZSTD_CONTENTSIZE_ERROR && stated != image.size) payload.malformed();
  }
  return image;
}

}  // namespace

std::string FatImage::unpack() const {
  std::string code(compression == Compression::none ? stored : "");
  if (compression != Compression::none) {
    // The size is only a claim. Memory that is not initialised costs nothing until it is written.
    const auto buffer = std::make_unique_for_overwrite<char[]>(size);
    const uint64_t written =
        compression == Compression::zstd
            ? ZSTD_decompress(buffer.get(), size, stored.data(), stored.size())
            : LZ4_decompress_safe(stored.data(), buffer.get(), static_cast<int>(stored.size()),
                                  static_cast<int>(size));
    if (written != size) stop("an image that does not decompress");
    code.assign(buffer.get(), size);
  }
  if (kind == Kind::ptx) code.resize(code.find_last_not_of('\0') + 1);
  return code;
}

std::vector<std::vector<FatImage>> read_fatbins(std::string_view bytes) {
  const CheckedBytes file{bytes, "fat binary"};
  std::vector<std::vector<FatImage>> fatbins;
  // A linker pads them with zeros.
  for (size_t start = 0;
       (start = bytes.find_first_not_of('\0', start)) != std::string_view::npos;) {
    const auto header = file.at<FileHeader>(start);
    if (!bytes.substr(start).starts_with(kFatbinMagic) || header.header_size < sizeof header)
      file.malformed();
    const CheckedBytes body = file.part(start + header.header_size, header.size);
    std::vector<FatImage>& images = fatbins.emplace_back();
    for (uint64_t at = 0; at < header.size;) {
      const auto image = body.at<ImageHeader>(at);
      if (image.header_size < sizeof image) file.malformed();
      images.push_back(image_of(image, body.part(at + image.header_size, image.padded_size)));
      at += image.header_size + image.padded_size;
    }
    start += header.header_size + header.size;
  }
  return fatbins;
}

}  // namespace cubinet
