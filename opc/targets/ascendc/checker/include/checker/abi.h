// What a kernel asks of the runtime. The templates of the API erase their types and call these.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace checker {

enum Type : uint8_t { BOOL, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64, OTHER };
enum Pipe : uint8_t { SCALAR, VECTOR, MTE2, MTE3, MTE1, CUBE, FIX, PIPES };
// A vector core has the first, and a Cube core the others.
enum Memory : uint8_t { UB, L1, L0A, L0B, L0C, BIAS_TABLE, MEMORIES };

struct Site {
  const char* file = nullptr;
  int line = 0;
  Site() {}
  explicit Site(const char* file, int line) : file(file), line(line) {}
};

// As a default argument, this is the place of the call.
inline Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  return Site(file, line);
}

struct Call {
  const char* name;
  Site site;
};

// A tensor in a core's own memory. `lease` tells one AllocTensor of a buffer from the next.
struct Local {
  static constexpr int32_t UNSET = -1, UNMANAGED = -2;
  int64_t begin = 0, end = 0, floor = 0;
  int32_t buffer = UNSET;
  uint32_t lease = 0;
  Type type = OTHER;
  // It holds one value, so a call that writes its start leaves the rest stale.
  bool is_slot = false;
};

// A tensor in global memory. `origin` and `end` are what SetGlobalBuffer was given.
struct Global {
  uint8_t *origin = nullptr, *begin = nullptr, *end = nullptr;
  Type type = OTHER;
};

// A tensor with its strides in blocks, or else a scalar of the destination's type.
struct Operand {
  const Local* tensor = nullptr;
  int64_t block_stride = 1, repeat_stride = 8;
  const void* scalar = nullptr;
};

// Which elements a vector instruction computes.
struct Lanes {
  enum Form : uint8_t { COUNT, PREFIX, BITS, REGISTER } form;
  int64_t count, repeats;
  const uint64_t* bits;
};

// Bursts of a copy. `length` is in bytes; gaps are in bytes or blocks, as the call has them.
struct Bursts {
  enum Form : uint8_t { COUNT, BLOCKS, PADDED, PADDED_SHORT } form;
  int64_t count, length, src_gap, dst_gap;
};

struct Padding {
  bool has_value;
  int64_t left, right;
  const void* value;
};

enum class Reduction : uint8_t { SUM, MAX, MIN };
enum class Atomic : uint8_t { NONE, ADD, MAX, MIN };
enum class QueueFact : uint8_t { WAITING, IDLE };

[[noreturn]] void stop(Call, const char* code, const char* format, ...);
void print(const char* format, ...);

// The cores that each block starts.
struct Crew {
  int cubes, vectors;
};

extern int64_t current_block, block_count;
extern int32_t current_unit;  // AIC or AIV.
extern Crew block_crew;
// A `key` of -1 stands for all that have no crew of their own.
bool declare_crew(int64_t key, Crew);
void accept_tiling_key();
bool tiling_key_is(Site, uint64_t key);
void read_tiling(Site, void* to, const uint8_t* from, size_t bytes);
uint8_t* system_workspace();
void sync_all(Call, bool by_hardware, bool joins_units);
void set_cross_flag(Call, int mode, Pipe, int64_t id);
void wait_cross_flag(Call, int64_t id);

void open_pipe(Call, void* pipe);
void reset_pipe(Call);
void close_pipe(Call, void* pipe);
void* current_pipe();
int32_t init_queue(Call, Memory, Pipe producer, Pipe consumer, int depth, int64_t buffers, int64_t bytes);
Local init_scratch(Call, Memory, int64_t bytes);
Local place_tensor(Call, Memory, Type, int64_t address, int64_t bytes);
Local unallocated(Call, Type);
Local part_of(Call, const Local&, Type, int64_t offset, int64_t bytes);
Local alloc_tensor(Call, int32_t queue, Type);
void enqueue(Call, int32_t queue, const Local&, Pipe producer, Pipe consumer);
Local dequeue(Call, int32_t queue, Type);
void free_tensor(Call, int32_t queue, const Local&);
void free_events(Call, int32_t queue);
int32_t queue_fact(Call, int32_t queue, QueueFact);

