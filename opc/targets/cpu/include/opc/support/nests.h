// How a nest of loops is shared out among threads.
#pragma once

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "../threads.h"
#include "quota.h"

namespace opc {
OPC_SUPPORT_NAMESPACE {

constexpr int max_threads = 256;
// Less work than this, in instructions, is done sooner than another thread can join in.
constexpr i64 threaded_work = 20000;
// The caller is asked whether to go on after about this much work.
constexpr i64 polled_work = i64(1) << 30;

inline i64 wanted_threads() {
  i64 count = 0;
  const char* digit = getenv("OPC_NUM_THREADS");
  for (; digit && *digit >= '0' && *digit <= '9' && count < max_threads; ++digit) count = 10 * count + *digit - '0';
  if (count > 0) return count;
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    return size_min(CPU_COUNT(&allowed), cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup"));
  }
#endif
  return sysconf(_SC_NPROCESSORS_ONLN);
}

struct Nest {
  const Loop* loops;
  int depth;
  Box box;
  const void* body;
  i64 first, steps[max_depth], inner[max_depth];
};

// Covers a range of the nest's steps, counted from its `first`, with few boxes.
inline void run_steps(const void* context, i64 next, i64 last) {
  const Nest& nest = *static_cast<const Nest*>(context);
  for (next += nest.first, last += nest.first; next < last;) {
    i64 begin[max_depth], end[max_depth], taken = 0;
    for (int d = 0; d < nest.depth; ++d) {
      const i64 first = next / nest.inner[d] % nest.steps[d];
      i64 steps = taken ? nest.steps[d] : 1;
      if (!taken && next % nest.inner[d] == 0 && last - next >= nest.inner[d]) {
        steps = size_min((last - next) / nest.inner[d], nest.steps[d] - first);
        taken = steps * nest.inner[d];
      }
      begin[d] = first * nest.loops[d].step;
      end[d] = size_min((first + steps) * nest.loops[d].step, nest.loops[d].extent);
    }
    nest.box(nest.body, begin, end);
    next += taken;
  }
}

void share_out(Call* call, i64 work, const Loop* loops, int depth, Box box, const void* body) {
  static constexpr i64 zeros[max_depth] = {};
  i64 extents[max_depth];
  bool is_one_step = true;
  for (int d = 0; d < depth; ++d) {
    if ((extents[d] = loops[d].extent) <= 0) return;
    is_one_step &= loops[d].extent <= loops[d].step;
  }
  if (is_one_step || work < threaded_work) return box(body, zeros, extents);
  Nest nest;
  nest.loops = loops, nest.depth = depth, nest.box = box, nest.body = body;
  i64 count = 1;
  for (int d = depth - 1; d >= 0; --d) {
    nest.inner[d] = count;
    count *= nest.steps[d] = (loops[d].extent + loops[d].step - 1) / loops[d].step;
  }
  // Long work goes in rounds. A round has a few steps for each core, or some would idle for much of it.
  const i64 round = work <= polled_work ? count : size_max(count / (work / polled_work), 4 * size_max(wanted_threads(), 1));
  for (nest.first = 0; nest.first < count && !call->has_failed(); nest.first += round) {
    call->executor(size_min(round, count - nest.first), run_steps, &nest);
    if (call->poll && (call->unpolled_work += size_min(work, polled_work)) >= polled_work) {
      call->unpolled_work = 0;
      if (call->poll()) call->fail(interrupted);
    }
  }
}

}
}  // namespace opc
