#pragma once

#include <mutex>
#include <string_view>

namespace cubinet {

// Reports on stderr: a bar on a terminal, and a plain line for each step anywhere else.
class Progress {
 public:
  explicit Progress(size_t total);
  ~Progress();
  void step(std::string_view what);
  // Text that stays, such as a compiler's warnings.
  void note(std::string_view text);

 private:
  void draw(std::string_view what) const;

  std::mutex mutex_;
  size_t total_;
  size_t done_ = 0;
  bool bar_;
};

}  // namespace cubinet
