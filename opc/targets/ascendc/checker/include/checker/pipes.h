// TPipe, queues, scratch buffers and synchronisation.
#pragma once

#include "tensors.h"

enum pipe_t { PIPE_S, PIPE_V, PIPE_MTE2, PIPE_MTE3, PIPE_MTE1, PIPE_M, PIPE_FIX, PIPE_ALL };
enum event_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };

inline void pipe_barrier(pipe_t pipe, CHECKER_SITE) { checker::barrier(CHECKER_CALL, checker::Pipe(pipe)); }
inline void set_flag(pipe_t from, pipe_t to, int64_t id, CHECKER_SITE) {
  checker::set_flag(CHECKER_CALL, checker::Pipe(from), checker::Pipe(to), id);
}
inline void wait_flag(pipe_t from, pipe_t to, int64_t id, CHECKER_SITE) {
  checker::wait_flag(CHECKER_CALL, checker::Pipe(from), checker::Pipe(to), id);
}

namespace AscendC {

using TEventID = int8_t;

#define CHECKER_EVENT(from, to) from##_##to = PIPE_##from * checker::PIPES + PIPE_##to
#define CHECKER_EVENTS(one, other) CHECKER_EVENT(one, other), CHECKER_EVENT(other, one)
enum class HardEvent : uint8_t {
  CHECKER_EVENTS(S, V),
  CHECKER_EVENTS(S, MTE2),
  CHECKER_EVENTS(S, MTE3),
  CHECKER_EVENTS(V, MTE2),
  CHECKER_EVENTS(V, MTE3),
  CHECKER_EVENTS(MTE2, MTE3),
  CHECKER_EVENTS(MTE1, MTE2),
  CHECKER_EVENTS(MTE1, MTE3),
  CHECKER_EVENTS(MTE1, M),
  CHECKER_EVENTS(MTE1, FIX),
  CHECKER_EVENTS(MTE2, M),
  CHECKER_EVENTS(MTE2, FIX),
  CHECKER_EVENTS(M, FIX),
  CHECKER_EVENT(V, V),
  CHECKER_EVENT(FIX, FIX),
  CHECKER_EVENT(FIX, MTE3),
  CHECKER_EVENT(FIX, S),
  CHECKER_EVENT(M, S)
};

}  // namespace AscendC

namespace checker {

constexpr Pipe source(AscendC::HardEvent event) { return Pipe(int(event) / PIPES); }
constexpr Pipe target(AscendC::HardEvent event) { return Pipe(int(event) % PIPES); }

// Where a buffer lies on its way between two positions, and the pipes that fill and drain it.
constexpr Memory memory_between(AscendC::TPosition from, AscendC::TPosition to) {
  return AscendC::memory_of(to == AscendC::TPosition::GM ? from : to);
}
constexpr Pipe producer(AscendC::TPosition from, AscendC::TPosition to) {
  using P = AscendC::TPosition;
  if (Memory memory = memory_between(from, to)) return memory == L1 ? MTE2 : memory == L0C ? CUBE : MTE1;
  return from == P::GM || (from == P::VECIN && to == P::VECOUT) ? MTE2 : VECTOR;
}
constexpr Pipe consumer(AscendC::TPosition from, AscendC::TPosition to) {
  using P = AscendC::TPosition;
  if (Memory memory = memory_between(from, to)) return memory == L1 ? MTE1 : memory == L0C ? FIX : CUBE;
  return to == P::GM || (from == P::VECIN && to == P::VECOUT) ? MTE3 : VECTOR;
}

}  // namespace checker

namespace AscendC {

template <HardEvent event>
void SetFlag(int64_t id, CHECKER_SITE) {
  checker::set_flag(CHECKER_CALL, checker::source(event), checker::target(event), id);
}
template <HardEvent event>
void WaitFlag(int64_t id, CHECKER_SITE) {
  checker::wait_flag(CHECKER_CALL, checker::source(event), checker::target(event), id);
}
template <pipe_t pipe>
void PipeBarrier(CHECKER_SITE) {
  checker::barrier(CHECKER_CALL, checker::Pipe(pipe));
}

template <pipe_t from, pipe_t to>
struct TQueSync {
  void SetFlag(int64_t id, CHECKER_SITE) { ::set_flag(from, to, id, site); }
  void WaitFlag(int64_t id, CHECKER_SITE) { ::wait_flag(from, to, id, site); }
};

template <bool isAIVOnly = true>
void SyncAll(CHECKER_SITE) {
  checker::sync_all(CHECKER_CALL, true, !isAIVOnly);
}
template <bool isAIVOnly = true>
void SyncAll(const GlobalTensor<int32_t>&, const LocalTensor<int32_t>&, int32_t = 0, CHECKER_SITE) {
  checker::sync_all(CHECKER_CALL, false, !isAIVOnly);
}

template <uint8_t mode, pipe_t pipe>
void CrossCoreSetFlag(int64_t id, CHECKER_SITE) {
  checker::set_cross_flag(CHECKER_CALL, mode, checker::Pipe(pipe), id);
}
template <uint8_t mode = 0, pipe_t pipe = PIPE_S>
void CrossCoreWaitFlag(int64_t id, CHECKER_SITE) {
  checker::wait_cross_flag(CHECKER_CALL, id);
}

template <TPosition src, TPosition dst, int32_t depth, auto mask = 0>
class TQueBind {
 public:
  int32_t id = -1;

