#include "record/fleet/learner.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "common/archive/recording.hpp"
#include "common/archive/writer.hpp"
#include "common/system/failure.hpp"
#include "record/capture.hpp"
#include "record/fleet/checkpoint.hpp"
#include "record/origin.hpp"

namespace cubinet {
namespace {

constexpr std::chrono::seconds kRetryPause{60};
// A scan has reported every file that is older than this.
constexpr std::chrono::seconds kScanLag{5};

fs::path outbox_path(const Replay& replay, const Address& store) {
  return replay.folder().path().parent_path() /
         ("outbox-" + to_hex(store.identity()).substr(0, 12));
}

}  // namespace

Learner::Learner(Replay& replay, Address store, std::vector<std::string> command,
                 std::chrono::seconds timeout)
    : replay_(replay),
      store_(std::move(store)),
      command_(std::move(command)),
      timeout_(timeout),
      outbox_(outbox_path(replay, store_)) {}

std::vector<std::string> Learner::unsent() const {
  std::vector<std::string> names;
  for (const auto& [name, status] : list_tree(outbox_.root())) {
    if (is_learned_name(name)) names.push_back(name);
  }
  return names;
}

bool Learner::wait_for_batch(std::chrono::milliseconds patience) {
  if (!sender_alive_) return true;
  pollfd end{sender_alive_.get(), 0, 0};  // which waits for the other end to close
  if (poll(&end, 1, static_cast<int>(patience.count())) <= 0) return false;
  char packed = 0;
  has_lost_work_ |= read(sender_alive_.get(), &packed, 1) != 1;
  sender_alive_.reset();
  return true;
}

void Learner::pack_batch() {
  const Contents batch = capture(replay_, std::move(pending_), {}, {.jobs = 1, .is_running = true});
  for (uint32_t part = 0; part < batch.parts.size(); ++part) {
    Contents one = batch;
    keep_recorded(one, [&](const CacheEntry& entry) { return entry.part == part; });
    one.name = "learned";
    one.origins = {{describe_command(command_), static_cast<uint64_t>(time(nullptr))}};
    const fs::path packed = outbox_.path() / fmt::format("packed-{}", getpid());
    PackedArchive(one, 1, nullptr).write(packed);
    const fs::path named = outbox_.root() / learned_name(Archive(Storage::file(packed)));
    fs::create_directories(named.parent_path());
    fs::rename(packed, named);
  }
}

void Learner::start_batch() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) io_failure("learn into", store_.label());
  sender_alive_.reset(ends[0]);
  const Descriptor alive(ends[1]);
  sender_ = fork();
  if (sender_ < 0) io_failure("learn into", store_.label());
  if (sender_ > 0) {
    if (has_compiled_) pending_.clear();
    is_compile_pending_ = false;
    next_try_ = std::chrono::steady_clock::now() + kRetryPause;
    return;
  }
  try {
    if (has_compiled_) pack_batch();
    write_all(alive.get(), "p", "a pipe");
    if (const std::vector<std::string> names = unsent(); !names.empty())
      open_storage(store_, std::chrono::steady_clock::now() + timeout_)->put(names, outbox_.root());
  } catch (const std::exception& error) {
    warn(fmt::format("cannot learn into {}: {}. {}", store_.label(), error.what(),
                     unsent().empty() ? "" : "What was packed is kept, and is sent later."));
  }
  _exit(0);
}

void Learner::update(const std::vector<Finding>& findings) {
  for (const Finding& finding : findings) {
    // A JIT may have added to an entry that is still waiting.
    std::erase_if(pending_, [&](const Finding& earlier) {
      return earlier.jit == finding.jit &&
             std::ranges::count(finding.entry.files, earlier.entry.files[0].path,
                                &RecordedFile::path) > 0;
    });
    pending_.push_back(finding);
    is_compile_pending_ |= finding.entry.kind != kData;
  }
  has_compiled_ |= is_compile_pending_;
  if (!wait_for_batch({})) return;
  const bool is_due = std::chrono::steady_clock::now() >= next_try_;
  const bool has_data = has_compiled_ && !pending_.empty();
  if (!is_compile_pending_ && !has_lost_work_)
    write_checkpoint(replay_.folder(), std::chrono::system_clock::now() - kScanLag);
  if (is_compile_pending_ || (is_due && (has_data || !unsent().empty()))) start_batch();
}

void Learner::finish() {
  // Packing has no deadline of its own, and nor has a network file system.
  const auto wait = [&] {
    if (wait_for_batch(2 * timeout_)) return true;
    kill(sender_, SIGKILL);
    warn(fmt::format("cannot learn into {}: it took too long.", store_.label()));
    return false;
  };
  const bool was_sending = static_cast<bool>(sender_alive_);
  if (!wait()) return;
  if ((has_compiled_ && !pending_.empty()) || (!was_sending && !unsent().empty())) {
    start_batch();
    if (!wait()) return;
  }
  if (!has_lost_work_) write_checkpoint(replay_.folder(), std::chrono::system_clock::now());
}

}  // namespace cubinet
