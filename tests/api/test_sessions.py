"""State, and inputs that a call may write."""

import pickle
import subprocess
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opc
import opc.array_api as xp
from tests.batch import normal

DECODER = """opc.func @main(%ids: i64[new], %past: f32[2,old,3], %total: f32[3])
    -> (y: f32[3], present: f32[2,?,3], sum: f32[3]) {
  %table = opc.iota([5, 2, 3], dtype=f32)
  %rows = opc.gather(%table, %ids)
  %keys = opc.transpose(%rows, axes=[1, 0, 2])
  %present = opc.concat(%past, %keys, axis=1)
  %y = opc.sum(%present, axes=[0, 1])
  %sum = opc.add(%total, %y)
  opc.return %y, %present, %sum
}"""
STATE = {"past": "present", "total": "sum"}
START = {"past": normal((2, 1, 3)).round(), "total": np.zeros(3, "f")}


@pytest.fixture(scope="module", params=["interp", "cpp"])
def decoder(request):
    return opc.compile(opc.parse(DECODER), request.param, state=STATE)


def decoded(steps):
    past, total = START.values()
    for ids in steps:
        past = np.concatenate([past, np.broadcast_to(np.float32(ids)[:, None], (2, len(ids), 3))], 1)
        total = total + past.sum((0, 1))
    return past.sum((0, 1)), past, total


def check(session, steps):
    for ids in steps:
        y = session(ids=np.array(ids, np.int64))
    for found, expected in zip((y, *session.state.values()), decoded(steps), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def test_sessions_are_independent_and_may_run_in_threads(decoder):
    plans = [[[k, 1], [], *[[k]] * 40] for k in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, [decoder.session(**START) for _ in plans], plans))


