// Reads a container's CPU quota.
#pragma once

#include <algorithm>
#include <climits>
#include <cmath>
#include <fstream>
#include <string>

namespace facesig {

// The cores that this process's Linux control groups allow it, rounded up; INT_MAX if unlimited.
inline int cpu_quota(const std::string& groups = "/proc/self/cgroup",
                     const std::string& root = "/sys/fs/cgroup") {
  double cores = INT_MAX;
  const auto apply = [&](std::istream& quotas, std::istream& periods) {
    double quota, period;  // "max" and -1 both mean no limit
    if (quotas >> quota && periods >> period && quota > 0 && period > 0) {
      cores = std::min(cores, std::ceil(quota / period));
    }
  };
  std::ifstream list(groups);
  for (std::string line; std::getline(list, line);) {  // id:controllers:path
    const size_t first = line.find(':'), second = line.find(':', first + 1);
    const std::string controllers = "," + line.substr(first + 1, second - first - 1) + ",";
    if (controllers != ",," && controllers.find(",cpu,") == std::string::npos) continue;
    // A limit on any ancestor counts, and a container may see its own group as the root.
    for (std::string path = line.substr(second + 1) + "/"; path.find('/') != std::string::npos;) {
      path.erase(path.rfind('/'));
      std::ifstream both(root + path + "/cpu.max");
      std::ifstream quota(root + "/cpu" + path + "/cpu.cfs_quota_us");
      std::ifstream period(root + "/cpu" + path + "/cpu.cfs_period_us");
      apply(both, both);
      apply(quota, period);
    }
  }
  return int(cores);
}

}  // namespace facesig
