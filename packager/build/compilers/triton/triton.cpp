// Triton, driven through drive.py. Every build imports each source once to learn its inputs, since
// only Python can tell which modules an import finds today.
#include <fmt/ranges.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <set>

#include "build/binary/elf.hpp"
#include "build/binary/ptx_interface.hpp"
#include "build/compilers/compiler.hpp"
#include "build/compilers/tools.hpp"
#include "build/compilers/triton/types.hpp"
#include "build/source/python_imports.hpp"
#include "common/system/text.hpp"
#include "observer_script.hpp"
#include "triton_script.hpp"

namespace cubinet {
namespace {

using nlohmann::json;

// What importing one source read.
struct Imported {
  std::vector<fs::path> own;  // which the fingerprint must cover
  std::map<fs::path, Stamp> files;
  Digest tools{};
  Digest digest{};
};

struct TritonInputs : Compiler::Inputs {
  std::vector<std::string> files() const override { return names; }
  std::vector<std::string> names;
  const Imported* imported = nullptr;
};

fs::path source_of(const Recipe& recipe) {
  return recipe.sources->resolve(recipe.sources->source());
}

json request_for(const char* step, const Recipe& recipe) {
  const PythonModule module = module_at(source_of(recipe));
  json request{{"step", step},
               {"module", module.name},
               {"source", module.file.string()},
               {"folders", json::array({module.root.string()})},
               {"external", json::array()}};
  for (const Sources::Link& link : recipe.sources->links()) {
    if (link.searched)
      request[link.external ? "external" : "folders"].push_back(link.folder.string());
  }
  return request;
}

std::set<std::string> names_of(const std::vector<std::string>& settings) {
  std::set<std::string> names;
  for (const std::string& setting : settings) names.insert(setting.substr(0, setting.find('=')));
  return names;
}

// The names of the user's variables that a child with this environment does not get.
std::set<std::string> withheld_from(const std::vector<std::string>& environment) {
  std::vector<std::string> settings;
  for (char** setting = environ; *setting != nullptr; ++setting) settings.emplace_back(*setting);
  std::set<std::string> names = names_of(settings);
  const std::set<std::string> given = names_of(environment);
  std::erase_if(
      names, [&](const std::string& name) { return given.contains(name) || !is_identifier(name); });
  return names;
}

void expect_no_refusal(const json& answer) {
  if (answer.contains("refusal")) failed(answer["refusal"]);
}

Artifact artifact_of(const Recipe& recipe, const json& result, const fs::path& stem) {
  expect_no_refusal(result);
  if (result.contains("error")) {
    const Outcome outcome{.exit_code = 1, .log = result["error"]};
    suggest_exact_target(outcome, recipe.target);
    expect_success(outcome);
  }
  const std::string cubin = read_file(stem.string() + ".cubin");
  const std::string ptx = read_file(stem.string() + ".ptx");
  Compiled kernel;
  try {
    kernel = describe_cubin(cubin).kernels.at(0);
    const PtxModule module(ptx);
    kernel.ptx_version = module.version();
    add_launch_facts(kernel, result["metadata"], result["types"]);
    add_argument_flags(kernel, module);
  } catch (const Error& error) {
    failed(error.what());
  }
  for (const auto& [name, value] : result["constants"].items()) {
    if (kernel.constant(name))
      failed(fmt::format("Triton decides `{}`. Take it out of `constants`", name));
    kernel.constants.push_back({name, value});
  }
  std::ranges::sort(kernel.constants, {}, &Constant::name);
  kernel.spill_bytes = spill_bytes_in(result["log"]);
  kernel.debug = recipe.debug;
  return {{kernel}, recipe.target.ptx ? ptx : cubin, {}};
}

class Triton : public Compiler {
 public:
  explicit Triton(const CompilerContext& context)
      : options_(context.options),
        store_(context.store),
        snapshot_(context.snapshot),
        manifest_folder_(context.manifest_folder),
        variables_(values_of_variables(options_.variables)) {
    const std::string wanted = options_.python.empty() ? "python3" : options_.python;
    python_ = find_program(wanted).value_or("");
    if (python_.empty())
      stop("{} was not found. Give a Python that has Triton with --python.", wanted);
    try {
      version_ = ask({{"step", "identify"}}, Scratch().path()).at("version");
    } catch (const CompileFailure& failure) {
      stop("{} does not answer as Python 3.10 or later does. Give another with --python.\n{}",
           python_.string(), failure.log);
    }
    if (version_.empty())
      stop("{} has no Triton. Install it there, or give another Python with --python.",
           python_.string());
  }

