// A matrix product on a Cube core. A slab of each factor goes from global memory to L1, slices of it go on to L0A
// and L0B, Mmad sums those in L0C, and Fixpipe stores the tile. Queues of two buffers overlap the four pipes.
#pragma once

#include "opc_copy.h"
#include "opc_product.h"

namespace opc_tile {

using AscendC::TPosition;

// Between two phases of which one is on the Cube: all cores of both kinds wait for each other.
OPC_FUNCTION void meet() { AscendC::SyncAll<false>(); }

// Some `lines` of one matrix of a factor, from the `first` on.
template <class T, Storage How>
struct Panel {
  GM_ADDR matrix;
  const Factor& factor;
  i64 first, lines;
};

// One factor on its way to the Cube.
template <class T, bool IsRight>
class Feed {
 public:
  OPC_FUNCTION void init(i64 lines, i64 slab, i64 slice, AscendC::TPipe& pipe) {
    pipe.InitBuffer(slabs_, 2, uint32_t(lines * slab * sizeof(T)));
    pipe.InitBuffer(slices_, 2, uint32_t(lines * slice * sizeof(T)));
  }

  // Takes `depth` elements of each line into L1, after the first `done`.
  template <Storage How>
  OPC_FUNCTION void fetch(const Panel<T, How>& panel, i64 done, i64 depth) {
    const Factor& factor = panel.factor;
    const i64 at = done * factor.step;
    matrix_.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(panel.matrix));
    lines_ = panel.lines;
    height_ = How == Storage::along_lines ? round_up(depth, square) : round_up(lines_, fractal_side);
    slab_ = slabs_.template AllocTensor<T>();
    if constexpr (How == Storage::along_lines) {
      copy_rows(0, at + panel.first, depth, lines_, factor.step);
    } else if constexpr (How == Storage::packed) {
      copy_blocks(at + panel.first * lanes, ceil_div(depth, lanes), factor.step);
    } else {
      for (i64 line = 0, run; line < lines_; line += run) {
        run = size_min(factor.lines.run(panel.first + line), lines_ - line);
        copy_rows(line, at + factor.lines.offset(panel.first + line), run, depth, factor.lines.stride());
      }
    }
    slabs_.EnQue(slab_);
    slab_ = slabs_.template DeQue<T>();
  }

  OPC_FUNCTION void release_slab() { slabs_.FreeTensor(slab_); }

  // `depth` elements of the slab, from the `first` on, as Mmad reads them.
  template <Storage How>
  OPC_FUNCTION LocalTensor<T> slice(i64 first, i64 depth) {
    LocalTensor<T> slice = slices_.template AllocTensor<T>();
    if constexpr (How != Storage::along_lines && IsRight) {
      AscendC::LoadData2DParams fractals;
      fractals.repeatTimes = uint8_t(ceil_div(depth, lanes) * height_ / fractal_side);
      fractals.srcStride = 1;
      AscendC::LoadData(slice, slab_[uint32_t(first * height_)], fractals);
    } else if constexpr (How != Storage::along_lines) {
      load_window(slice, first * height_, 0, height_, round_up(depth, lanes), false);
    } else if constexpr (sizeof(T) > 1) {
      load_window(slice, 0, first, round_up(depth, fractal_side), round_up(lines_, lanes), true);
    } else {
      load_squares(slice, first / square, ceil_div(depth, square), ceil_div(lines_, square));
    }
    slices_.EnQue(slice);
    return slices_.template DeQue<T>();
  }

  // One block of zeros for each line.
  OPC_FUNCTION LocalTensor<T> zeros(i64 lines) {
    LocalTensor<T> slice = slices_.template AllocTensor<T>();
    AscendC::InitConstValue(slice.template ReinterpretCast<half>(),
                            AscendC::InitConstValueParams<half>(1, uint16_t(ceil_div(lines, fractal_side)), 0, half(0)));
    slices_.EnQue(slice);
    return slices_.template DeQue<T>();
  }

