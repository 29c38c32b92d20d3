// What a machine offers to a command: its Python, its packages and its GPU. Each fact is found when
// it is first asked for.
#pragma once

#include "common/cache/store.hpp"
#include "format/recorded.hpp"
#include "record/python.hpp"

namespace cubinet {

// A Python package that some JIT's entries depend on.
struct Package {
  std::string name;
  std::vector<std::string> folders;        // below sys.path; the first that exists is the package
  std::vector<std::string> distributions;  // the names that installers know it by
  // A folder of headers that is read whole, for a JIT whose own key does not cover their content.
  std::string headers;
};

inline constexpr std::string_view kGpu = "GPU";
inline constexpr std::string_view kPython = "Python";
inline constexpr std::string_view kProcessor = "processor";

class Installation {
 public:
  // `store` keeps what is slow to find out.
  Installation(std::optional<fs::path> interpreter, const std::vector<Package>& packages,
               const Store& store)
      : interpreter_(std::move(interpreter)), packages_(packages), store_(store) {}

  const std::optional<fs::path>& interpreter() const { return interpreter_; }
  const Python& python();
  // Both are empty for a package that is not installed.
  fs::path folder(const std::string& package);
  std::string version(const std::string& package);

  // The present state of a package, kGpu, kPython or kProcessor. What is absent has no version.
  const Requirement& state(const std::string& name);

 private:
  const Package* find(const std::string& name) const;
  fs::path metadata_folder(const Package& package);
  std::string build_of(const Package& package);

  std::optional<fs::path> interpreter_;
  const std::vector<Package>& packages_;
  const Store& store_;
  std::optional<Python> python_;
  std::map<std::string, Requirement> states_;
};

}  // namespace cubinet
