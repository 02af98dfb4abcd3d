// Attention with an online softmax, on all three cores of a block. For each block of keys the Cube core gives
// scores, its vector cores turn half of the rows each into weights, the Cube core mixes the values by those, and
// the vector cores add that to their rescaled totals. The scores run one block ahead, so both units stay busy.
#pragma once

#include "opc_cube.h"

namespace opc_tile {

// The running softmax of one vector core's rows. Each row has `width` floats.
template <class T>
class OnlineSoftmax {
 public:
  static constexpr i64 width = AttentionProduct::key_block, max_rows = AttentionProduct::max_rows / 2;

  OPC_FUNCTION void init(AscendC::TPipe& pipe) {
    constexpr i64 tile = max_rows * width;
    pipe.InitBuffer(buffer_, uint32_t(4 * (4 * tile + 20 * max_rows)));
    scores_ = buffer_.Get<float>(), work_ = scores_[tile], narrow_ = work_[tile], totals_ = narrow_[tile];
    tops_ = totals_[tile], sums_ = tops_[max_rows], column_ = sums_[max_rows], factors_ = column_[max_rows];
    spread_ = factors_[2 * max_rows], bits_ = as<uint8_t>(spread_[8 * max_rows]);
  }

  // The least float keeps `score - top` from being NaN while all scores are minus infinity.
  OPC_FUNCTION void begin(i64 rows) {
    rows_ = rows;
    barrier();
    AscendC::Duplicate(totals_, 0.0f, count());
    AscendC::Duplicate(tops_, -3.40282347e38f, int32_t(max_rows));
    AscendC::Duplicate(sums_, 0.0f, int32_t(max_rows));
  }

  OPC_FUNCTION void load_scores(GM_ADDR address, float scale) {
    synchronize<HardEvent::V_MTE2>();
    AscendC::DataCopy(scores_, global<float>(address, count()), uint32_t(count()));
    synchronize<HardEvent::MTE2_V>();
    AscendC::Muls(scores_, scores_, scale, count());
  }

  // Minus infinity hides a key whatever its score is. Other entries are added.
  OPC_FUNCTION void apply_mask(GM_ADDR address, i64 pitch, i64 keys) {
    const GlobalTensor<float> mask = global<float>(address, (rows_ - 1) * pitch + keys);
    const i64 together = pitch >= keys && pitch < max_gap ? rows_ : 1;
    const AscendC::DataCopyExtParams shape(uint16_t(together), uint32_t(4 * keys), uint32_t(together > 1 ? 4 * (pitch - keys) : 0),
                                           uint32_t((width - keys) / 8), 0);
    for (i64 row = 0; row < rows_; row += together) {
      AscendC::DataCopyPad(work_[row * width], mask[row * pitch], shape, AscendC::DataCopyPadExtParams<float>());
    }
    synchronize<HardEvent::MTE2_V>();
    AscendC::CompareScalar(bits_, work_, hidden(), AscendC::CMPMODE::EQ, uint32_t(count()));
    barrier();
    AscendC::Add(scores_, scores_, work_, count());
    AscendC::Not(as<uint16_t>(bits_), as<uint16_t>(bits_), count() / 16);
    barrier();
    AscendC::Select(scores_, bits_, scores_, hidden(), AscendC::SELMODE::VSEL_TENSOR_SCALAR_MODE, uint32_t(count()));
  }

  // The weights are relative to the new maxima. `slot` keeps the factors that bring earlier totals in line.
  OPC_FUNCTION void store_weights(GM_ADDR address, i64 keys, i64 slot) {
    const LocalTensor<float> factors = factors_[slot * max_rows];
    const int32_t rows = int32_t(rows_);
    barrier();
    for (i64 first = keys / lanes * lanes; first < width; first += lanes) {
      uint64_t beyond[] = {~uint64_t(0) << size_max(keys - first, 0), 0};
      AscendC::Duplicate(scores_[first], hidden(), beyond, uint8_t(rows), 1, row_blocks);
    }
    barrier();
    AscendC::Max(work_, scores_, scores_[lanes], uint64_t(lanes), uint8_t(rows), {1, 1, 1, 8, row_blocks, row_blocks});
    barrier();
    AscendC::WholeReduceMax(column_, work_, int32_t(lanes), rows, 1, 1, 8, AscendC::ReduceOrder::ORDER_ONLY_VALUE);
    barrier();
    AscendC::Max(column_, column_, tops_, rows);
    barrier();
    AscendC::Sub(factors, tops_, column_, rows);
    spread(column_);
    AscendC::Adds(tops_, column_, 0.0f, rows);
    AscendC::Exp(factors, factors, rows);
    for (i64 first = 0; first < width; first += lanes) {
      AscendC::Sub(scores_[first], scores_[first], spread_, uint64_t(lanes), uint8_t(rows), by_row());
    }
    barrier();
    AscendC::Exp(scores_, scores_, count());
    AscendC::Mul(sums_, sums_, factors, rows);
    barrier();
    AscendC::Add(work_, scores_, scores_[lanes], uint64_t(lanes), uint8_t(rows), {1, 1, 1, 8, row_blocks, row_blocks});
    barrier();
    AscendC::WholeReduceSum(column_, work_, int32_t(lanes), rows, 1, 1, 8);
    barrier();
    AscendC::Add(sums_, sums_, column_, rows);
    AscendC::DataCopy(global<T>(address, count()), narrowed<T>(scores_), uint32_t(count()));
  }