  template <class T>
  LocalTensor<T> AllocTensor(CHECKER_SITE) {
    return LocalTensor<T>(checker::alloc_tensor(CHECKER_CALL, id, checker::type_of<T>));
  }
  template <class T>
  void AllocTensor(LocalTensor<T>& tensor, CHECKER_SITE) {
    tensor = AllocTensor<T>(site);
  }
  template <class T>
  bool EnQue(const LocalTensor<T>& tensor, CHECKER_SITE) {
    return EnQue<src, dst, T>(tensor, site);
  }
  template <TPosition from, TPosition to, class T>
  bool EnQue(const LocalTensor<T>& tensor, CHECKER_SITE) {
    checker::enqueue(CHECKER_CALL, id, tensor.view, checker::producer(from, to), checker::consumer(from, to));
    return true;
  }
  template <class T>
  LocalTensor<T> DeQue(CHECKER_SITE) {
    return LocalTensor<T>(checker::dequeue(CHECKER_CALL, id, checker::type_of<T>));
  }
  template <class T>
  void DeQue(LocalTensor<T>& tensor, CHECKER_SITE) {
    tensor = DeQue<T>(site);
  }
  template <TPosition from, TPosition to, class T>
  LocalTensor<T> DeQue(CHECKER_SITE) {
    return DeQue<T>(site);
  }
  template <class T>
  void FreeTensor(const LocalTensor<T>& tensor, CHECKER_SITE) {
    checker::free_tensor(CHECKER_CALL, id, tensor.view);
  }
  void FreeAllEvent(CHECKER_SITE) { checker::free_events(CHECKER_CALL, id); }
  int32_t GetTensorCountInQue(CHECKER_SITE) {
    return checker::queue_fact(CHECKER_CALL, id, checker::QueueFact::WAITING);
  }
  bool HasIdleBuffer(CHECKER_SITE) { return checker::queue_fact(CHECKER_CALL, id, checker::QueueFact::IDLE); }
  bool HasTensorInQue(CHECKER_SITE) { return GetTensorCountInQue(site) > 0; }
  bool VacantInQue(CHECKER_SITE) { return GetTensorCountInQue(site) < depth; }
};

template <TPosition position, int32_t depth, auto mask = 0>
class TQue : public TQueBind<position == TPosition::VECIN ? TPosition::GM : position,
                             position == TPosition::VECOUT ? TPosition::GM : position, depth, mask> {};

template <TPosition position = TPosition::VECCALC>
class TBuf {
 public:
  checker::Local whole;

  template <class T>
  LocalTensor<T> Get(CHECKER_SITE) {
    return LocalTensor<T>(
        checker::part_of(CHECKER_CALL, whole, checker::type_of<T>, 0, whole.end - whole.begin));
  }
  template <class T>
  LocalTensor<T> Get(uint32_t count, CHECKER_SITE) {
    return GetWithOffset<T>(count, 0, site);
  }
  template <class T>
  LocalTensor<T> GetWithOffset(uint32_t count, uint32_t offset, CHECKER_SITE) {
    LocalTensor<T> part(
        checker::part_of(CHECKER_CALL, whole, checker::type_of<T>, offset, count * sizeof(T)));
    part.SetSize(count);
    return part;
  }
  // A scratch buffer accepts a queue's calls, and they neither order nor free anything.
  template <class T>
  LocalTensor<T> AllocTensor(CHECKER_SITE) {
    return Get<T>(site);
  }
  template <class T>
  void FreeTensor(const LocalTensor<T>&) {}
};

class TPipe {
 public:
  TPipe(CHECKER_SITE) : site_(site) { Init(site); }
  TPipe(const TPipe&) = delete;
  ~TPipe() { Destroy(site_); }
  void Init(CHECKER_SITE) { checker::open_pipe({"TPipe", site}, this); }
  void Destroy(CHECKER_SITE) { checker::close_pipe({"TPipe", site}, this); }
  void Reset(CHECKER_SITE) { checker::reset_pipe(CHECKER_CALL); }

  template <TPosition src, TPosition dst, int32_t depth, auto mask>
  bool InitBuffer(TQueBind<src, dst, depth, mask>& queue, int64_t buffers, int64_t bytes, CHECKER_SITE) {
    queue.id =
        checker::init_queue(CHECKER_CALL, checker::memory_between(src, dst), checker::producer(src, dst),
                            checker::consumer(src, dst), depth, buffers, bytes);
    return true;
  }
  template <TPosition position>
  bool InitBuffer(TBuf<position>& buffer, int64_t bytes, CHECKER_SITE) {
    buffer.whole = checker::init_scratch(CHECKER_CALL, memory_of(position), bytes);
    return true;
  }

  TEventID FetchEventID(HardEvent event, CHECKER_SITE) {
    return checker::event_id(CHECKER_CALL, checker::source(event), checker::target(event), false);
  }
  template <HardEvent event>
  TEventID FetchEventID(CHECKER_SITE) {
    return FetchEventID(event, site);
  }
  template <HardEvent event>
  TEventID AllocEventID(CHECKER_SITE) {
    return checker::event_id(CHECKER_CALL, checker::source(event), checker::target(event), true);
  }
  template <HardEvent event>
  void ReleaseEventID(int64_t id, CHECKER_SITE) {
    checker::release_event(CHECKER_CALL, checker::source(event), checker::target(event), id);
  }

 private:
  checker::Site site_;
};

template <class T, TPosition>
bool PopStackBuffer(LocalTensor<T>& tensor, CHECKER_SITE) {
  tensor = LocalTensor<T>(checker::unallocated(CHECKER_CALL, checker::type_of<T>));
  return true;
}

}  // namespace AscendC

inline AscendC::TPipe* GetTPipePtr() { return static_cast<AscendC::TPipe*>(checker::current_pipe()); }

namespace AscendC {
using ::GetTPipePtr;
}
