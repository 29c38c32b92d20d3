#include "cli/packing.hpp"

#include <algorithm>
#include <set>

#include "cli/common_options.hpp"
#include "cli/output.hpp"
#include "common/system/failure.hpp"
#include "common/system/resources.hpp"
#include "common/system/text.hpp"
#include "record/wording.hpp"
#include "select/trust.hpp"

namespace cubinet {

void KeyOptions::declare(OptionList& list) {
  list.add("--key", file, "Sign with the secret key in this file");
  list.add("--key-env", variable, "Sign with the secret key in the variable of this name")
      .excludes("--key");
}

std::optional<SecretKey> KeyOptions::read() const {
  if (!file.empty()) return SecretKey::from_file(file);
  if (!variable.empty()) return SecretKey::from_variable(variable);
  return std::nullopt;
}

void PackOptions::declare(OptionList& list) {
  list.add("-o,--output", output, "The archive to write").required();
  add_force(list, force);
  list.add("-j,--jobs", jobs, "Default: the cores available").at_most(4096);
  list.add("--max-size", max_size, "Fail if the archive is larger, as in 20M");
}

void PackOptions::declare_lock(OptionList& list) {
  list.add("--lock", lock, "Write the lock here too");
  add_trust(list, trust, "Have the lock accept").needs("--lock");
}

Lock read_lock(const std::string& path) {
  return naming(path, [&] { return Lock::parse(read_file(path)); });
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

void announce(const std::string& output, const Contents& contents, uint64_t size, bool json) {
  std::set<std::string> artifacts;
  for (const Entry& entry : contents.entries)
    artifacts.insert(entry.target + '\0' + entry.variant.key());
  if (json) {
    Json result{{"artifacts", artifacts.size()}, {"size", size}};
    if (!contents.parts.empty()) {
      result.update(
          {{"parts", contents.parts.size()}, {"entries", count_compiled(contents.cache_entries)}});
    }
    print_json(result);
  } else if (!contents.parts.empty()) {
    print_text(stdout, "{}: {}, {}\n", output,
               recording_text(contents.parts, contents.cache_entries), size_text(size));
  } else {
    print_text(stdout, "{}: {}, {}\n", output, counted(artifacts.size(), "artifact"),
               size_text(size));
  }
}

Packing::Packing(PackOptions options, std::vector<fs::path> inputs)
    : options_(std::move(options)),
      key_(options_.key.read()),
      trusted_(keys_for_lock(options_.trust, options_.lock)) {
  inputs.insert(inputs.end(), options_.trust.begin(), options_.trust.end());
  inputs.emplace_back(options_.key.file);
  if (options_.jobs == 0) options_.jobs = available_cores();
  Outputs outputs(inputs, options_.force);
  archive_ = outputs.claim(options_.output, kArchiveOutput);
  if (!options_.lock.empty()) lock_ = outputs.claim(options_.lock, kLockOutput);
  archive_->expect_writable();
  if (lock_) lock_->expect_writable();
}

void Packing::warn_of_dropped_signature(const Archive& input) const {
  if (!input.is_signed() || key_) return;
  warn(
      fmt::format("the signature of {} is dropped, since it does not hold for {}. Sign that with "
                  "`cubinet sign`.",
                  input.label(), options_.output));
}

uint64_t Packing::write(const Contents& contents, Lock lock, const Store* store) const {
  lock.trusted = trusted_;
  const PackedArchive archive(contents, options_.jobs, store, key_);
  archive.expect_at_most(options_.max_size.value_or(UINT64_MAX));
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
