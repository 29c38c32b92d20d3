#include "build/import/zip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

#include "build/import/bytes.hpp"

namespace cubinet {
namespace {

constexpr uint16_t kStored = 0;
constexpr uint16_t kDeflated = 8;
constexpr uint64_t kBestDeflateRatio = 1032;

// The offsets are those of the zip format's records.
struct Directory {
  uint64_t count;
  uint64_t offset;
};

Directory find_directory(const CheckedBytes& zip) {
  const size_t end = zip.all.rfind("PK\5\6");
  if (end == std::string_view::npos) zip.malformed();
  if (end < 20 || zip.part(end - 20, 4).all != "PK\6\7")
    return {zip.at<uint16_t>(end + 10), zip.at<uint32_t>(end + 16)};
  const CheckedBytes wide = zip.part(zip.at<uint64_t>(end - 12), 56);
  return {wide.at<uint64_t>(32), wide.at<uint64_t>(48)};
}

// In zip64, a field that is all ones has its value in the extra data, in this order.
void widen(const CheckedBytes& extra, std::initializer_list<uint64_t*> fields) {
  for (uint64_t at = 0; at + 4 <= extra.all.size(); at += 4 + extra.at<uint16_t>(at + 2)) {
    if (extra.at<uint16_t>(at) != 1) continue;
    uint64_t next = at + 4;
    for (uint64_t* field : fields) {
      if (*field != UINT32_MAX) continue;
      *field = extra.at<uint64_t>(next);
      next += sizeof(uint64_t);
    }
  }
}

}  // namespace

std::string ZipMember::unpack() const {
  if (method != kStored && method != kDeflated)
    stop("compressed with zip method {}, and not with deflate", method);
  if (size >= kMaxContainerBytes) stop("over the limit of {} GiB", kMaxContainerBytes >> 30);
  if (size / kBestDeflateRatio > stored.size()) stop("a damaged member of a zip file");
  std::string content(method == kStored ? stored : "");
  bool whole = content.size() == size;
  if (method == kDeflated) {
    content.resize(size);
    z_stream stream{};
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
    stream.next_in = reinterpret_cast<const Bytef*>(stored.data());
    stream.avail_in = stored.size();
    stream.next_out = reinterpret_cast<Bytef*>(content.data());
    stream.avail_out = size;
    whole = inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.avail_out == 0;
    inflateEnd(&stream);
  }
  if (!whole || crc32_z(0, reinterpret_cast<const Bytef*>(content.data()), size) != checksum)
    stop("a damaged member of a zip file");
  return content;
}

std::vector<ZipMember> read_zip(std::string_view bytes) {
  const CheckedBytes zip{bytes, "zip file"};
  auto [count, at] = find_directory(zip);
  std::vector<ZipMember> members;
  uint64_t claimed = 0;
  while (members.size() < count) {
    const CheckedBytes record = zip.part(at, 46);
    if (!record.all.starts_with("PK\1\2")) zip.malformed();
    const CheckedBytes name = zip.part(at + 46, record.at<uint16_t>(28));
    const CheckedBytes extra = zip.part(at + 46 + name.all.size(), record.at<uint16_t>(30));
    uint64_t size = record.at<uint32_t>(24);
    uint64_t stored_size = record.at<uint32_t>(20);
    uint64_t offset = record.at<uint32_t>(42);
    widen(extra, {&size, &stored_size, &offset});
    const CheckedBytes local = zip.part(offset, 30);
    const CheckedBytes stored =
        zip.part(offset + 30 + local.at<uint16_t>(26) + local.at<uint16_t>(28), stored_size);
    // Members that overlap could unpack to any size.
    claimed += stored_size;
    if (claimed > bytes.size()) zip.malformed();
    members.push_back(
        {name.all, stored.all, size, record.at<uint32_t>(16), record.at<uint16_t>(10)});
    at += 46 + name.all.size() + extra.all.size() + record.at<uint16_t>(32);
  }
  return members;
}

}  // namespace cubinet
