// Finds the device code in fat binaries, objects, libraries and wheels.
#pragma once

#include <functional>

#include "build/import/fatbin.hpp"
#include "common/system/files.hpp"

namespace cubinet {

// Whether a file is named as a container is: *.fatbin, *.o, *.a, *.so, *.so.N or *.whl.
bool is_container_name(const fs::path& path);
// Whether it is named *.cubin or *.ptx.
bool is_image_name(const fs::path& path);
// Whether it starts as a container does.
bool is_container(std::string_view bytes);

struct ContainedImage {
  fs::path path;    // below the container: "lib/ops.so/3.0.sm_90.cubin"
  fs::path origin;  // the same for the images of one fat binary: "lib/ops.so/3"
  FatImage image;   // its bytes last only for the call
};

// Calls `take` for each cubin and PTX module. Returns the number of pieces of device code that
// would have to be linked first. Throws if the container is damaged, naming the member.
size_t for_each_image(std::string_view bytes,
                      const std::function<void(const ContainedImage&)>& take);

}  // namespace cubinet
