// A program whose usage the tests record. It preloads everything, then makes each request:
//   workload ARCHIVE LOCK find:KERNEL:K... launch:KERNEL:INDEX...
#include <cubinet.h>

#include <cstdio>
#include <string>

#include "common/system/files.hpp"
#include "common/system/text.hpp"

namespace {

cubinet_status launch(cubinet_set* set, const std::string& name, size_t index) {
  cubinet_kernel* const* kernels = nullptr;
  size_t count = 0;
  if (const auto status = cubinet_list(set, 0, name.c_str(), &kernels, &count)) return status;
  const cubinet_launch_config config{.size = sizeof config, .grid = {1}, .block = {1}};
  const void* pointer = nullptr;
  const void* argument = &pointer;
  const size_t size = sizeof pointer;
  return cubinet_launch(kernels[index], &config, &argument, &size, 1);
}

}  // namespace

int main(int count, char** words) {
  const std::string lock = cubinet::read_file(words[2]);
  const cubinet_options options{
      .size = sizeof options, .lock = lock.c_str(), .paths = &words[1], .path_count = 1};
  cubinet_set* set = nullptr;
  if (cubinet_open(&options, &set) != 0 || cubinet_preload(set, 0, nullptr) != 0) {
    std::fputs(cubinet_last_error(), stderr);
    return 1;
  }
  for (int i = 3; i < count; ++i) {
    const auto parts = cubinet::split(words[i], ":");
    const cubinet_param param{"k", parts[2].c_str()};
    cubinet_kernel* found = nullptr;
    const cubinet_status status =
        parts[0] == "find" ? cubinet_find(set, 0, parts[1].c_str(), nullptr, &param, 1, &found)
                           : launch(set, parts[1], std::stoul(parts[2]));
    std::puts(status == 0 ? "ok" : "failed");
  }
  cubinet_close(set);
}
