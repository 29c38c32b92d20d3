#pragma once

#include <set>

#include "build/pipeline/progress.hpp"
#include "build/pipeline/project.hpp"
#include "build/pipeline/sharing.hpp"
#include "common/archive/writer.hpp"
#include "common/system/jobs.hpp"

namespace cubinet {

struct BuildOptions {
  unsigned jobs = 1;
  bool keep_going = false;
  bool verbose = false;
};

// Some of one unit's variants.
struct Batch {
  const Unit* unit = nullptr;
  std::vector<const Item*> items;
  Compiler::SharedInputs inputs;  // once it is to be compiled

  std::vector<Variant> variants() const;
};

struct Failure {
  Batch batch;  // all fail for the same reason
  CompileFailure cause;
};

// Gets each artifact of a project from the cache or the compiler. Call look_up(), then probe() and
// compile() with what it returns, and read the result from contents().
//
// Variants of one unit are compiled in batches, to share the time that their headers take. When a
// batch fails, the builder divides it to find the variants at fault, and lists those in failures().
class Builder {
 public:
  Builder(Project& project, const BuildOptions& options);

  // Takes what the cache has, and returns the rest.
  std::vector<Batch> look_up();
  // Throws if the toolchain cannot build these targets with these flags.
  void probe(const std::vector<Batch>& missing) const;
  void compile(std::vector<Batch> missing);

  size_t cached() const { return cached_; }
  size_t compiled() const { return compiled_; }
  const std::vector<Failure>& failures() const { return failures_; }
  const Contents& contents() const { return contents_; }
  const SharedGlobals& shared_globals() const { return shared_globals_; }
  // Notes what was built, for later misses to be explained against.
  void remember();

 private:
  Batch look_up(const Unit& unit, unsigned jobs);
  void list_inputs(std::vector<Batch>& missing);
  void run_batch(const Batch& batch, bool first_try);
  Compiler::Started gated_start(const Batch& batch);
  void isolate(const Batch& batch, const CompileFailure& cause, bool first_try);
  void finish(const Batch& one, const Compiler::Finish& step, bool cacheable);
  bool accept(const Unit& unit, const Item& item, const Artifact& artifact,
              const Compiler::SharedInputs& inputs, size_t& count);
  void report(Batch batch, CompileFailure cause);

  Project& project_;
  std::map<const KernelSpec*, std::string> externals_;  // as Entry has them
  BuildOptions options_;
  Spool spool_;
  JobPool pool_;
  MemoryGate gate_;
  std::optional<Progress> progress_;

  std::mutex mutex_;  // guards the rest
  Contents contents_;
  std::vector<Failure> failures_;
  std::map<std::pair<const KernelSpec*, Target>, std::pair<const Unit*, Compiler::SharedInputs>>
      used_inputs_;
  SharedGlobals shared_globals_;
  std::set<std::string> shown_logs_;
  size_t cached_ = 0;
  size_t compiled_ = 0;
};

}  // namespace cubinet
