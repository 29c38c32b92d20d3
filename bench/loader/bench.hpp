#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace cubinet::bench {

struct Subject {
  std::string path;
  std::string lock;  // its text; may be empty
};

inline double median_ms(std::vector<double> seconds) {
  std::ranges::sort(seconds);
  return 1e3 * seconds[seconds.size() / 2];
}

// Times opening an archive and selecting, as start-up does, for a 9.0 device. Needs no GPU.
void time_selecting(const Subject& subject);
// The same, on generated archives of growing size.
void time_selecting_at_scale();
// Times opening copies of an archive that have ever more signatures, with a trusted key.
void time_signatures(const std::string& label, const Subject& subject);
// Times preloading on device 0, against handing the same code from memory to the driver.
void time_preload(const Subject& subject);

}  // namespace cubinet::bench
