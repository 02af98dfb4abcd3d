"""The shapes that get a schedule of their own, against NumPy."""

import subprocess

import numpy as np
import pytest

import opc
import opc.array_api as xp
from opc.runtime.toolchain import CPUS, FLAGS, find_compiler
from opc.targets.cpu import INCLUDE
from tests.batch import Batch, assert_same, counting, extremes, sample
from tests.stages import emit_stage


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.float16, np.int64])
def test_narrow_axes(dtype):
    b = Batch()
    for width in range(2, 8):
        x = sample((75, width), dtype)
        v = b.input(x)
        b.expect(f"centred {width}", v - xp.max(v, axis=1, keepdims=True), x - x.max(1, keepdims=True))
        b.expect(f"planes {width}", v.T + 1, x.T + 1)
    b.check("cpp")


@pytest.mark.parametrize("symbolic", [False, True])
def test_transposes_and_tall_columns(symbolic):
    b = Batch(symbolic)
    for shape, order, dtype in [
        ((2131, 43), (1, 0), np.float32),
        ((9, 70, 21), (2, 0, 1), np.int16),
        ((33, 5, 129), (2, 1, 0), np.float64),
        ((131, 70), (1, 0), np.uint8),
        ((3, 24, 67), (0, 2, 1), np.float16),
        ((101, 12), (1, 0), np.int8),
    ]:
        x = counting(shape, dtype)
        b.expect(f"{shape}", xp.permute_dims(b.input(x), order), x.transpose(order))
    for shape, axes in [((2051, 70), (0,)), ((50_003, 3), (0,)), ((2, 40, 37, 66), (1, 2))]:
        x = sample(shape)
        b.expect(f"sum {shape}", xp.sum(b.input(x), axis=axes), x.sum(axes), zero_signs=False)
        b.expect(f"max {shape}", xp.max(b.input(x) + 1, axis=axes), x.max(axes) + 1)
    b.check("cpp")


@pytest.mark.parametrize("cpu", CPUS.values(), ids=CPUS)
def test_transposes_move_square_blocks_on_every_cpu(cpu):
    for type in ("u8[640,480]", "f16[640,480]", "i32[640,480]", "f32[5000,12]", "f32[12,5000]", "f16[n,m]"):
        assert "load_transposed" in emit_stage(opc.trace(lambda x: x.T, type), "cpp", cpu=cpu.name), type
    heavy = opc.trace(lambda x, y: xp.tanh(x.T) * xp.exp(y), "f32[640,480]", "f32[480,640]")
    assert "load_transposed" in emit_stage(heavy, "cpp", cpu=cpu.name)


PARTIAL_VECTORS = """
#include "opc/memory.h"
using namespace opc;
template <class T, int N> bool moves_work() {
  bool works = true;
  for (int count = 1; count <= N; ++count) {
    T *from = new T[count], *to = new T[count];
    for (int k = 0; k < count; ++k) from[k] = T(251 - 3 * k);
    const vec<T, N> x = load<vec<T, N>>(from, count);
    store(to, x, count);
    for (int k = 0; k < N; ++k) works &= k < count ? x[k] == from[k] && to[k] == from[k] : x[k] == 0;
    delete[] from, delete[] to;
  }
  if constexpr (N > 2) works &= moves_work<T, N / 2>();
  return works;
}
int main() {
  return !(moves_work<u8, 32>() && moves_work<i16, 16>() && moves_work<f32, 8>() && moves_work<f64, 4>());
}
"""


def test_partial_vectors_stay_within_their_elements(tmp_path):
    """Built for the baseline, which has no masked moves."""
    (tmp_path / "partial.cpp").write_text(PARTIAL_VECTORS)
    command = [*find_compiler(), *FLAGS, "-fsanitize=address,undefined", "-I", INCLUDE, "partial.cpp"]
    subprocess.run(command, cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True, env={"ASAN_OPTIONS": "detect_leaks=0"})


@pytest.mark.parametrize("symbolic", [False, True])
def test_threads_share_a_row_that_one_nest_keeps_for_the_next(symbolic):
    b, x = Batch(symbolic), sample((8000,))
    twice = xp.tanh(xp.concat([b.input(x)] * 2))
    b.expect("twice", twice, np.tanh(np.tile(x, 2)), ulps=4)
    b.check("cpp")


def test_passes_over_rows_that_data_chooses():
    b, x, rows = Batch(), sample((45, 2051)), np.arange(48) * 7 % 45
    large, picks = b.input(x), b.input(rows)
    spread = xp.max(large[picks[:24]], axis=0) - xp.min(large[picks[24:]], axis=0)
    b.expect("spread", spread, x[rows[:24]].max(0) - x[rows[24:]].min(0), zero_signs=False)
    b.check("cpp")


def test_a_hoisted_reciprocal_keeps_the_special_values():
    values = np.concatenate([extremes(np.dtype(np.float32)), np.float32([1e-42, 3e-39, 1e38, 1e-30, 1e30])])
    x, terms = np.tile(values, (len(values), 2)), np.stack([values, *[0 * np.ones_like(values)] * 9], 1)
    result = opc.jit(lambda x, terms: x / xp.sum(terms, axis=1, keepdims=True))(x, terms)
    with np.errstate(all="ignore"):
        assert_same(result, x / terms.sum(1, keepdims=True), ulps=2)


WIDE_VECTORS = """
#include "opc/microkernels/floats.h"
#include "opc/shuffles.h"
using namespace opc;
template <class T, int N, int... K> bool shuffles_work(detail::LaneList<K...>) {
  using V = vec<T, N>;
  constexpr int count = sizeof...(K);
  T data[N * (N + 8)], copy[N * count];
  for (int k = 0; k < N * (N + 8); ++k) data[k] = T(k);
  store_interleaved(copy, load_spaced<V, count>(data + K)...);
  V columns[N];
  load_transposed(columns, data, N + 1);
  bool works = __builtin_memcmp(data, copy, sizeof copy) == 0;
  for (int k = 0; k < N * N; ++k) works &= columns[k / N][k % N] == T(k % N * (N + 1) + k / N);
  return works;
}
template <int... Count> bool all_shuffles_work() {
  return (shuffles_work<f32, 16>(detail::CountLanes<Count>{}) && ...) &&
         (shuffles_work<f64, 8>(detail::CountLanes<Count>{}) && ...);
}
int main() {
  f32 left[7 * 300], right[300 * 64], result[12 * 64];
  const i64 rows[] = {0, 300, 600, 900, 1200, 1500, 1800};
  for (int k = 0; k < 300 * 64; ++k) left[k % 2100] = k % 2100 % 7, right[k] = k % 5;
  for (int columns : {9, 32, 40, 64}) {
    floats::product<f32, 16, 4>(result, left, right, rows, 7, columns, 300, 64, 0);
    for (int k = 0; k < 7 * columns; ++k) {
      f32 sum = 0;
      for (int j = 0; j < 300; ++j) sum += left[k / columns * 300 + j] * right[j * 64 + k % columns];
      if (sum != result[k / columns * 64 + k % columns]) return 2;
    }
  }
  return !all_shuffles_work<2, 3, 4, 5, 6, 7>();
}
"""


def test_shuffles_and_tiles_of_the_widest_vectors(tmp_path):
    """They are generic, so a machine without AVX-512 can check them too."""
    (tmp_path / "wide.cpp").write_text("#include <initializer_list>\n" + WIDE_VECTORS)
    subprocess.run([*find_compiler(), *FLAGS, "-O1", "-I", INCLUDE, "wide.cpp"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True)