def test_a_plain_call_takes_and_gives_the_state(decoder):
    for found, expected in zip(decoder(np.array([1, 4]), **START), decoded([[1, 4]]), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def test_a_failed_call_leaves_the_state(decoder):
    session = decoder.session(**START)
    for ids, message in (([1, 9], "out of range"), ([[1]], "rank 1"), (np.float32([1]), "its elements")):
        with pytest.raises(opc.VerifyError, match=message):
            session(ids)
    session.state["past"][...] = 99
    check(session, [[2], [3]])


def test_it_survives_a_folder_a_pickle_and_the_cache(decoder, tmp_path):
    decoder.save(tmp_path / "out")
    (file := tmp_path / "model.mlir").write_text(DECODER)
    cold, warm = (opc.compile(file, decoder.target, state=STATE) for _ in range(2))
    for run in (opc.load_compiled(tmp_path / "out"), pickle.loads(pickle.dumps(warm)), cold, warm):
        check(run.session(**START), [[2, 0], [3]])


@pytest.mark.parametrize(
    ("state", "start", "message"),
    [
        ({"passt": "present"}, {}, "did you mean 'past'"),
        ({"past": "presents"}, {}, "did you mean 'present'"),
        ({"past": "sum"}, {}, "cannot become input 'past'"),
        (["past"], {}, "must be a dict"),
        (STATE, {"past": START["past"]}, "the state 'total' .* is missing"),
        (STATE, START | {"ids": [1]}, "there is no state 'ids'"),
        (STATE, START | {"past": normal((3, 1, 3))}, "must be 2"),
        (STATE, START | {"total": np.zeros(3)}, "its elements are float64"),
    ],
)
def test_bad_state_is_named(state, start, message):
    with pytest.raises(opc.VerifyError, match=message):
        opc.compile(opc.parse(DECODER), "interp", state=state).session(**start)


def test_a_growing_cache_is_not_copied():
    text = opc.compile(opc.parse(DECODER), state=STATE)._build.library.source
    assert "opc::append(" in text and "{3, 4, 1, 0}" in text  # The output takes the memory of input 1.


def test_a_buffer_of_the_model_lasts_from_call_to_call(target):
    g = opc.Graph()
    cache, row, at = g.input("cache", "f16[4,2]"), g.input("row", "f16[1,2]"), g.input("at", "i64[2]")
    g.keep(cache, "next", np.float16(1))
    g.output("y", g.gather(new := g.scatter(cache, row, [at[:1]]), at[1]))
    g.output("next", new)
    run, row = opc.compile(g.build(), target), np.float16([[2, 3]])
    assert (list(run.inputs), list(run.outputs)) == (["row", "at"], ["y"])
    assert run(row, [0, 1]).tolist() == [1, 1]
    with pytest.raises(opc.VerifyError, match="out of range"):
        run(row * 5, [0, 7])
    assert run(row * 2, [1, 0]).tolist() == [2, 3] and run.session()(row, [1, 0]).tolist() == [1, 1]


def adam(params, moment, gradient):
    moment = 0.5 * moment + gradient
    return {"w": params["w"] - moment / xp.sqrt(moment * moment + 1)}, moment


def test_donated_arguments_become_the_results():
    step, (w, moment, gradient) = opc.jit(adam, donate_argnums=(0, 1)), normal((3, 1003))
    expected = adam({"w": w}, moment, gradient)
    params, new = step({"w": w}, moment, gradient)
    np.testing.assert_allclose([params["w"], new], [expected[0]["w"], expected[1]], rtol=1e-5, atol=1e-6)
    assert sorted(np.shares_memory(a, b) for a in (params["w"], new) for b in (w, moment)) == [0, 0, 1, 1]


def test_an_argument_that_cannot_be_given_up_is_left_alone():
    step = opc.jit(lambda x, y: x + xp.flip(y), donate_argnums=0)
    (frozen := np.arange(40.0)).flags.writeable = False
    wide, both = np.arange(80.0) // 2, np.arange(40.0)
    for x, y in ((frozen, np.arange(40.0)), (wide[::2], np.arange(40.0)), (both, both)):
        assert (step(x, y) == 39).all() and (x == np.arange(40)).all()


def test_a_donated_table_is_updated_without_a_copy():
    def update(table, at, row):
        table[at] = row
        return table

    step, table = opc.jit(update, donate_argnums=0), np.zeros((1000, 1000), "f")
    step(table, np.array(2), np.ones(1000, "f"))
    tracemalloc.start()
    result = step(table, np.array(3), np.ones(1000, "f"))
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    assert np.shares_memory(result, table) and result.sum() == 2000 and peak < table.nbytes / 10


C_PROGRAM = r"""
#include <stdio.h>
#include "model.h"
#define MUST(call) if ((message = call)) return puts(message), 1

int main(void) {
  const char* message;
  model_model* model;
  model_session* session;
  float past[6] = {1, 2, 3, 4, 5, 6}, total[3] = {0}, kept[18];
  int64_t ids[1], one[] = {1}, three[] = {3}, past_shape[] = {2, 1, 3}, y_shape[1];
  opc_tensor state[] = {{past, 3, past_shape}, {total, 1, three}}, inputs[3] = {{ids, 1, one}};
  MUST(model_create(NULL, &model));
  MUST(model_session_create(model, &session));
  for (int k = 0; k < 2; ++k) MUST(model_session_set(session, k + 1, state + k));
  for (ids[0] = 3; ids[0] < 6; ++ids[0]) {
    opc_tensor outputs[3] = {{NULL, 1, y_shape}};
    const opc_status status = model_status(model_session_call(session, inputs, outputs));
    printf("%d %g\n", status == OPC_BAD_INDEX, status == OPC_OK ? *(float*)outputs[0].data : 0);
    model_release(outputs[0].data);
  }
  state[0].data = kept;
  MUST(model_session_get(session, 1, state));
  printf("%d %g %g %g\n", (int)past_shape[1], kept[2], kept[3], kept[9]);
  printf("%d\n", model_status(model_session_set(session, 0, state)) == OPC_BAD_ARGUMENT);
  model_session_destroy(session);
  model_destroy(model);
}
"""


def test_a_session_from_c(tmp_path):
    opc.compile(opc.parse(DECODER), state=STATE).save(tmp_path)
    (tmp_path / "main.c").write_text(C_PROGRAM)
    command = ["cc", "-std=c99", "-Wall", "-Werror", "main.c", "./libmodel.so", "-o", "main"]
    subprocess.run(command, cwd=tmp_path, check=True)
    printed = subprocess.run(["./main"], cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert printed.splitlines() == ["0 11", "0 19", "1 0", "3 3 3 4", "1"]
