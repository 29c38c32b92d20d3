// `cubinet extract`: writes each artifact or recorded file to a folder.
#include <algorithm>
#include <set>

#include "cli/output.hpp"
#include "cli/recorded.hpp"
#include "cli/verbs.hpp"
#include "common/archive/contents.hpp"
#include "common/output/outputs.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

struct ExtractOptions {
  std::string archive;
  std::string folder;
  bool force = false;
  bool json = false;

  void declare(OptionList& list) {
    add_json(list, json);
    list.add("archive", archive, "The archive").required();
    list.add("-o,--output", folder, "The folder to write to").required();
    add_force(list, force);
  }
};

// Readable, under 100 bytes, and made unique by a digest of the whole variant.
std::string file_name(const Entry& entry) {
  const auto plain = [](std::string text) {
    std::ranges::replace_if(
        text, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    return text;
  };
  return fmt::format("{}-{}.{}.{}", plain(entry.variant.label().substr(0, 60)),
                     to_hex(digest_of(entry.variant.key())).substr(0, 16),
                     plain(entry.target.substr(0, 13)),
                     entry.target.starts_with("compute_") ? "ptx" : "cubin");
}

// An archive may come from anyone, so its paths must stay inside the output folder.
fs::path checked_path(const std::string& text) {
  fs::path path(text);
  if (path.is_absolute() || contains(text, {"\0", 1}) ||
      std::ranges::count(path, fs::path("..")) > 0) {
    stop("the archive has a file at '{}', which leads out of the folder. Import it again.", text);
  }
  return path;
}

struct File {
  fs::path path;
  std::vector<uint32_t> blobs;
};

// The files to write, in the order in which they are stored. `listing` receives the verb's JSON.
std::vector<File> files_of(const Archive& archive, const fs::path& folder, Json* listing) {
  std::vector<std::set<fs::path>> names;
  for (uint32_t blob = 0; blob < archive.blob_count(); ++blob) {
    names.emplace_back();
    if (!archive.blob(blob).path.empty()) names[blob].insert(checked_path(archive.blob(blob).path));
  }
  for (const Entry* entry : archive.entries()) {
    const std::string& imported = archive.blob(entry->blob).path;
    const fs::path name = imported.empty() ? file_name(*entry) : imported;
    names[entry->blob].insert(name);
    if (listing == nullptr) continue;
    Json& row = (*listing)["artifacts"].emplace_back(artifact_json(entry->variant, entry->target));
    row["file"] = (folder / name).string();
  }
  std::vector<File> files;
  for (uint32_t blob = 0; blob < names.size(); ++blob) {
    for (const fs::path& name : names[blob]) files.push_back({folder / name, {blob}});
  }
  for (const auto& [name, entry, file] : files_to_extract(archive)) {
    files.push_back({folder / name, file->blobs});
    if (listing == nullptr) continue;
    (*listing)["recorded"].push_back({{"jit", name.begin()->string()},
                                      {"kind", entry->kind},
                                      {"kernel", entry->kernel},
                                      {"file", (folder / name).string()}});
  }
  return files;
}

int extract(const ExtractOptions& options) {
  const std::string& path = options.archive;
  const auto archive = naming(path, [&] { return std::make_unique<Archive>(Storage::file(path)); });
  if (const auto objection = Trust::of_environment().objection(*archive))
    stop("{} {}. {}", path, *objection, kTrustFix);
  const auto read = [&](uint32_t blob) {
    return naming(path, [&] { return archive->read(blob); });
  };
  Json listing{{"artifacts", Json::array()}};
  const std::vector<File> files = naming(
      path, [&] { return files_of(*archive, options.folder, options.json ? &listing : nullptr); });

  Outputs outputs({path}, options.force);
  std::vector<Output> claimed;
  claimed.reserve(files.size());
  for (const File& file : files) {
    claimed.push_back(outputs.claim(file.path, kCodeOutput, [&] {
      std::string content;
      for (const uint32_t blob : file.blobs) content += read(blob);
      return content;
    }));
  }
  for (size_t i = 0; i < files.size(); ++i) {
    OutputWriter writer(claimed[i]);
    for (const uint32_t blob : files[i].blobs) writer.append(read(blob));
    writer.publish();
  }
  if (options.json) {
    print_json(listing);
  } else {
    print_text(stdout, "{}: {}\n", options.folder, counted(files.size(), "file"));
  }
  return 0;
}

}  // namespace

Verb extract_verb() { return make_verb("extract", "Write each artifact to a file", extract); }

}  // namespace cubinet
