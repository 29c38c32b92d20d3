// The one place that decides what a path from the user may replace, and how it is written.
//
// A verb claims each path before it writes any, and before long work:
//
//   Outputs outputs(inputs, force);
//   const Output lock = outputs.claim(path, kLockOutput);
//   ...
//   lock.write(text);
//
// An input is never replaced. Any other file is replaced only if nothing is lost by that, or with
// --force. A file appears whole, behind any symbolic links and with its predecessor's permissions.
// A pipe, a device or an open descriptor is written to as it is.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "common/output/checksum.hpp"
#include "common/output/destination.hpp"
#include "common/output/kinds.hpp"

namespace cubinet {

class Output {
 public:
  // Whether each write adds to the earlier ones, as in a pipe, and does not replace them.
  bool is_stream() const { return is_stream_; }
  // Throws if the file could not be created. For use before long work.
  void expect_writable() const;
  void write(std::string_view bytes) const;

 private:
  friend class Outputs;
  friend class OutputWriter;

  Output(const fs::path& given, const OutputKind& kind);
  // The name to write to. Errors show it, so it is the user's own where that leads to the same
  // file.
  const fs::path& name() const { return destination_.via_link ? destination_.path : given_; }

  fs::path given_;
  const OutputKind* kind_;
  Destination destination_;
  bool is_stream_ = false;
  bool was_free_ = false;  // whether it was allowed only because nothing had its name
  std::shared_ptr<const Descriptor> descriptor_;  // a copy of the destination's, if it is one
};

// Writes an output piece by piece. A file does not appear until it is published.
class OutputWriter {
 public:
  explicit OutputWriter(const Output& output);
  void append(std::string_view bytes);
  void publish();

 private:
  const Output& output_;
  std::optional<NewFile> file_;
  std::optional<Checksum> checksum_;
  Descriptor stream_;
};

class Outputs {
 public:
  Outputs(const std::vector<fs::path>& inputs, bool force);

  // Throws if the path may not be written. `content`, if the verb knows it by now, gives the bytes
  // that will be written: a file that holds just those, or the start of them, may be replaced.
  Output claim(const fs::path& path, const OutputKind& kind,
               const std::function<std::string()>& content = {});

 private:
  std::set<std::pair<dev_t, ino_t>> inputs_;
  std::map<fs::path, const OutputKind*> claimed_;
  bool force_;
  std::shared_ptr<const Descriptor> stdout_;  // the real one, once results have been moved off it
};

}  // namespace cubinet
