/* A C program on the shared library: loads the archives at a path and prints what it got. */
#include <cubinet.h>
#include <stdio.h>

int main(int argc, const char** argv) {
  cubinet_options options = {0};
  cubinet_profile profile = {0};
  cubinet_set* set = NULL;
  cubinet_status status;

  options.size = sizeof options;
  options.paths = argv + 1;
  options.path_count = (size_t)argc - 1;
  profile.size = sizeof profile;
  status = cubinet_open(&options, &set);
  if (status == CUBINET_OK) status = cubinet_preload(set, 0, NULL);
  if (status == CUBINET_OK) status = cubinet_get_profile(set, 0, &profile);
  if (status == CUBINET_OK) {
    printf("%zu cubins, %zu PTX\n", profile.cubins, profile.ptx);
  } else {
    puts(cubinet_last_error());
  }
  cubinet_close(set);
  return (int)status;
}
