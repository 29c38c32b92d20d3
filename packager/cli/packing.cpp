#include "cli/packing.hpp"

#include <algorithm>

#include "common/system/failure.hpp"
#include "common/system/resources.hpp"
#include "select/trust.hpp"

namespace cubinet {

Lock read_lock(const std::string& path) {
  return naming(path, [&] { return Lock::parse(read_file(path)); });
}

std::optional<SecretKey> secret_key_of(const PackArguments& arguments) {
  if (!arguments.key_file.empty()) return SecretKey::from_file(arguments.key_file);
  if (!arguments.key_variable.empty()) return SecretKey::from_variable(arguments.key_variable);
  return std::nullopt;
}

std::vector<PublicKey> keys_for_lock(const std::vector<std::string>& files,
                                     const std::string& path) {
  std::vector<PublicKey> keys = read_public_keys(files);
  std::ranges::sort(keys);
  keys.erase(std::ranges::unique(keys).begin(), keys.end());
  std::error_code absent;
  if (!keys.empty() || !fs::is_regular_file(path, absent)) return keys;
  try {
    if (!read_lock(path).trusted.empty()) {
      warn(path +
           " accepted only signed archives, and will now accept any. Give --trust to keep that.");
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it was no lock, so it had no keys
  }
  return keys;
}

void warn_of_dropped_signatures(const std::vector<std::string>& inputs, const std::string& output) {
  for (const std::string& input : inputs) {
    if (!naming(input, [&] { return Archive(Storage::file(input)).is_signed(); })) continue;
    warn(
        fmt::format("the signature of {} is dropped, since it does not hold for {}. Sign that with "
                    "`cubinet sign`.",
                    input, output));
  }
}

Packing::Packing(PackArguments arguments, std::vector<fs::path> inputs)
    : arguments_(std::move(arguments)),
      key_(secret_key_of(arguments_)),
      trusted_(keys_for_lock(arguments_.trust, arguments_.lock)) {
  inputs.insert(inputs.end(), arguments_.trust.begin(), arguments_.trust.end());
  inputs.emplace_back(arguments_.key_file);
  if (arguments_.jobs == 0) arguments_.jobs = available_cores();
  Outputs outputs(inputs, arguments_.force);
  archive_ = outputs.claim(arguments_.output, kArchiveOutput);
  if (!arguments_.lock.empty()) lock_ = outputs.claim(arguments_.lock, kLockOutput);
  archive_->expect_writable();
  if (lock_) lock_->expect_writable();
}

uint64_t Packing::write(const Contents& contents, Lock lock, const Store* store) const {
  lock.trusted = trusted_;
  const PackedArchive archive(contents, arguments_.jobs, store, key_);
  archive.expect_at_most(arguments_.max_size);
  // Both files are made ready before either replaces its predecessor. A stream cannot be taken back
  // and may wait for its reader, so the lock goes into one last.
  std::optional<OutputWriter> lock_file;
  if (lock_ && !lock_->is_stream()) lock_file.emplace(*lock_).append(lock.text());
  OutputWriter file(*archive_);
  archive.write_to([&](std::string_view bytes) { file.append(bytes); });
  file.publish();
  if (lock_file) {
    lock_file->publish();
  } else if (lock_) {
    lock_->write(lock.text());
  }
  return archive.size();
}

}  // namespace cubinet