  std::string name() const override { return "Triton " + version_; }
  std::vector<std::string> arguments() const override { return {"--python", python_}; }

  Recipe recipe(const KernelSpec& /*kernel*/, const Sources& sources, const Target& target,
                bool debug) const override {
    return {&sources, target, {}, {}, debug, debug};
  }
  bool batches_across_defines() const override { return true; }

  SharedInputs inputs(const Recipe& recipe) override {
    const Sources& sources = *recipe.sources;
    const auto made = std::make_shared<TritonInputs>();
    made->imported = &imported(recipe);
    const fs::path folder = fs::canonical(sources.links()[0].folder);
    expect_locked(made->imported->own, sources);
    Hasher contents;
    for (const auto& [file, digest] : sources.closure()) {
      made->names.push_back(sources.links()[0].name / file.lexically_relative(folder));
      // A source's digest ignores line ends, which may matter in data.
      contents.add(made->names.back()).add(digest);
      if (file.extension() != ".py") contents.add(binary_digest(file, store_));
    }
    for (const auto& [file, stamp] : made->imported->files) {
      if (!sources.closure().contains(snapshot_.real_path(file))) made->names.push_back(file);
    }
    Hasher key;
    key.add(kTritonScript)
        .add(kObserverScript)
        .add(made->imported->tools)
        .add(made->imported->digest)
        .add(recipe.target.name());
    // Line information has absolute paths.
    key.add(recipe.debug ? folder.native() : "release");
    key.add(contents.finish());
    made->key = key.finish();
    made->output = made->imported->digest;
    return made;
  }

  SharedInputs known_inputs(const Recipe& recipe) override {
    try {
      return inputs(recipe);
    } catch (const CompileFailure&) {
      return nullptr;
    }
  }

  std::map<std::string, std::string> describe_key(const Recipe& recipe,
                                                  const std::vector<std::string>& files) override {
    std::map<std::string, std::string> parts{{"toolkit", name()},
                                             {"profile", recipe.debug ? "debug" : "release"}};
    for (const std::string& file : files) {
      const Snapshot::File* found = file.starts_with('/') ? snapshot_.system_file(file)
                                                          : snapshot_.source(path_of(recipe, file));
      parts["file " + file] = found == nullptr ? "absent" : to_hex(found->digest);
    }
    return parts;
  }

  fs::path path_of(const Recipe& recipe, const std::string& file) const override {
    return recipe.sources->resolve(file);
  }

  std::string command_text(const Recipe& recipe) const override {
    return "triton.compile for " + recipe.target.name();
  }

  Started start(const Recipe& recipe, const SharedInputs& inputs,
                std::span<const Instance> instances, uint64_t& peak_memory) override {
    const auto scratch = std::make_shared<const Scratch>();
    const json answer = compile(recipe, instances, scratch->path(), &peak_memory);
    for (const auto& [file, digest] : recipe.sources->closure()) {
      if (!snapshot_.unchanged(file)) edited(file);
    }
    const Imported& known = *static_cast<const TritonInputs&>(*inputs).imported;
    for (const auto& [file, stamp] : known.files) {
      if (Stamp::of(file) != stamp) edited(file);
    }
    Started started;
    // The manifest's expressions and constexpr functions run only now, and may read yet more.
    started.cacheable = !answer.at("probed").get<bool>();
    std::vector<fs::path> own;
    for (const json& read : answer.at("read")) {
      const fs::path file = read["file"].get<std::string>();
      if (read["own"]) own.push_back(file);
      started.cacheable &=
          known.files.contains(file) || recipe.sources->closure().contains(file.lexically_normal());
    }
    expect_locked(own, *recipe.sources);
    for (size_t i = 0; i < instances.size(); ++i) {
      started.variants.emplace_back(
          [&recipe, scratch, i, result = answer.at("variants").at(i)](std::string&) {
            return artifact_of(recipe, result, scratch->path() / std::to_string(i));
          });
    }
    return started;
  }

