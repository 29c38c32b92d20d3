#include "common/output/kinds.hpp"

#include <algorithm>

#include "common/system/text.hpp"
#include "format/text.hpp"
#include "select/trust.hpp"

namespace cubinet {
namespace {

using namespace std::string_view_literals;

// Whether `start` begins with the signature but for two damaged bytes, or is a piece of it.
bool resembles(std::string_view start, std::string_view signature) {
  if (start.size() < signature.size()) return !start.empty() && signature.starts_with(start);
  size_t differing = 0;
  for (size_t i = 0; i < signature.size(); ++i) differing += start[i] != signature[i] ? 1 : 0;
  return differing <= 2;
}

std::string_view after(std::string_view text, std::string_view mark) {
  const size_t at = text.find(mark);
  return at == std::string_view::npos ? "" : text.substr(at + mark.size());
}

// The signature includes the format's version, whose zeros keep out text such as "CUBINET_PATH=".
// With the whole header lost, binary data under an archive's name is still taken for one.
bool is_archive(const fs::path& path, std::string_view start) {
  return resembles(start, "CUBINET\0\1\0\0\0"sv) ||
         (path.extension() == ".cubinet" && contains(start, "\0"sv) &&
          !start.starts_with("\177ELF"));
}

// Only the start counts, since a program's source may quote a lock.
bool is_lock(const fs::path& /*path*/, std::string_view start) {
  start = without_mark(start);
  if (start.starts_with("<<<<<<<")) start = after(start, "\n");  // a merge conflict
  return resembles(start, "cubinet-lock 1\nset ") || resembles(start, "cubinet-lock 1\r\nset ") ||
         start.starts_with("cubinet-lock 1") || start.starts_with("cubinet-lock 2");
}

bool is_report(const fs::path& /*path*/, std::string_view start) {
  const bool html = contains(start.substr(0, 512), "<title>cubinet report</title>");
  const std::string_view below_title = after(start, "\n\n");
  const bool markdown = start.starts_with("## ") &&
                        contains(below_title.substr(0, below_title.find('\n')), " packed into ");
  const bool json = start.starts_with("{\n  \"name\": ") && contains(start, "\n  \"unpacked\": ");
  return html || markdown || json;
}

bool is_header(const fs::path& /*path*/, std::string_view start) {
  return resembles(without_mark(start), "// Written by `cubinet header`");
}

bool is_misses(const fs::path& /*path*/, std::string_view start) {
  return resembles(start, "{\n  \"misses\": [");
}

bool is_metrics(const fs::path& /*path*/, std::string_view start) {
  return resembles(start, "# HELP cubinet_entries_supplied");
}

// A zip file whose first member is the package of a kernel wheel. Its name follows a 30-byte
// header.
bool is_wheel(const fs::path& /*path*/, std::string_view start) {
  constexpr size_t kHeader = 30;
  return start.size() > kHeader && resembles(start, "PK\3\4") &&
         resembles(start.substr(kHeader), "_cubinet_");
}

bool is_secret_key(const fs::path& /*path*/, std::string_view start) {
  return without_mark(start).starts_with(kSecretKeyPrefix);
}

bool is_public_key(const fs::path& /*path*/, std::string_view start) {
  return without_mark(start).starts_with(kPublicKeyPrefix);
}

}  // namespace

const OutputKind kArchiveOutput{"an archive", is_archive, true};
const OutputKind kLockOutput{"a lock", is_lock, true};
const OutputKind kReportOutput{"a report", is_report};
const OutputKind kHeaderOutput{"a header of launchers", is_header};
const OutputKind kMissesOutput{"a list of misses", is_misses};
const OutputKind kMetricsOutput{"a file of metrics", is_metrics};
const OutputKind kWheelOutput{"a kernel wheel", is_wheel, true};
const OutputKind kSecretKeyOutput{"a secret key", is_secret_key, true, true};
const OutputKind kPublicKeyOutput{"a public key", is_public_key, true};
const OutputKind kCodeOutput{"an unedited file that cubinet wrote", nullptr, true};

const OutputKind* kind_of(const fs::path& path, std::string_view start) {
  // An archive comes last, as it may be known by its name alone.
  for (const OutputKind* kind :
       {&kWheelOutput, &kLockOutput, &kReportOutput, &kHeaderOutput, &kMissesOutput,
        &kMetricsOutput, &kSecretKeyOutput, &kPublicKeyOutput, &kArchiveOutput}) {
    if (kind->recognises(path, start)) return kind;
  }
  return nullptr;
}

}  // namespace cubinet
