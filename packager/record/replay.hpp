// The JITs' caches for one command, filled from the recordings that fit this machine, and the
// variables that point at them. Recording is the same with one archive or none, followed by packing
// what the command wrote.
#pragma once

#include "record/events.hpp"
#include "record/scan.hpp"

namespace cubinet {

enum class ReplayMode : uint8_t {
  shared,  // uses the machine's lasting caches, and leaves what is compiled there
  strict,  // uses new caches, so that all which the recordings lack is seen
  record,  // likewise, and keeps them until they have been packed
};

struct ReplayOptions {
  std::vector<std::string> archives;  // files, folders or addresses
  std::vector<std::string> folders;   // variables of further caches
  std::optional<fs::path> interpreter;
  std::string cache_dir;
  Trust trust;
  ReplayMode mode = ReplayMode::shared;
  std::chrono::seconds timeout{};     // for fetching from one source
  std::optional<Digest> learns_into;  // the identity of a store
  bool allows_absent = false;  // whether a path may lead to a recording that has not been made yet
  bool explains = false;       // whether the agent times the command's phases
};

// Whether this process runs under a replay that ensures all that `options` ask for.
bool is_inherited(const ReplayOptions& options);

class Replay {
 public:
  explicit Replay(const ReplayOptions& options);
  ~Replay();

  fs::path cache_folder() const { return home_.parent_path(); }
  const CacheFolder& folder() const { return folder_; }
  // Whether filling the caches has added to the cache folder for good.
  bool has_grown() const { return has_grown_ || fit_.has_grown; }
  const Fit& fit() const { return fit_; }
  const std::vector<Jit>& jits() const { return jits_; }
  const Environment& environment() const { return environment_; }
  Installation& installation() { return installation_; }
  const Supply& supply() const { return *supply_; }
  Scanner& scanner() { return *scanner_; }
  EventLog& events() { return *events_; }

  // Leaves the caches on the disk when this object goes.
  void keep() { is_kept_ = true; }

 private:
  void prepare(const ReplayOptions& options);
  void fill();

  fs::path home_;
  Store store_;
  Installation installation_;
  Fit fit_;
  std::vector<Jit> jits_;
  CacheFolder folder_;
  bool is_kept_;
  bool has_grown_ = false;
  Environment environment_;
  std::optional<Supply> supply_;
  std::optional<EventLog> events_;
  std::optional<Scanner> scanner_;
};

}  // namespace cubinet
