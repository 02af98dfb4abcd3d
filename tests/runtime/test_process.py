"""A model lives through what happens to a process and to its files."""

import ctypes
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import opc
import opc.array_api as xp
from opc.targets.cpu.names import c_name

RELOADING = """
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>
#include "model.h"
#define CALL(name) ((__typeof__(name)*)dlsym(library, #name))
int main(void) {
  int64_t shape[] = {1 << 18};
  opc_tensor x = {calloc(1 << 18, 4), 1, shape}, y = {calloc(1 << 18, 4), 1, shape};
  for (int load = 0; load < 50; ++load) {
    void* library = dlopen("./libmodel.so", RTLD_NOW);
    model_model* model;
    if (!library || CALL(model_create)(NULL, &model) || CALL(model_run)(model, &x, &y)) return 2;
    CALL(model_destroy)(model);
    dlclose(library);
    if (dlopen("./libmodel.so", RTLD_NOW | RTLD_NOLOAD)) return 3;
    usleep(load % 2 * 1000);
  }
}
"""


def python(code):
    header = "import os, signal, threading, numpy as np, opc, opc.array_api as xp\n"
    subprocess.run([sys.executable, "-c", header + textwrap.dedent(code)], check=True, timeout=200)


def test_a_library_can_be_unloaded(tmp_path):
    opc.compile(opc.trace(lambda x: x * x + 1, "f32[n]")).save(tmp_path)
    (tmp_path / "main.c").write_text(RELOADING)
    subprocess.run(["cc", "main.c", "-ldl"], cwd=tmp_path, check=True)
    subprocess.run(["./a.out"], cwd=tmp_path, env={"OPC_NUM_THREADS": "3"}, check=True, timeout=200)


def test_c_refuses_weights_that_are_damaged_or_later(tmp_path):
    # The lengths end a message at each kind of place in a block of SHA-256.
    weights = [np.arange(1025 + k).astype(np.uint8) for k in (0, 45, 46, 53)]
    opc.compile(opc.trace(lambda x: [x + w for w in weights], "u8[]")).save(tmp_path)
    create = ctypes.CDLL(str(tmp_path / "libmodel.so")).model_create
    create.restype = ctypes.c_char_p
    intact, other = tmp_path / "model.weights.safetensors", tmp_path / "other"

    def failure(data):
        other.write_bytes(data)
        return create(bytes(other), ctypes.byref(ctypes.c_void_p()))

    data = intact.read_bytes()
    assert failure(data) is None
    assert b"damaged" in failure(data[:-1] + bytes([data[-1] ^ 1]))
    assert b"missing" in failure(data[:-1]) and b"cut short" in failure(data[:20])
    save_file(load_file(intact), other, {"opc.version": "27"})
    assert b"format version 27" in failure(other.read_bytes())


def test_an_executable_outlives_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OPC_CACHE_DIR", str(tmp_path / "cache"))
    run = opc.compile(opc.trace(lambda x: x * 3, "f32[n]"))
    shutil.rmtree(tmp_path / "cache")
    assert run(np.float32([2])).tolist() == [6]
    shutil.rmtree(tmp_path / "cache")
    run.save(tmp_path / "out")
    assert opc.load_compiled(tmp_path / "out")(np.float32([2])).tolist() == [6]


def test_a_group_cannot_put_libraries_in_the_cache(tmp_path, monkeypatch):
    tmp_path.chmod(0o2775)
    monkeypatch.setenv("OPC_CACHE_DIR", str(tmp_path))
    opc.compile(opc.trace(lambda x: x + 1, "f32[n]"))
    assert {path.parent.name for path in tmp_path.rglob("*.so")} == {f"user-{os.getuid()}"}


def test_cxx_may_be_relative(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("compiler").symlink_to(shutil.which("c++"))
    monkeypatch.setenv("CXX", "./compiler")
    assert opc.compile(opc.trace(lambda x: -x, "f32[n]")).target == "cpp"


def test_a_signal_ends_a_long_call_and_the_model_goes_on():
    python("""
        run = opc.compile(opc.trace(lambda x: xp.sum(xp.sin(x[:, None] * x), axis=1), "f32[n]"))
        x = np.ones(3_000_000, np.float32)
        run(x[:9])
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            run(x)
            raise SystemExit("it ran to the end")
        except KeyboardInterrupt:
            pass
        x = np.linspace(0, 1, 30000, dtype=np.float32)  # Long enough for several rounds.
        np.testing.assert_allclose(run(x)[::997], np.sin(x[::997, None] * x).sum(1), rtol=1e-5)
    """)


def test_kernels_fit_a_small_stack():
    python("""
        def attend(q, k):
            return xp.softmax(xp.tanh(xp.softmax(q @ k.T, axis=-1)), axis=-1) @ k

        mix = opc.trace(lambda x: sum(xp.softmax(x * (k + 1.0), axis=-1) for k in range(6)), "f32[n,10000]")
        runs = opc.compile(mix), opc.compile(opc.trace(attend, "f32[n,64]", "f32[416,64]"))
        inputs = [np.ones((2, 10000), np.float32)], [np.ones((n, 64), np.float32) for n in (50, 416)]
        found = []
        threading.stack_size(128 << 10)
        thread = threading.Thread(target=lambda: found.extend(run(*xs) for run, xs in zip(runs, inputs)))
        thread.start(), thread.join()
        assert np.allclose(found[0], 6 / 10000) and np.allclose(found[1], 1)
    """)


def test_a_child_forked_during_another_threads_first_call_can_call():
    python("""
        from opc.runtime.native import NativeModel

        first, second = (opc.compile(opc.trace(lambda x: x + k, "f32[]")) for k in (1, 2))
        entered, create = threading.Event(), NativeModel.__init__
        NativeModel.__init__ = lambda *arguments: (entered.set(), threading.Event().wait())
        threading.Thread(target=first, args=(np.float32(0),), daemon=True).start()
        entered.wait()
        NativeModel.__init__ = create
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit(int(second(np.float32(1)) != 3))
        assert os.waitpid(child, 0)[1] == 0
    """)


def test_an_input_too_large_to_copy_is_an_error(target):
    run = opc.compile(opc.trace(xp.max, "f32[n,m]"), target)
    for one in (np.float32(1), np.array(1, ">f4")):
        with pytest.raises(opc.OpcError, match="no memory"):
            run(np.broadcast_to(one, (1 << 25, 1 << 25)))


@pytest.mark.parametrize("title", ["timer", "sem", "signal", "Threads", "optimized", "pthread_mutex", "dl"])
def test_a_name_of_the_system_gets_a_prefix(title):
    assert c_name(title) == f"model_{title}"