  OPC_FUNCTION void add_mixed(GM_ADDR address, i64 slot) {
    synchronize<HardEvent::V_MTE2>();
    AscendC::DataCopy(work_, global<float>(address, count()), uint32_t(count()));
    spread(factors_[slot * max_rows]);
    for (i64 first = 0; first < width; first += lanes) {
      AscendC::Mul(totals_[first], totals_[first], spread_, uint64_t(lanes), uint8_t(rows_), by_row());
    }
    barrier();
    synchronize<HardEvent::MTE2_V>();
    AscendC::Add(totals_, totals_, work_, count());
  }

  // A sum of weights is 0 for a row that saw no key, and otherwise at least 1.
  template <class Out>
  OPC_FUNCTION void finish(GM_ADDR address, i64 pitch, i64 columns, bool gives_zeros) {
    barrier();
    if (gives_zeros) AscendC::Maxs(sums_, sums_, 0.5f, int32_t(rows_));
    spread(sums_);
    for (i64 first = 0; first < width; first += lanes) {
      AscendC::Div(totals_[first], totals_[first], spread_, uint64_t(lanes), uint8_t(rows_), by_row());
    }
    const LocalTensor<Out> rows = narrowed<Out>(totals_);
    const GlobalTensor<Out> result = global<Out>(address, (rows_ - 1) * pitch + columns);
    const i64 together = pitch >= columns && pitch < max_gap ? rows_ : 1, size = sizeof(Out);
    const AscendC::DataCopyExtParams shape(uint16_t(together), uint32_t(size * columns), uint32_t((width - columns) * size / block_bytes),
                                           uint32_t(together > 1 ? size * (pitch - columns) : 0), 0);
    for (i64 row = 0; row < rows_; row += together) AscendC::DataCopyPad(result[row * pitch], rows[row * width], shape);
  }

 private:
  static constexpr i64 lanes = 64, max_gap = i64(1) << 29;
  static constexpr uint8_t row_blocks = width / 8;

  OPC_FUNCTION static float hidden() { return -__builtin_inff(); }
  OPC_FUNCTION static AscendC::BinaryRepeatParams by_row() { return {1, 1, 0, row_blocks, row_blocks, 1}; }
  OPC_FUNCTION int32_t count() const { return int32_t(rows_ * width); }

  // A block for each row, of its entry in the column.
  OPC_FUNCTION void spread(const LocalTensor<float>& column) {
    barrier();
    AscendC::Brcb(spread_, column, uint8_t(ceil_div(rows_, 8)), {1, 8});
    barrier();
  }

  // The rows, ready to be copied out.
  template <class To>
  OPC_FUNCTION LocalTensor<To> narrowed(const LocalTensor<float>& rows) {
    barrier();
    synchronize<HardEvent::MTE3_V>();
    if constexpr (sizeof(To) == 4) {
      AscendC::Adds(narrow_, rows, 0.0f, count());
    } else {
      LocalTensor<To> halves = as<To>(narrow_);
      convert(halves, rows, count());
    }
    synchronize<HardEvent::V_MTE3>();
    return as<To>(narrow_);
  }

  AscendC::TBuf<TPosition::VECCALC> buffer_;
  LocalTensor<float> scores_, work_, narrow_, totals_, tops_, sums_, column_, factors_, spread_;
  Mask bits_;
  i64 rows_;
};

template <class T, class Out, bool HasMask, Storage Queries, Storage Keys, Storage Values>
class Attender {
 public:
  OPC_FUNCTION explicit Attender(const AttentionProduct& product) : p(product) {}

  OPC_FUNCTION void init(AscendC::TPipe& pipe, GM_ADDR exchange, GM_ADDR result, GM_ADDR queries, GM_ADDR keys, GM_ADDR values,
                         GM_ADDR mask = nullptr) {
    result_ = result, queries_ = queries, keys_ = keys, values_ = values, mask_ = mask;
    block_ = AscendC::GetBlockIdx() / AscendC::GetTaskRation();
    exchange_ = exchange + block_ * p.exchange_bytes;
    if ASCEND_IS_AIC {
      cube_.init(p, false, pipe);
    } else {
      softmax_.init(pipe);
    }
  }

