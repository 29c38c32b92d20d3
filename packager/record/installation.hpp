// What a machine offers to a command: its Python, its packages and its GPU. Each fact is found when
// it is first asked for.
#pragma once

#include "common/cache/store.hpp"
#include "common/system/child.hpp"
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

// The requirements that are not packages.
inline constexpr const char* kGpu = "GPU";  // its model
inline constexpr const char* kCapability = "compute capability";
inline constexpr const char* kPython = "Python";
inline constexpr const char* kProcessor = "processor";       // its architecture
inline constexpr const char* kCpuFeatures = "CPU features";  // its instruction sets
inline constexpr const char* kNvccFlags = "nvcc flags";      // those that variables add

class Installation {
 public:
  // `store` keeps what is slow to find out.
  Installation(std::optional<fs::path> interpreter, const std::vector<Package>& packages,
               const Store& store)
      : interpreter_(std::move(interpreter)), packages_(packages), store_(store) {}

  const std::optional<fs::path>& interpreter() const { return interpreter_; }
  const Python& python();
  // From now on, describes the Python that the command turned out to use.
  void use_python(const fs::path& interpreter, const std::string& search_path);
  // Both are empty for a package that is not installed.
  fs::path folder(const std::string& package);
  std::string version(const std::string& package);

  // The requirements for the distributions that read a cache's variable.
  std::vector<std::string> readers_of(const std::string& cache_variable);

  // The present state of a requirement. What is absent has no version.
  const Requirement& state(const std::string& name);
  // Covers the state of every requirement that a part could have.
  Digest digest();

 private:
  const Package* find(const std::string& name) const;
  fs::path metadata_folder(const Package& package);
  std::string build_of(const Package& package);

  std::optional<fs::path> interpreter_;
  std::string search_path_ = variable("PYTHONPATH");
  const std::vector<Package>& packages_;
  const Store& store_;
  std::optional<Python> python_;
  std::map<std::string, Requirement> states_;
};

}  // namespace cubinet