  OPC_FUNCTION void release(LocalTensor<T>& slice) { slices_.FreeTensor(slice); }

 private:
  static constexpr i64 lanes = block_bytes / sizeof(T), square = sizeof(T) == 1 ? 32 : fractal_side;
  static constexpr i64 max_pitch = 65535;

  // Rows of global memory, to rows of the slab's fractals from the `first` on.
  OPC_FUNCTION void copy_rows(i64 first, i64 at, i64 rows, i64 length, i64 pitch) {
    const bool is_one_call = pitch >= 1 && pitch <= max_pitch;
    const AscendC::Nd2NzParams shape(1, uint16_t(is_one_call ? rows : 1), uint16_t(length), 0,
                                     uint16_t(is_one_call ? pitch : length), uint16_t(height_), 1, 0);
    for (i64 row = 0; row < (is_one_call ? 1 : rows); ++row) {
      AscendC::DataCopy(slab_[uint32_t((first + row) * lanes)], matrix_[at + row * pitch], shape);
    }
  }

  // A packed weight is in fractals already. It has `all_lines` blocks for each block of depth.
  OPC_FUNCTION void copy_blocks(i64 at, i64 count, i64 all_lines) {
    const bool is_one_call = all_lines - lines_ <= max_pitch;
    const AscendC::DataCopyParams shape(uint16_t(is_one_call ? count : 1), uint16_t(lines_),
                                        uint16_t(is_one_call ? all_lines - lines_ : 0), uint16_t(height_ - lines_));
    for (i64 block = 0; block < (is_one_call ? 1 : count); ++block) {
      AscendC::DataCopy(slab_[uint32_t(block * height_ * lanes)], matrix_[at + block * all_lines * lanes], shape);
    }
  }

  // The slab is an image of one row, and a filter of 1 by 1 picks a window of it.
  OPC_FUNCTION void load_window(const LocalTensor<T>& slice, i64 at, i64 first_row, i64 rows, i64 columns, bool turns) {
    AscendC::LoadData3DParamsV2<T> window;
    window.l1H = 1;
    window.l1W = uint16_t(height_);
    window.channelSize = window.kExtension = uint16_t(columns);
    window.mStartPt = uint16_t(first_row);
    window.mExtension = uint16_t(rows);
    window.enTranspose = turns;
    AscendC::LoadData(slice, slab_[uint32_t(at)], window);
  }

  // Each square turns into two fractals, of 16 lines each. L0A has the depth innermost, and L0B the lines.
  OPC_FUNCTION void load_squares(const LocalTensor<T>& slice, i64 first, i64 deep, i64 wide) {
    AscendC::LoadData2dTransposeParams squares;
    squares.repeatTimes = uint8_t(deep);
    squares.srcStride = 1;
    squares.dstGap = uint16_t(IsRight ? 2 * wide - 1 : 0);
    squares.dstFracGap = uint16_t(IsRight ? 0 : deep - 1);
    for (i64 column = 0; column < wide; ++column) {
      AscendC::LoadDataWithTranspose(slice[uint32_t(column * (IsRight ? 1 : deep) * square * square)],
                                     slab_[uint32_t((column * height_ + first * square) * square)], squares);
    }
  }

  GlobalTensor<T> matrix_;
  AscendC::TQue<IsRight ? TPosition::B1 : TPosition::A1, 1> slabs_;
  AscendC::TQue<IsRight ? TPosition::B2 : TPosition::A2, 1> slices_;
  LocalTensor<T> slab_;
  i64 lines_, height_;  // The slab's lines, and the rows of each of its columns of fractals.
};