  std::string show(const Recipe& given, const Instance& instance, View view,
                   const Emit& emit) override {
    if (view == View::source) {
      emit("variant.py",
           fmt::format("# {}\n{}", variant_json(instance).dump(), read_file(source_of(given))));
      return "";
    }
    Recipe recipe = given;
    recipe.target.ptx = view == View::ptx;
    recipe.line_info |= view == View::sass;
    const Scratch scratch;
    const json answer = compile(recipe, {&instance, 1}, scratch.path(), nullptr);
    const Artifact artifact =
        artifact_of(recipe, answer.at("variants").at(0), scratch.path() / "0");
    if (view == View::ptx) {
      emit("variant.ptx", artifact.code);
      return fmt::format("{} registers, {} bytes spilled\n", artifact.kernels[0].registers,
                         artifact.kernels[0].spill_bytes);
    }
    emit("variant.sass", annotated_sass(answer.at("nvdisasm").get<std::string>(), artifact.code,
                                        options_.timeout_seconds,
                                        [](const std::string& file) { return fs::path(file); }));
    return "";
  }

 private:
  void expect_locked(const std::vector<fs::path>& files, const Sources& sources) const {
    const fs::path folder = fs::canonical(manifest_folder_);
    std::set<std::string> unlisted;
    for (const fs::path& file : files) {
      if (!sources.closure().contains(snapshot_.real_path(file)))
        unlisted.insert(file.lexically_normal().lexically_relative(folder));
    }
    if (unlisted.empty()) return;
    failed(fmt::format(
        "Python read {}, which no import statement in your sources names, so the lock would "
        "miss a change there. List {} in the kernel's `depends`",
        fmt::join(unlisted, ", "), unlisted.size() == 1 ? "it" : "them"));
  }

  static json variant_json(const Instance& instance) {
    const EntryPoint& kernel = instance.at(0);
    return {{"entry", kernel.entry},
            {"signature", kernel.signature},
            {"defines", kernel.defines},
            {"options", kernel.options},
            {"constants", kernel.constants}};
  }

  json compile(const Recipe& recipe, std::span<const Instance> instances, const fs::path& folder,
               uint64_t* peak_memory) const {
    Target real = recipe.target;
    real.ptx = false;
    json request = request_for("compile", recipe);
    request.update({{"capability", real.capability},
                    {"target", real.name()},
                    {"lines", recipe.line_info},
                    {"variants", json::array()}});
    for (const Instance& instance : instances)
      request["variants"].push_back(variant_json(instance));
    return ask(std::move(request), folder, peak_memory);
  }

