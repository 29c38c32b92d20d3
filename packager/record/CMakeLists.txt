add_library(cubinet_record STATIC
  capture.cpp fit.cpp gpu_model.cpp home.cpp installation.cpp jits/deep_gemm.cpp jits/flashinfer.cpp
  jits/humming.cpp jits/table.cpp jits/torch_compile.cpp jits/triton.cpp misses.cpp ninja.cpp
  placeholders.cpp python.cpp replay.cpp scan.cpp tools.cpp unpacked.cpp wording.cpp workspace.cpp)
target_link_libraries(cubinet_record PUBLIC cubinet_common PRIVATE PkgConfig::md)