// It sums one tile at a time: `begin`, perhaps `load_bias`, any number of `add`, and `store`.
template <class T>
class Cube {
 public:
  OPC_FUNCTION void init(const Product& product, bool has_bias, AscendC::TPipe& pipe) {
    slab_ = product.slab, slice_ = product.slice;
    left_.init(product.rows, slab_, slice_, pipe);
    right_.init(product.columns, slab_, slice_, pipe);
    const i64 bytes = 4 * product.rows * product.columns;
    pipe.InitBuffer(tiles_, uint8_t(2 * bytes <= sums_bytes ? 2 : 1), uint32_t(bytes));
    if (!has_bias) return;
    pipe.InitBuffer(bias_rows_, 2, uint32_t(4 * max_lines));
    pipe.InitBuffer(bias_table_, 1, uint32_t(4 * max_lines));
  }

  OPC_FUNCTION void begin(i64 rows, i64 columns) {
    rows_ = rows, columns_ = columns, is_first_ = true, has_bias_ = false;
    // With one row, Mmad would read the left factor as a vector.
    call_.m = uint16_t(rows == 1 ? fractal_side : rows);
    sums_ = tiles_.template AllocTensor<Sum>();
  }

  template <class Bias>
  OPC_FUNCTION void load_bias(GM_ADDR address) {
    LocalTensor<Bias> row = bias_rows_.template AllocTensor<Bias>();
    AscendC::DataCopy(row, global<Bias>(address, columns_), AscendC::Nd2NzParams(1, 1, uint16_t(columns_), 0, uint16_t(columns_), 1, 1, 0));
    bias_rows_.EnQue(row);
    row = bias_rows_.template DeQue<Bias>();
    bias_ = bias_table_.template AllocTensor<Sum>();
    AscendC::DataCopy(bias_, row, AscendC::DataCopyParams(1, uint16_t(ceil_div(columns_ * sizeof(Bias), 64)), 0, 0));
    bias_rows_.FreeTensor(row);
    bias_table_.EnQue(bias_);
    bias_ = bias_table_.template DeQue<Sum>();
    has_bias_ = true;
  }

  template <Storage Left, Storage Right>
  OPC_FUNCTION void add(const Panel<T, Left>& left, const Panel<T, Right>& right, i64 depth) {
    // Transposed bytes lie in whole squares, and transposed floats in pairs of fractals.
    call_.n = uint16_t(sizeof(T) == 1 && Right == Storage::along_lines ? round_up(columns_, 32) : columns_);
    call_.kDirectionAlign = sizeof(T) == 4 && Left == Storage::along_lines;
    for (i64 done = 0; done < depth; done += slab_) {
      const i64 slab = size_min(slab_, depth - done);
      left_.fetch(left, done, slab);
      right_.fetch(right, done, slab);
      for (i64 first = 0; first < slab; first += slice_) {
        const i64 count = size_min(slice_, slab - first);
        accumulate(left_.template slice<Left>(first, count), right_.template slice<Right>(first, count), count);
      }
      left_.release_slab();
      right_.release_slab();
    }
  }

  template <class Out>
  OPC_FUNCTION void store(GM_ADDR address, i64 pitch) {
    // Mmad does nothing at a depth of 0, where the sums must still start.
    if (is_first_) {
      call_.n = uint16_t(columns_), call_.kDirectionAlign = false;
      accumulate(left_.zeros(rows_), right_.zeros(columns_), block_bytes / sizeof(T));
    }
    tiles_.EnQue(sums_);
    sums_ = tiles_.template DeQue<Sum>();
    AscendC::FixpipeParamsV220 shape(uint16_t(columns_), uint16_t(rows_), uint16_t(round_up(rows_, fractal_side)), uint32_t(pitch), false);
    shape.deqScalar = 0;
    if constexpr (sizeof(Out) == 2) {
      shape.quantPre = AscendC::IsSameType<Out, half>::value ? QuantMode_t::F322F16 : QuantMode_t::F322BF16;
    }
    AscendC::Fixpipe(global<Out>(address, (rows_ - 1) * pitch + columns_), sums_, shape);
    tiles_.FreeTensor(sums_);
  }

