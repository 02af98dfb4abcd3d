// Sharing the tiles among the cores, and what the cores do together.
#pragma once

#include "opc_copy.h"

namespace opc_tile {

// This core's share of the tiles of the first `Rank` axes, of which the last changes fastest. It goes
// backwards, so a tile that overlaps its neighbour comes while the sums are still empty.
template <int Rank>
class Walk {
 public:
  i64 origins[Rank + 1];
  bool moved[Rank + 1];  // Whether the origin differs from that of the tile before.
  bool is_first = true;

  OPC_FUNCTION Walk(const Axis* axes, i64 cores, i64 granule) : axes_(axes) {
    i64 tiles = 1;
    for (int a = 0; a < Rank; ++a) tiles *= axes[a].count;
    const i64 core = AscendC::GetBlockIdx(), granules = ceil_div(tiles, granule);
    const i64 first = granules / cores * core + size_min(core, granules % cores);
    begin_ = size_min(first * granule, tiles);
    end_ = next_ = core < cores ? size_min((first + granules / cores + (core < granules % cores)) * granule, tiles) : begin_;
  }

  OPC_FUNCTION bool next() {
    if (next_ == begin_) return false;
#ifdef OPC_CHECKER
    checker::next_tile();
#endif
    is_first = next_ == end_;
    i64 rest = --next_;
    for (int a = Rank - 1; a >= 0; --a) {
      const i64 origin = axes_[a].origin(rest % axes_[a].count);
      moved[a] = is_first || origin != origins[a];
      origins[a] = origin;
      rest /= axes_[a].count;
    }
    return true;
  }

  // Where the tile starts in a tensor with these strides.
  template <class Strides>
  OPC_FUNCTION i64 offset(const Strides& strides) const {
    i64 total = 0;
    for (int a = 0; a < Rank; ++a) total += origins[a] * strides[a];
    return total;
  }

 private:
  const Axis* axes_;
  i64 begin_, next_, end_;
};

class Team {
 public:
  OPC_FUNCTION void init(GM_ADDR workspace, i64 partials_at, const Budget& budget, i64 cores) {
    cores_ = cores, share_ = budget.partials;
    flags_ = global<int32_t>(workspace, flag_bytes / 4);
    partials_ = global<float>(workspace + partials_at, cores * share_);
  }

  // All cores of the launch wait for each other, also those that have no tiles.
  OPC_FUNCTION void sync([[maybe_unused]] Arena& arena) {
    AscendC::PipeBarrier<PIPE_ALL>();
#if __CCE_AICORE__ == 200
    if (AscendC::GetBlockNum() > 1) AscendC::SyncAll(flags_, arena.scratch<int32_t>());
#else
    // Beside a Cube core, a block has two vector cores.
    if (AscendC::GetBlockNum() * AscendC::GetTaskRation() > 1) AscendC::SyncAll();
#endif
  }

  // The 310p counts in the workspace, which each core must have cleared before it first waits.
  OPC_FUNCTION void first_sync(Arena& arena) {
#if __CCE_AICORE__ == 200
    if (const i64 count = AscendC::GetBlockNum() * block_bytes / 4; AscendC::GetBlockNum() > 1) {
      barrier();
      AscendC::Duplicate(arena.scratch<int32_t>(), 0, int32_t(count));
      synchronize<HardEvent::V_MTE3>();
      AscendC::DataCopy(flags_, arena.scratch<int32_t>(), uint32_t(count));
    }
#endif
    sync(arena);
  }

  // Each owner adds in an order of its own, so the last two chunks, which may overlap, have the same one.
  OPC_FUNCTION bool owns(i64 chunk, i64 chunks) const {
    return size_min(chunk, size_max(chunks - 2, 0)) % cores_ == AscendC::GetBlockIdx();
  }

  OPC_FUNCTION void publish(const LocalTensor<float>& sums, const Partials& partials, i64 chunk) {
    if (owns(chunk, partials.chunks) || AscendC::GetBlockIdx() >= cores_) return;
    synchronize<HardEvent::V_MTE3>();
    AscendC::DataCopy(at(AscendC::GetBlockIdx(), partials, chunk), sums, uint32_t(partials.pitch));
    synchronize<HardEvent::MTE3_V>();
  }

  OPC_FUNCTION void collect(const LocalTensor<float>& sums, const LocalTensor<float>& work, const Partials& partials, i64 chunk) {
    for (i64 core = 0; core < cores_; ++core) {
      if (core == AscendC::GetBlockIdx()) continue;
      synchronize<HardEvent::V_MTE2>();
      AscendC::DataCopy(work, at(core, partials, chunk), uint32_t(partials.pitch));
      synchronize<HardEvent::MTE2_V>();
      AscendC::Add(sums, sums, work, int32_t(partials.count));
      barrier();
    }
  }

 private:
  OPC_FUNCTION GlobalTensor<float> at(i64 core, const Partials& partials, i64 chunk) const {
    return partials_[core * share_ + partials.offset + chunk * partials.pitch];
  }

  GlobalTensor<int32_t> flags_;
  GlobalTensor<float> partials_;
  i64 cores_, share_;
};

// Between two phases.
OPC_FUNCTION void release(AscendC::TPipe& pipe) {
  AscendC::PipeBarrier<PIPE_ALL>();
  pipe.Reset();
}

}  // namespace opc_tile