  OPC_FUNCTION void Process() {
    const i64 bands = block_ < p.cores ? p.bands() : 0;
    for (i64 band = block_; band < bands; band += p.cores) {
      const i64 matrix = band / p.tiles_down(), row = band % p.tiles_down() * p.rows;
      const i64 rows = size_min(p.rows, p.left.lines.count() - row), half = ceil_div(rows, 2);
      if ASCEND_IS_AIC {
        multiply(matrix, row, rows);
      } else {
        const i64 first = AscendC::GetSubBlockIdx() * half;
        weigh(matrix, row, first, size_min(half, rows - first));
      }
    }
  }

 private:
  // Each names a cross-core flag, and a pair of slots. A slot is free again when the next flag has come back.
  enum Stage { scores, weights, mixed };
  static constexpr i64 width = AttentionProduct::key_block;

  template <class Element>
  OPC_FUNCTION GM_ADDR slot(Stage stage, i64 step, i64 row = 0) const {
    return exchange_ + (2 * stage + step % 2) * p.slot_bytes + row * width * i64(sizeof(Element));
  }
  OPC_FUNCTION i64 keys_in(i64 step) const { return size_min(width, p.right.lines.count() - step * width); }

  OPC_FUNCTION void multiply(i64 matrix, i64 row, i64 rows) {
    const Factor in_slot = {0, {}, {}, {1, {rows}, {width}}, 1};
    const i64 columns = p.values.lines.count();
    for (i64 step = 0, steps = p.tiles_across(); step <= steps; ++step) {
      if (step < steps) {
        cube_.begin(rows, keys_in(step));
        cube_.add(Panel<T, Queries>{matrix_of<T>(queries_, p.left, matrix), p.left, row, rows},
                  Panel<T, Keys>{matrix_of<T>(keys_, p.right, matrix), p.right, step * width, keys_in(step)}, p.depth);
        cube_.template store<float>(slot<float>(scores, step), width);
        AscendC::CrossCoreSetFlag<2, PIPE_FIX>(scores);
      }
      if (const i64 last = step - 1; last >= 0) {
        AscendC::CrossCoreWaitFlag(weights);
        cube_.begin(rows, columns);
        cube_.add(Panel<T, Storage::along_depth>{slot<T>(weights, last), in_slot, 0, rows},
                  Panel<T, Values>{matrix_of<T>(values_, p.values, matrix, last * width * p.values.step), p.values, 0, columns},
                  keys_in(last));
        cube_.template store<float>(slot<float>(mixed, last), width);
        AscendC::CrossCoreSetFlag<2, PIPE_FIX>(mixed);
      }
    }
  }

  // `rows` of the band from its `first` on. A core with none still answers the flags.
  OPC_FUNCTION void weigh(i64 matrix, i64 row, i64 first, i64 rows) {
    const i64 steps = p.tiles_across();
    if (rows > 0) softmax_.begin(rows);
    for (i64 step = 0; step <= steps; ++step) {
      if (step < steps) {
        AscendC::CrossCoreWaitFlag(scores);
        if (rows > 0) {
          softmax_.load_scores(slot<float>(scores, step, first), p.scale);
          if constexpr (HasMask) {
            softmax_.apply_mask(matrix_of<float>(mask_, p.bias, matrix, (row + first) * p.bias.pitch + step * width), p.bias.pitch,
                                keys_in(step));
          }
          softmax_.store_weights(slot<T>(weights, step, first), keys_in(step), step % 2);
        }
        AscendC::CrossCoreSetFlag<2, PIPE_MTE3>(weights);
      }
      if (const i64 last = step - 1; last >= 0) {
        AscendC::CrossCoreWaitFlag(mixed);
        if (rows > 0) softmax_.add_mixed(slot<float>(mixed, last, first), last % 2);
      }
    }
    if (rows == 0) return;
    softmax_.template finish<Out>(matrix_of<Out>(result_, p.result, matrix, (row + first) * p.result.pitch), p.result.pitch,
                                  p.values.lines.count(), p.gives_zeros || steps == 0);
  }

  const AttentionProduct p;
  Cube<T> cube_;
  OnlineSoftmax<T> softmax_;
  i64 block_;
  GM_ADDR exchange_;
  GM_ADDR result_;
  GM_ADDR queries_;
  GM_ADDR keys_;
  GM_ADDR values_;
  GM_ADDR mask_;
};

}  // namespace opc_tile
