// Which parts of some recordings fit this machine.
#pragma once

#include <memory>
#include <set>

#include "common/archive/contents.hpp"
#include "record/home.hpp"
#include "record/jit.hpp"
#include "select/trust.hpp"

namespace cubinet {

// A part that fits, with its entries.
struct FittingPart {
  std::shared_ptr<const Archive> archive;
  const Part* part = nullptr;
  std::vector<const CacheEntry*> entries;
};

struct Skipped {
  std::string archive;
  std::vector<std::string> jits;  // none if the whole archive is skipped
  std::string reason;
  bool is_foreign = false;  // whether it is for other hardware, or for a JIT that is not installed

  std::string text() const;
};

struct Fit {
  std::vector<FittingPart> parts;  // in the order of the archives
  std::vector<Skipped> skipped;
  std::set<std::string> folders;        // the variables of all --folder parts, fitting or not
  std::set<std::string> distributions;  // the requirements of those parts that name one
  bool has_grown = false;               // whether a fetch has added to the cache folder

  std::vector<std::shared_ptr<const CacheFolder>> copies;  // of the sources, held against eviction

  // Whether any kernels fit. Bytecode alone does not spare a server its compiles.
  bool is_useful() const;
  // Why none do.
  std::vector<std::string> reasons() const;
  // What is worth a warning. A fleet's recording also has parts for its other kinds of machine.
  std::vector<Skipped> surprises() const;
};

// What differs between a part's requirements and this machine, or empty if the part fits.
std::string misfit(const Part& part, Installation& installation);

// Sorts the parts of archives into those that fit and those that are skipped.
class Fitter {
 public:
  Fitter(const Trust& trust, Installation& installation)
      : trust_(trust), installation_(installation) {}

  void add(const std::string& path);
  void add(const std::shared_ptr<const Archive>& archive);
  void skip(const std::string& archive, const std::string& reason);
  // Reads only the archive's directory. If the answer is no, the archive counts as skipped.
  bool is_worth_fetching(const Archive& head);
  Fit finish() && { return std::move(fit_); }

 private:
  void expect_recording(const Archive& archive) const;
  std::string clash(const Part& part, const std::string& archive);
  void skip_part(const std::string& archive, const Part& part, const std::string& reason);

  const Trust& trust_;
  Installation& installation_;
  Fit fit_;
  // For a JIT that is always given the recorded nvcc's version: that, and the archive that has it.
  std::map<std::string, std::pair<std::string, std::string>> nvcc_versions_;
};

}  // namespace cubinet
