// Flags between cores, and SyncAll. A flag arrives when each of its senders has set it once more, and tells
// its receivers all that the senders knew to be over.
#include <map>

#include "launch.h"

namespace checker {
namespace {

constexpr int64_t FLAG_IDS = 16, MOST_SETS = 15;
// The ids that SyncAll takes: among the cores of one unit, and among all.
constexpr int64_t UNIT_BARRIER = 14, FULL_BARRIER = 13;

using Cores = std::vector<int64_t>;

struct Signal {
  Knowledge knowledge;
  Call set_by;
};

// By the senders, a receiver and the id: the sets of each sender that the others have not matched yet.
std::map<std::tuple<Cores, int64_t, int64_t>, std::map<int64_t, std::deque<Signal>>> gathering;
// By the receiver and the id.
std::map<std::pair<int64_t, int64_t>, std::deque<Signal>> arrived;

void learn(Knowledge& into, const Knowledge& from) {
  into.resize(std::max(into.size(), from.size()));
  for (size_t number = 0; number < from.size(); ++number)
    for (int pipe = 0; pipe < PIPES; ++pipe)
      into[number][pipe] = std::max(into[number][pipe], from[number][pipe]);
}

Cores cores_between(int64_t first, int64_t end, bool cubes, bool vectors) {
  Cores found;
  for (int64_t number = first; number < end; ++number)
    if (launch->is_cube(number) ? cubes : vectors) found.push_back(number);
  return found;
}

// Only cores that run at the same time can wait for each other.
Cores all_cores(bool cubes, bool vectors) {
  const int64_t most = soc.cores / (launch->crew.cubes ? 2 : 1);
  if (launch->blocks > most)
    fault("hang",
          text("%ld blocks cannot meet, since %s runs %ld at a time", launch->blocks, soc.name, most));
  return cores_between(0, launch->core_count(), cubes, vectors);
}

void enqueue_signal(std::deque<Signal>& signals, const Signal& signal, int64_t id) {
  if (signals.size() == MOST_SETS)
    fault("event",
          text("the flag %ld can be set %ld times with no wait, and counts to %ld", id, MOST_SETS + 1,
               MOST_SETS),
          "let the receiver answer with a flag of its own");
  signals.push_back(signal);
}

void send(const Cores& senders, const Cores& receivers, int64_t id, const Clock& own) {
  Signal signal{core->others, current_call};
  signal.knowledge.resize(std::max<size_t>(signal.knowledge.size(), core->number + 1));
  signal.knowledge[core->number] = own;
  auto& sets = gathering[{senders, receivers[0], id}];
  enqueue_signal(sets[core->number], signal, id);
  if (std::any_of(senders.begin(), senders.end(), [&](int64_t sender) { return sets[sender].empty(); }))
    return;
  for (int64_t sender : senders) {
    learn(signal.knowledge, sets[sender].front().knowledge);
    sets[sender].pop_front();
  }
  for (int64_t receiver : receivers) enqueue_signal(arrived[{receiver, id}], signal, id);
}

// How many of the flag's senders have set it, and how many it has. Both are 0 if none has.
std::pair<size_t, size_t> turnout(int64_t id) {
  for (auto& [key, sets] : gathering) {
    const Cores& senders = std::get<0>(key);
    const size_t count =
        std::count_if(sets.begin(), sets.end(), [](auto& own) { return !own.second.empty(); });
    const bool is_ours =
        std::get<1>(key) == core->number || std::count(senders.begin(), senders.end(), core->number);
    if (std::get<2>(key) == id && count && is_ours) return {count, senders.size()};
  }
  return {0, 0};
}

void receive(Call call, int64_t id, std::function<void()> explain) {
  std::deque<Signal>& signals = arrived[{core->number, id}];
  suspend(call, [&] { return !signals.empty(); }, explain);
  learn(core->others, signals.front().knowledge);
  signals.pop_front();
  if (size_t(core->number) < core->others.size()) core->order.wait(SCALAR, core->others[core->number]);
}

void require_flag(Call call, int64_t id) {
  current_call = call;
  require_type(U8, BYTES, 0);
  require_range("the flag's id", id, 0, FLAG_IDS - 1);
}

}  // namespace

void set_cross_flag(Call call, int mode, Pipe pipe, int64_t id) {
  require_flag(call, id);
  require_range("the mode", mode, 0, 2);
  if (pipe == SCALAR || pipe == PIPES || (on_cube() ? pipe == VECTOR : pipe >= MTE1))
    fault("event", "a cross-core flag follows one of the core's own pipes, and not PIPE_S or PIPE_ALL");
  const int64_t first = core->number - core->number % launch->crew_size(), end = first + launch->crew_size();
  const bool is_cube = on_cube();
  const Cores senders =
      mode == 0 ? all_cores(is_cube, !is_cube) : cores_between(first, end, is_cube, !is_cube);
  const Cores receivers = mode == 2 ? cores_between(first, end, !is_cube, is_cube) : senders;
  if (receivers.empty() || (mode == 1 && is_cube))
    fault("unit",
          mode == 1 ? "mode 1 joins the vector cores of a block" : "mode 2 needs a kernel with both units");
  send(senders, receivers, id, core->order.signal(pipe));
}

void wait_cross_flag(Call call, int64_t id) {
  require_flag(call, id);
  receive(call, id, [id] {
    const auto [count, senders] = turnout(id);
    fault("deadlock",
          count ? text("waits for ever for the flag %ld, which only %zu of its %zu senders set", id, count,
                       senders)
                : text("waits for ever for the flag %ld, which no core that can go on sets", id),
          count ? "each sender must set it, even one that has no work" : "");
  });
}

void sync_all(Call call, bool by_hardware, bool joins_units) {
  current_call = call;
  if (by_hardware && !soc.is_910b)
    fault("unsupported", text("%s has only the form with workspaces", soc.name));
  const Cores cores = all_cores(joins_units || on_cube(), joins_units || !on_cube());
  const int64_t id = joins_units ? FULL_BARRIER : UNIT_BARRIER;
  core->order.drain_all();
  send(cores, cores, id, core->order.signal(SCALAR));
  receive(call, id, [id, all = cores.size()] {
    fault("hang", text("only %zu of the %zu %s arrive, so they wait for ever", turnout(id).first, all,
                       launch->crew.cubes ? "cores" : "blocks"));
  });
}

void retire_cross_flags() {
  for (auto& [key, signals] : arrived) {
    if (signals.empty()) continue;
    current_call = signals.front().set_by;
    warn("event",
         text("no CrossCoreWaitFlag answers the flag %ld, so it stays set for the next kernel", key.second));
  }
  arrived.clear();
  gathering.clear();
}

}  // namespace checker
