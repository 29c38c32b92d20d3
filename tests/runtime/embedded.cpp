// The build puts the test data in the program, so that it runs anywhere as one file.
#include "runtime/embedded.hpp"

#define EMBED(name, file)                                                    \
  asm(".pushsection .rodata\n" #name "_begin:\n.incbin \"" file "\"\n" #name \
      "_end:\n"                                                              \
      ".popsection");                                                        \
  extern "C" const char name##_begin[], name##_end[];                        \
  std::string cubinet::test::name() { return {name##_begin, name##_end}; }

EMBED(built_archive, BUILT_FOLDER "/kernels.cubinet")
EMBED(built_lock, BUILT_FOLDER "/kernels.lock")
EMBED(format_1_archive, FIXTURE_FOLDER "/format-1.cubinet")
EMBED(format_1_lock, FIXTURE_FOLDER "/format-1.lock")
