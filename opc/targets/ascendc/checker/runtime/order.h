// Which instructions of a core are known to be over before another starts.
//
// Instructions run here one after another, but a device runs each pipe on its own. So each pipe has a vector
// clock, which only flags, queues and barriers advance, and an access must be ordered after those it
// conflicts with.
#pragma once

#include <array>
#include <optional>

#include "report.h"

namespace checker {

// An instruction: a serial number, times PIPES, plus its pipe. 0 is none.
using Stamp = uint32_t;
// For each pipe, the last instruction that is known to be over.
using Clock = std::array<Stamp, PIPES>;

// What may be left to the device compiler: nothing, the barriers between vector instructions, or those and
// every flag to or from the scalar pipe.
enum class Sync { EXPLICIT, PIPES, AUTO };
inline Sync sync_mode = Sync::EXPLICIT;

std::string event_name(Pipe from, Pipe to);

class Order {
 public:
  static constexpr int EVENT_IDS = 8;
  struct Event {
    std::optional<Clock> signal;
    Call set_by;
    bool is_reserved = false;
  };
  Event events[PIPES][PIPES][EVENT_IDS] = {};
  Pipe pipe = SCALAR;
  Stamp stamp = 0;

  // Whatever earlier cores did is over.
  Order();
  void issue(Pipe);
  Clock signal(Pipe from) const;
  void wait(Pipe to, const Clock&);
  void drain(Pipe which) { wait(which, signal(which)); }
  void drain_all();

  // The current instruction reads or writes what `earlier` did; `how` words the two accesses.
  void require_after(Stamp earlier, const char* how, const char* operand) {
    if (earlier > known_[pipe][earlier % PIPES] && earlier != stamp) on_conflict(earlier, how, operand);
  }

 private:
  void on_conflict(Stamp earlier, const char* how, const char* operand);

  Clock issued_{};
  std::array<Clock, PIPES> known_{};
};

constexpr const char* READ_AFTER_WRITE = "reads %s, which %s at %s may still be writing";
constexpr const char* WRITE_AFTER_READ = "overwrites %s, which %s at %s may still be reading";
constexpr const char* WRITE_AFTER_WRITE = "overwrites %s, which %s at %s may still be writing";

}  // namespace checker
