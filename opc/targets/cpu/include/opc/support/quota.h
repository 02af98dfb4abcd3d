// How many CPUs the control groups of a process let it keep busy. More threads would spend the quota spinning.
#pragma once

#include <stdio.h>
#include <string.h>

#include "../sizes.h"

namespace opc {

// The leading numbers of the file `name` in `folder`, and how many there are.
inline int read_numbers(const char* folder, const char* name, long long* first, long long* second) {
  char path[1200];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE* const file = fopen(path, "re");
  if (!file) return 0;
  const int count = fscanf(file, "%lld %lld", first, second);
  fclose(file);
  return count;
}

// `groups` is the file that lists the process's groups, and `root` is where they are mounted.
inline i64 cpu_quota(const char* groups, const char* root) {
  i64 least = INT64_MAX;
  FILE* const file = fopen(groups, "re");
  if (!file) return least;
  for (char line[512], folder[1100]; fgets(line, sizeof line, file);) {
    line[strcspn(line, "\n")] = 0;
    const bool is_unified = strncmp(line, "0::", 3) == 0;
    const char* const group = strstr(line, ":/");
    if (!group || !(is_unified || strstr(line, ":cpu,") || strstr(line, ",cpu:") || strstr(line, ":cpu:"))) continue;
    snprintf(folder, sizeof folder, "%s%s%s/", root, is_unified ? "" : "/cpu", group + 1);
    // The limits of the groups around it hold too.
    for (char* end; (end = strrchr(folder + strlen(root), '/'));) {
      *end = 0;
      long long quota = 0, period = 0, unused;
      if (read_numbers(folder, "cpu.max", &quota, &period) < 2) {
        read_numbers(folder, "cpu.cfs_quota_us", &quota, &unused), read_numbers(folder, "cpu.cfs_period_us", &period, &unused);
      }
      if (quota > 0 && period > 0) least = size_min(least, (quota + period - 1) / period);
    }
  }
  fclose(file);
  return least;
}

}  // namespace opc