void set_flag(Call, Pipe from, Pipe to, int64_t id);
void wait_flag(Call, Pipe from, Pipe to, int64_t id);
int8_t event_id(Call, Pipe from, Pipe to, bool reserve);
void release_event(Call, Pipe from, Pipe to, int64_t id);
void barrier(Call, Pipe);

void take_stack(int64_t bytes);
uint8_t* address_of(const Local&);
// Makes the tensor a slot. One that `is_for_one_tile` turns stale at each `next_tile`.
void declare_slot(Local&, bool is_for_one_tile);
void next_tile();
void get_value(Call, const Local&, int64_t index, void* value, size_t bytes);
void set_value(Call, const Local&, int64_t index, const void* value, size_t bytes);
void get_value(Call, const Global&, int64_t index, void* value, size_t bytes);
void set_value(Call, const Global&, int64_t index, const void* value, size_t bytes);
void dump(Call, const Local&, uint32_t tag, int64_t count);
void dump(Call, const Global&, uint32_t tag, int64_t count);

void copy(Call, const Local& dst, const Global& src, Bursts, const Padding*);
void copy(Call, const Global& dst, const Local& src, Bursts);
void copy(Call, const Local& dst, const Local& src, Bursts);
void fill(Call, const Global& dst, int64_t count, const void* value);
void set_atomic(Call, Atomic, Type);
void set_pad_value(Call, const void* value, size_t bytes);

void set_mask(Call, uint64_t high, uint64_t low);
void set_mask_length(Call, int64_t count);
void set_mask_counts(bool);
void set_dequant_scale(float);

void elementwise(Call, Lanes, Operand dst, Operand a, Operand b);
void cast(Call, Lanes, Operand dst, Operand src, int mode);
void compare(Call, Lanes, const Local& dst, Operand a, Operand b, int mode);
void select(Call, Lanes, Operand dst, const Local& mask, Operand a, Operand b, int mode);
void count_from(Call, Lanes, Operand dst, const void* first, const void* step);
void math(Call, const Local& dst, Operand a, Operand b, const Local* tmp, int64_t count, bool reuses_source);

void reduce_all(Call, Reduction, Lanes, const Local& dst, Operand src, const Local& tmp, bool with_index);
void reduce_repeats(Call, Reduction, Lanes, const Local& dst, int64_t dst_stride, Operand src, int order);
void reduce_groups(Call, Reduction, Lanes, const Local& dst, int64_t dst_stride, Operand src, bool pairs);
void reduce_axis(Call, Reduction, const Local& dst, const Local& src, const Local* tmp, const uint32_t* shape,
                 int axis, bool is_padded, bool reuses_source);

void spread_blocks(Call, Operand dst, const Local& src, int64_t repeats);
void gather(Call, Lanes, Operand dst, const Local& src, const Local& offsets, int64_t base);
uint64_t gather_mask(Call, const Local& dst, Operand src, Operand pattern, int fixed_pattern, bool counts,
                     int64_t mask, int64_t repeats);
void transpose_tile(Call, const Local& dst, const Local& src);
void transpose_channels(Call, const Local& dst, const Local& src, const Local& tmp, int64_t batch,
                        int64_t channels, int64_t plane, bool to_channels_last);
Local tensor_at(Call, uint64_t address, Type);
void transpose_blocks(Call, const Local* dst, const Local* src, bool dst_high, bool src_high, int64_t repeats,
                      int64_t dst_stride, int64_t src_stride);
void pad_rows(Call, const Local& dst, const Local& src, const Local* tmp, int64_t rows, int64_t columns,
              int64_t valid_columns, int64_t left, int64_t right, const void* value);
void unpad_rows(Call, const Local& dst, const Local& src, const Local* tmp, int64_t rows, int64_t columns,
                int64_t right);
void broadcast(Call, const Local& dst, const Local& src, const uint32_t* dst_shape, const uint32_t* src_shape,
               int rank, int axis, const Local* tmp);

}  // namespace checker
