#include "order.h"

#include "core.h"

namespace checker {
namespace {

constexpr const char* PIPE_NAMES[] = {"S", "V", "MTE2", "MTE3", "MTE1", "M", "FIX", "ALL"};
constexpr Stamp REMEMBERED = 1 << 18;
Stamp serial = 0;
std::vector<Call> recent_calls(REMEMBERED, Call{nullptr, Site()});

Order::Event& event(Call call, Pipe from, Pipe to, int64_t id) {
  current_call = call;
  if (from >= PIPES || to >= PIPES || (from == to && from != VECTOR && from != FIX))
    fault("event", "there is no event " + event_name(from, to));
  if (id < 0 || id >= Order::EVENT_IDS) fault("event", text("the event id is %ld, and must be 0 to 7", id));
  return core->order.events[from][to][id];
}

}  // namespace

std::string event_name(Pipe from, Pipe to) { return text("%s_%s", PIPE_NAMES[from], PIPE_NAMES[to]); }

Order::Order() {
  issued_.fill(serial * PIPES + PIPES - 1);
  drain_all();
}

void Order::issue(Pipe on) {
  if (++serial >= UINT32_MAX / PIPES) fault("hang", "the launch has run 600 million instructions");
  recent_calls[serial % REMEMBERED] = current_call;
  pipe = on;
  stamp = issued_[on] = serial * PIPES + on;
  // The scalar pipe issues everything, so what it has waited for is over.
  wait(on, known_[SCALAR]);
}

Clock Order::signal(Pipe from) const {
  Clock clock;
  for (int i = 0; i < PIPES; ++i) clock[i] = std::max(known_[from][i], known_[SCALAR][i]);
  clock[from] = issued_[from];
  return clock;
}

void Order::wait(Pipe to, const Clock& clock) {
  for (int i = 0; i < PIPES; ++i) known_[to][i] = std::max(known_[to][i], clock[i]);
}

void Order::drain_all() { known_.fill(issued_); }

void Order::on_conflict(Stamp earlier, const char* how, const char* operand) {
  Pipe other = Pipe(earlier % PIPES);
  if (other == SCALAR && pipe == SCALAR) return;
  bool is_vector = other == VECTOR && pipe == VECTOR, is_scalar = other == SCALAR || pipe == SCALAR;
  if (is_vector && sync_mode != Sync::EXPLICIT) {
    known_[VECTOR][VECTOR] = stamp - 1;
    return;
  }
  if (is_scalar && sync_mode == Sync::AUTO && !on_cube()) return wait(pipe, signal(other));
  bool is_remembered = serial - earlier / PIPES < REMEMBERED;
  Call call = is_remembered ? recent_calls[earlier / PIPES % REMEMBERED] : Call{"a call", Site()};
  std::string hint =
      other == pipe ? text("put PipeBarrier<PIPE_%s>() between them", PIPE_NAMES[pipe])
                    : "put SetFlag and WaitFlag of HardEvent::" + event_name(other, pipe) + " between them";
  if (other == CUBE && pipe == CUBE && sync_mode != Sync::EXPLICIT) {
    // The vendor's manual asks for this barrier, and one of its samples goes without.
    known_[CUBE][CUBE] = stamp - 1;
    return warn("sync", text(how, operand, call.name, place(call.site).c_str()) + "; " + hint);
  }
  if (other != pipe)
    hint += is_scalar ? "; `--sync auto` leaves this to the device compiler"
                      : ", or pass the tensor through a queue";
  fault("sync", text(how, operand, call.name, place(call.site).c_str()), hint);
}

void set_flag(Call call, Pipe from, Pipe to, int64_t id) {
  Order::Event& flag = event(call, from, to, id);
  if (flag.signal)
    fault("event", text("%s with id %ld is still set from %s, and setting it twice can hang the core",
                        event_name(from, to).c_str(), id, place(flag.set_by.site).c_str()));
  flag.signal = core->order.signal(from);
  flag.set_by = call;
}

void wait_flag(Call call, Pipe from, Pipe to, int64_t id) {
  Order::Event& flag = event(call, from, to, id);
  if (!flag.signal)
    fault("event", text("%s with id %ld is not set, so the core would wait for ever",
                        event_name(from, to).c_str(), id));
  core->order.wait(to, *flag.signal);
  flag.signal.reset();
}

int8_t event_id(Call call, Pipe from, Pipe to, bool reserve) {
  for (int id = 0; id < Order::EVENT_IDS; ++id) {
    Order::Event& flag = event(call, from, to, id);
    if (flag.is_reserved) continue;
    flag.is_reserved = reserve;
    return id;
  }
  fault("event", "all 8 ids of " + event_name(from, to) + " are taken", "give one back with ReleaseEventID");
}

void release_event(Call call, Pipe from, Pipe to, int64_t id) {
  if (!std::exchange(event(call, from, to, id).is_reserved, false))
    fault("event", text("id %ld of %s did not come from AllocEventID", id, event_name(from, to).c_str()));
}

void barrier(Call call, Pipe pipe) {
  current_call = call;
  if (pipe == SCALAR) fault("unsupported", "PIPE_S has no barrier");
  pipe == PIPES ? core->order.drain_all() : core->order.drain(pipe);
}

}  // namespace checker