  // Triton's own variables are not passed on, and its cache is thrown away. GPUs are hidden, so
  // that an import means the same with one as without.
  json ask(json request, const fs::path& folder, uint64_t* peak_memory = nullptr) const {
    write_file(folder / "cubinet_drive.py", kTritonScript);
    write_file(folder / "cubinet_observe.py", kObserverScript);
    std::vector<std::string> environment{
        "LC_ALL=C.UTF-8",
        "CUDA_VISIBLE_DEVICES=",
        "PYTHONHASHSEED=0",
        "TMPDIR=" + folder.string(),
        "TRITON_CACHE_DIR=" + (folder / "cache").string(),
        "TRITON_DUMP_PTXAS_LOG=1",
        fmt::format("TRITON_DISABLE_LINE_INFO={:d}", !request.value("lines", false))};
    for (const char* variable : {"PATH", "HOME", "LD_LIBRARY_PATH"}) {
      if (const char* value = std::getenv(variable))
        environment.push_back(fmt::format("{}={}", variable, value));
    }
    // Python runs in another folder.
    if (const char* value = std::getenv("PYTHONPATH")) {
      std::vector<std::string> places = split(value, ":");
      for (std::string& place : places) place = fs::absolute(place);
      environment.push_back(fmt::format("PYTHONPATH={}", fmt::join(places, ":")));
    }
    environment.insert(environment.end(), variables_.begin(), variables_.end());
    request["passed"] = names_of(variables_);
    request["withheld"] = withheld_from(environment);
    write_file(folder / "request.json", request.dump());
    const Outcome outcome = run_tool({{python_, "-B", "cubinet_drive.py"},
                                      environment,
                                      folder,
                                      std::chrono::seconds(options_.timeout_seconds)});
    if (peak_memory != nullptr) *peak_memory = outcome.peak_memory;
    expect_success(outcome);
    json answer = json::parse(try_read_file(folder / "answer.json").value_or(""), nullptr, false);
    if (!answer.is_object()) failed("Python reported success, but gave no answer", outcome.log);
    expect_no_refusal(answer);
    return answer;
  }

  // Entries with the same source and folders share one import, or its failure.
  const Imported& imported(const Recipe& recipe) {
    const json request = request_for("inputs", recipe);
    std::unique_lock all(mutex_);
    Slot& slot = imports_[request.dump()];
    all.unlock();
    const std::lock_guard one(slot.mutex);
    if (!slot.imported && !slot.failure) {
      try {
        slot.imported = read_imports(request);
      } catch (const CompileFailure& failure) {
        slot.failure = failure;
      }
    }
    if (slot.failure) throw CompileFailure(*slot.failure);
    return *slot.imported;
  }

  Imported read_imports(const json& request) {
    const json answer = ask(request, Scratch().path());
    Imported found;
    Hasher tools;
    for (const fs::path file : answer.at("tools").get<std::vector<std::string>>())
      tools.add(file.extension() == ".py" ? read_file(file) : binary_digest(file, store_));
    for (const std::string& variable : variables_) tools.add(variable);
    found.tools = tools.finish();
    Hasher modules;
    modules.add(request["module"].get<std::string>()).add(answer.at("values").get<std::string>());
    for (const json& module : answer.at("sources")) {
      const fs::path file = module["file"].get<std::string>();
      modules.add(module["name"].get<std::string>());
      if (file.extension() != ".py") {
        modules.add(binary_digest(file, store_));
        continue;
      }
      const Snapshot::File* seen =
          module["own"] ? snapshot_.source(file) : snapshot_.system_file(file);
      if (seen == nullptr) edited(file);
      modules.add(seen->digest);
      found.files.emplace(file, seen->stamp);
      if (module["own"]) found.own.push_back(file);
    }
    for (const json& data : answer.at("data")) {
      const fs::path file = data["file"].get<std::string>();
      if (access(file.c_str(), R_OK) != 0) continue;  // so Python could not read it either
      found.files.emplace(file, Stamp::of(file));
      modules.add(data["name"].get<std::string>()).add(binary_digest(file, store_));
      if (data["own"]) found.own.push_back(file);
    }
    found.digest = modules.finish();
    return found;
  }

  struct Slot {
    std::mutex mutex;
    std::optional<Imported> imported;
    std::optional<CompileFailure> failure;
  };

  const ToolchainOptions& options_;
  const Store& store_;
  Snapshot& snapshot_;
  fs::path manifest_folder_;
  std::vector<std::string> variables_;
  fs::path python_;
  std::string version_;
  std::mutex mutex_;
  std::map<std::string, Slot> imports_;  // by request
};

}  // namespace

std::unique_ptr<Compiler> make_triton(const CompilerContext& context) {
  return std::make_unique<Triton>(context);
}

}  // namespace cubinet
