// Each verb takes its options and returns the exit status. It knows nothing of the parser.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace cubinet {

struct ToolArguments {
  std::string nvcc;
  std::string host_compiler;
  std::string cache_dir;
  std::vector<std::string> variables;
  std::vector<std::string> cuda_include_dirs;
};

struct ProjectArguments {
  std::string manifest;
  std::vector<std::string> include_dirs;
  std::vector<std::string> external_include_dirs;
  std::vector<std::string> defines;
  std::string python;
  std::vector<std::string> targets;
  std::vector<std::string> usage;
  std::string profile = "release";
  std::string launcher;
  std::optional<std::string> shard;
  unsigned timeout = 1800;
  ToolArguments tools;
};

// Where and how an archive is written.
struct PackArguments {
  std::string output;
  std::string lock;
  std::vector<std::string> trust;  // the files of the keys for the lock
  std::string key_file;            // this or the next gives the key that signs it
  std::string key_variable;
  unsigned jobs = 0;
  uint64_t max_size = UINT64_MAX;
  bool force = false;
};

struct BuildArguments {
  ProjectArguments project;
  PackArguments pack;
  bool keep_going = false;
  bool verbose = false;
};

struct DumpArguments {
  ProjectArguments project;
  std::string kernel;
  std::optional<std::string> implementation;
  std::vector<std::string> params;
  std::string output;
  std::vector<std::string> show;
  bool force = false;
};

struct FilterArguments {
  std::string archive;
  std::vector<std::string> targets;
  std::vector<std::string> kernels;
  std::vector<std::string> usage;
};

// Of the set that an archive holds.
struct NamingArguments {
  std::optional<std::string> name;
  std::optional<std::string> version;
};

struct ImportArguments {
  std::string source;
  NamingArguments naming;
};

// A user's command, which follows "--".
struct CommandArguments {
  std::vector<std::string> words;
  std::string python;
  std::string cache_dir;
};

struct RecordArguments {
  CommandArguments command;
  std::string base;
  std::vector<std::string> folders;
  NamingArguments naming;
};

struct RunArguments {
  CommandArguments command;
  std::vector<std::string> archives;
  std::vector<std::string> trust;
  std::string misses;
  bool strict = false;
  bool allow_cold = false;
  bool force = false;
};

struct WheelArguments {
  std::vector<std::string> wheels;
  std::vector<std::string> inputs;  // what they were made from
  std::string folder;
  bool force = false;
};

// The archives and policy of a program's start-up.
struct StartArguments {
  std::vector<std::string> archives;
  std::string lock;
  std::vector<std::string> trust;
  std::vector<std::string> required;
  bool strict = false;
  bool allow_debug = false;
};

struct SelectArguments {
  StartArguments start;
  std::string capability;
  std::string driver;
  unsigned shared_memory_kb = 0;
};

int build(const BuildArguments& arguments, bool json);
int plan(const ProjectArguments& arguments, bool json);
int write_lock(const ProjectArguments& arguments, const std::vector<std::string>& trust,
               const std::string& output, bool force);
int dump(const DumpArguments& arguments);
int list(const std::string& archive, bool json);
int write_header(const std::string& archive, const std::string& output, const std::string& scope,
                 bool force);
int verify(const StartArguments& arguments, bool json);
int keygen(const std::string& name, bool force, bool json);
// In place, unless `pack` has an output.
int sign(const std::string& archive, const PackArguments& pack, bool json);
int extract(const std::string& archive, const std::string& folder, bool force, bool json);
int merge(const std::vector<std::string>& archives, const PackArguments& pack, bool json);
int filter(const FilterArguments& arguments, const PackArguments& pack, bool json);
int import_binaries(const ImportArguments& arguments, const PackArguments& pack, bool json);
int record(const RecordArguments& arguments, const PackArguments& pack, bool json);
int run_recorded(const RunArguments& arguments);
// For cubinet.replay(): prints the variables as JSON, and keeps the caches until stdin is readable.
int hold_caches(const RunArguments& arguments);
// For the script that stands in for Ninja.
int print_ninja_inputs();
int report(const std::string& archive, const std::string& output, bool markdown, bool force,
           bool json);
// For cubinet-wheel, whose outputs follow the same rules: copies its wheels into a folder.
int place_wheels(const WheelArguments& arguments);
int diff(const std::string& before, const std::string& after, bool json);
int select(const SelectArguments& arguments, bool json);
int load(const StartArguments& arguments, int device, bool json);
int cache(const std::string& folder, std::optional<uint64_t> max_size, bool json);
int doctor(const ToolArguments& tools, const std::string& python,
           const std::vector<std::string>& archives, bool json);

}  // namespace cubinet
