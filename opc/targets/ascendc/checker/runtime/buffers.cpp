// TPipe's allocation of a core's memories, and the life of a queue's buffers.
#include "core.h"

namespace checker {
namespace {

constexpr int64_t MOST_BUFFERS = 64;
// On a Cube core, a TPipe keeps so many ids of M_MTE1 set for the high-level Matmul.
constexpr int MATMUL_EVENTS = 3;

void extend(Memory memory, int64_t top) {
  const int64_t capacity = memory == UB ? soc.ub_bytes : EXTENTS[memory].end - EXTENTS[memory].begin;
  if (top > capacity)
    fault(memory == UB ? "ub-overflow" : "cube-overflow",
          text("the buffers need %ld bytes, and %s of %s has %ld", top, EXTENTS[memory].name, soc.name,
               capacity));
  core->tops[memory] = std::max(core->tops[memory], top);
  if (memory == UB) core->counts.ub_bytes = std::max(core->counts.ub_bytes, top);
}

int32_t add_buffer(Memory memory, Buffer::State state, int64_t bytes, int32_t queue) {
  if (!core->pipe) fault("queue", "the TPipe has been destroyed");
  if (bytes < 0) fault("count", text("the size is negative: %ld", bytes));
  auto is_live = [](const Buffer& buffer) { return buffer.state != Buffer::GONE; };
  if (std::count_if(core->buffers.begin(), core->buffers.end(), is_live) == MOST_BUFFERS)
    fault("too-many-buffers", text("a kernel can have %ld buffers, and this is one more", MOST_BUFFERS));
  const int64_t base = EXTENTS[memory].begin, begin = core->tops[memory];
  extend(memory, begin + round_up(std::min<int64_t>(bytes, INT64_MAX / 2), BLOCK));
  core->buffers.push_back({state, base + begin, base + core->tops[memory], queue, current_call});
  if (memory == UB) core->counts.buffers.insert(core->counts.buffers.end(), {begin, core->tops[UB], queue});
  return core->buffers.size() - 1;
}

Local tensor_of(int32_t index, Type type) {
  const Buffer& buffer = core->buffers[index];
  return {buffer.begin, buffer.end, buffer.begin, index, buffer.lease, type};
}

void spoil(const Buffer& buffer, const char* what) {
  (core->ub->memory + buffer.begin).spoil(junk_from(what), buffer.end - buffer.begin);
}

void change(Buffer& buffer, Buffer::State state) {
  buffer.state = state;
  buffer.last_change = current_call;
}

Queue& queue_of(Call call, int32_t id) {
  current_call = call;
  if (id < 0 || id >= int32_t(core->queues.size()) ||
      core->buffers[core->queues[id].first].state == Buffer::GONE)
    fault("queue", "the queue has no buffers", "call InitBuffer for it first");
  return core->queues[id];
}

Buffer& held_buffer(int32_t queue, const Local& tensor) {
  use(tensor, "the tensor", 1, memory_of(tensor));
  if (tensor.buffer < 0 || core->buffers[tensor.buffer].queue != queue)
    fault("queue", "the tensor does not come from this queue");
  Buffer& buffer = core->buffers[tensor.buffer];
  if (buffer.state == Buffer::QUEUED)
    fault("queue", "the tensor is in the queue since " + place(buffer.last_change.site),
          "take it out with DeQue first");
  return buffer;
}

// A tensor left in a queue leaves its flag set for the next kernel.
void check_queues_are_empty() {
  Call running = current_call;
  for (const Buffer& buffer : core->buffers) {
    current_call = buffer.last_change;
    if (buffer.state == Buffer::QUEUED) fault("queue", "the tensor is never taken out with DeQue");
    if (buffer.state == Buffer::HELD) warn("queue", "the tensor is never given back with FreeTensor");
  }
  current_call = running;
}

}  // namespace

void open_pipe(Call call, void* pipe) {
  current_call = call;
  if (core->pipe && core->pipe != pipe)
    fault("queue", "only one TPipe may live at a time, and there is one from " + place(core->pipe_site));
  for (int id = 0; on_cube() && !core->pipe && id < MATMUL_EVENTS; ++id)
    set_flag(call, CUBE, MTE1, event_id(call, CUBE, MTE1, true));
  core->pipe = pipe;
  core->pipe_site = call.site;
}

void reset_pipe(Call call) {
  current_call = call;
  check_queues_are_empty();
  for (Buffer& buffer : core->buffers)
    if (buffer.state != Buffer::GONE) change(buffer, Buffer::GONE);
  for (Queue& queue : core->queues) queue.holds_events = false;
  std::fill_n(core->tops, MEMORIES, 0);
  core->tile_slots.clear();
  core->order.drain_all();
}

void close_pipe(Call call, void* pipe) {
  if (core->pipe != pipe) return;
  reset_pipe(call);
  for (int id = 0; on_cube() && id < MATMUL_EVENTS; ++id)
    wait_flag(call, CUBE, MTE1, id), release_event(call, CUBE, MTE1, id);
  core->pipe = nullptr;
}

void* current_pipe() { return core->pipe; }

int32_t init_queue(Call call, Memory memory, Pipe producer, Pipe consumer, int depth, int64_t count,
                   int64_t bytes) {
  current_call = call;
  require_range("the number of buffers", count, 1, 255);
  int64_t sharing = count + (on_cube() && consumer == CUBE ? MATMUL_EVENTS : 0);
  for (const Queue& other : core->queues)
    if (other.holds_events && other.producer == producer && other.consumer == consumer)
      sharing += other.count;
  if (producer != consumer && sharing > Order::EVENT_IDS)
    fault("too-many-buffers",
          text("the queues of one position can have %d buffers in all, and this makes %ld", Order::EVENT_IDS,
               sharing));
  int32_t id = core->queues.size();
  core->queues.push_back({producer, consumer, depth, int32_t(core->buffers.size()), int32_t(count)});
  while (count--) add_buffer(memory, Buffer::FREE, bytes, id);
  return id;
}

Local init_scratch(Call call, Memory memory, int64_t bytes) {
  current_call = call;
  int32_t index = add_buffer(memory, Buffer::SCRATCH, bytes, -1);
  spoil(core->buffers[index], "the buffer that InitBuffer made");
  return tensor_of(index, U8);
}

void declare_slot(Local& tensor, bool is_for_one_tile) {
  tensor.is_slot = true;
  const std::pair<int64_t, int64_t> range = {tensor.begin, tensor.end};
  auto& slots = core->tile_slots;
  if (is_for_one_tile && !std::count(slots.begin(), slots.end(), range)) slots.push_back(range);
}

void next_tile() {
  current_call = {nullptr, Site()};
  for (auto [begin, end] : core->tile_slots)
    (core->ub->memory + begin).spoil(junk_from("a stale slot, which this tile has not written"), end - begin);
}

Local place_tensor(Call call, Memory memory, Type type, int64_t address, int64_t bytes) {
  current_call = call;
  if (address % BLOCK) fault("alignment", text("the address %ld is not a multiple of %ld", address, BLOCK));
  extend(memory, address + round_up(bytes, BLOCK));
  const int64_t begin = EXTENTS[memory].begin + address;
  return {begin, begin + round_up(bytes, BLOCK), begin, Local::UNMANAGED, 0, type};
}

Local unallocated(Call, Type type) {
  int64_t begin = core->tops[UB];
  return {begin, std::max(begin, soc.usable_ub_bytes()), begin, Local::UNMANAGED, 0, type};
}

Local tensor_at(Call call, uint64_t address, Type type) {
  current_call = call;
  int64_t offset = address - uint64_t(core->ub->memory.values);
  for (size_t i = 0; i < core->buffers.size(); ++i) {
    const Buffer& buffer = core->buffers[i];
    if (buffer.state == Buffer::GONE || offset < buffer.begin || offset >= buffer.end) continue;
    Local tensor = tensor_of(i, type);
    tensor.begin = offset;
    return tensor;
  }
  if (offset < 0 || offset >= core->tops[UB])
    fault("bounds", "the address is in no buffer of the Unified Buffer");
  return {offset, core->tops[UB], 0, Local::UNMANAGED, 0, type};
}

Local part_of(Call call, const Local& whole, Type type, int64_t offset, int64_t bytes) {
  current_call = call;
  if (whole.buffer == Local::UNSET) fault("queue", "the TBuf has no memory", "call InitBuffer for it first");
  require_inside(use(whole, "the tensor", BLOCK, memory_of(whole)), offset, bytes);
  if (offset % BLOCK) fault("alignment", text("the offset %ld is not a multiple of %ld", offset, BLOCK));
  int64_t begin = whole.begin + offset;
  return {begin, begin + round_up(bytes, BLOCK), begin, whole.buffer, whole.lease, type};
}

Local alloc_tensor(Call call, int32_t id, Type type) {
  Queue& queue = queue_of(call, id);
  for (int tried = 0; tried < queue.count; ++tried) {
    int32_t index = queue.first + std::exchange(queue.next, (queue.next + 1) % queue.count);
    Buffer& buffer = core->buffers[index];
    if (buffer.state != Buffer::FREE) continue;
    core->order.wait(queue.producer, buffer.signal);
    change(buffer, Buffer::HELD);
    ++buffer.lease;
    spoil(buffer, "the tensor that AllocTensor gave");
    return tensor_of(index, type);
  }
  fault("queue", text("all %d buffers of the queue are in use", queue.count), "a FreeTensor may be missing");
}

void enqueue(Call call, int32_t id, const Local& tensor, Pipe producer, Pipe consumer) {
  Queue& queue = queue_of(call, id);
  Buffer& buffer = held_buffer(id, tensor);
  if (queue.depth && int(queue.waiting.size()) == queue.depth)
    fault("queue", text("the queue is full: its depth is %d", queue.depth), "a DeQue may be missing");
  change(buffer, Buffer::QUEUED);
  buffer.signal = core->order.signal(producer);
  buffer.waiter = consumer;
  queue.waiting.push_back(tensor.buffer);
}

Local dequeue(Call call, int32_t id, Type type) {
  Queue& queue = queue_of(call, id);
  if (queue.waiting.empty()) fault("queue", "the queue is empty", "an EnQue may be missing");
  int32_t index = queue.waiting.front();
  queue.waiting.pop_front();
  Buffer& buffer = core->buffers[index];
  core->order.wait(buffer.waiter, buffer.signal);
  change(buffer, Buffer::HELD);
  return tensor_of(index, type);
}

void free_tensor(Call call, int32_t id, const Local& tensor) {
  Queue& queue = queue_of(call, id);
  Buffer& buffer = held_buffer(id, tensor);
  change(buffer, Buffer::FREE);
  buffer.signal = core->order.signal(queue.consumer);
}

void free_events(Call call, int32_t id) {
  Queue& queue = queue_of(call, id);
  for (int32_t i = 0; i < queue.count; ++i) {
    const Buffer& buffer = core->buffers[queue.first + i];
    if (buffer.state != Buffer::FREE)
      fault("queue", "a tensor of the queue is in use since " + place(buffer.last_change.site));
    core->order.wait(queue.producer, buffer.signal);
  }
  queue.holds_events = false;
}

int32_t queue_fact(Call call, int32_t id, QueueFact fact) {
  Queue& queue = queue_of(call, id);
  if (fact == QueueFact::WAITING) return queue.waiting.size();
  auto first = core->buffers.begin() + queue.first;
  return std::count_if(first, first + queue.count,
                       [](const Buffer& buffer) { return buffer.state == Buffer::FREE; });
}

void check_block_end() {
  check_queues_are_empty();
  for (int from = 0; from < PIPES; ++from)
    for (int to = 0; to < PIPES; ++to)
      for (const Order::Event& flag : core->order.events[from][to]) {
        if (!flag.signal) continue;
        current_call = flag.set_by;
        fault("event", "no WaitFlag answers this " + event_name(Pipe(from), Pipe(to)));
      }
}

}  // namespace checker