 private:
  using Sum = typename AscendC::Conditional<sizeof(T) == 1, int32_t, float>::type;

  OPC_FUNCTION void accumulate(LocalTensor<T> left, LocalTensor<T> right, i64 depth) {
    call_.k = uint16_t(depth);
    call_.cmatrixInitVal = is_first_ && !has_bias_;
    if (is_first_ && has_bias_) {
      AscendC::Mmad(sums_, left, right, bias_, call_);
      bias_table_.FreeTensor(bias_);
    } else {
      AscendC::Mmad(sums_, left, right, call_);
    }
    // The hardware orders the calls on a larger tile itself.
    if (call_.m / fractal_side * (call_.n / fractal_side) < 10) AscendC::PipeBarrier<PIPE_M>();
    left_.release(left);
    right_.release(right);
    is_first_ = false;
  }

  Feed<T, false> left_;
  Feed<T, true> right_;
  AscendC::TQue<TPosition::CO1, 1> tiles_;
  AscendC::TQue<TPosition::C1, 1> bias_rows_;
  AscendC::TQue<TPosition::C2, 1> bias_table_;
  LocalTensor<Sum> sums_, bias_;
  AscendC::MmadParams call_;
  i64 slab_, slice_, rows_, columns_;
  bool is_first_, has_bias_;
};

// Where one matrix of a factor or a result starts.
template <class T, class Place>
OPC_FUNCTION GM_ADDR matrix_of(GM_ADDR address, const Place& place, i64 matrix, i64 offset = 0) {
  return address + (place.start + place.batch.offset(matrix) + offset) * i64(sizeof(T));
}

struct NoBias {};

template <class T, class Out, class Bias, Storage Left, Storage Right>
class Multiplier {
 public:
  OPC_FUNCTION explicit Multiplier(const Product& product) : p(product) {}

  OPC_FUNCTION void init(AscendC::TPipe& pipe, GM_ADDR result, GM_ADDR left, GM_ADDR right, GM_ADDR bias = nullptr) {
    result_ = result, left_ = left, right_ = right, bias_ = bias;
    cube_.init(p, has_bias, pipe);
  }

  // Tiles go round the cores, so those that run together share their rows in L2.
  OPC_FUNCTION void Process() {
    const i64 tiles = AscendC::GetBlockIdx() < p.cores ? p.tiles() : 0;
    for (i64 tile = AscendC::GetBlockIdx(); tile < tiles; tile += p.cores) {
      const i64 band = tile / p.tiles_across();
      multiply(band / p.tiles_down(), band % p.tiles_down() * p.rows, tile % p.tiles_across() * p.columns);
    }
  }

 private:
  static constexpr bool has_bias = !AscendC::IsSameType<Bias, NoBias>::value;

  OPC_FUNCTION void multiply(i64 matrix, i64 row, i64 column) {
    const i64 rows = size_min(p.rows, p.left.lines.count() - row);
    const i64 columns = size_min(p.columns, p.right.lines.count() - column);
    cube_.begin(rows, columns);
    if constexpr (has_bias) cube_.template load_bias<Bias>(matrix_of<Bias>(bias_, p.bias, matrix, column));
    for (i64 tap = 0, taps = p.left.taps.count(); tap < taps; ++tap) {
      cube_.add(Panel<T, Left>{matrix_of<T>(left_, p.left, matrix, p.left.taps.offset(tap)), p.left, row, rows},
                Panel<T, Right>{matrix_of<T>(right_, p.right, matrix, p.right.taps.offset(tap)), p.right, column, columns},
                p.depth);
    }
    cube_.template store<Out>(matrix_of<Out>(result_, p.result, matrix, row * p.result.pitch + column), p.result.pitch);
  }

  const Product p;
  Cube<T> cube_;
  GM_ADDR result_;
  GM_ADDR left_;
  GM_ADDR right_;
  GM_ADDR bias_;
};

}  // namespace opc_tile
