"""One compiled model, applied to the blocks of an array by the workers of a Dask cluster.

The executable is pickled as its model, so each worker builds it for its own CPU, or finds it in its cache.
"""

import dask.array
import numpy as np
from dask.distributed import Client

import opc
import opc.array_api as xp


def normalise(x):
    return x / xp.sqrt(xp.sum(x * x, axis=-1, keepdims=True))


def normalise_in_blocks(rows):
    run = opc.compile(opc.trace(normalise, "f32[n,64]"))
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        blocks = dask.array.from_array(rows, chunks=(3000, 64))
        return blocks.map_blocks(run, meta=rows[:0]).compute()


if __name__ == "__main__":
    result = normalise_in_blocks(np.random.default_rng(0).standard_normal((10_000, 64), np.float32))
    print("row lengths:", np.linalg.norm(result, axis=-1).round(4))
