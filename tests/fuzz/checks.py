"""What is asked of a model. Each check gives the cases that fail it, with how."""

import io
import shutil
import subprocess
import sysconfig
import traceback
from functools import partial
from itertools import chain

import numpy as np
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

import opc
from opc.api.module import graph_of, model_of
from opc.dialect.context import new_context, new_module
from opc.dialect.function import entry
from opc.passes.reference import run_reference
from opc.targets import pipeline
from opc.targets.ascendc.build import tile_ir
from opc.targets.ascendc.cube.dialect import CUBE
from opc.targets.ascendc.dialect import TILE
from opc.targets.ascendc.steps import Steps
from opc.targets.ascendc.target import AscendC
from opc.targets.cpp.target import Cpp
from opc.targets.interp.target import Interp
from opc.targets.target import STAGES
from tests.fuzz.graphs import Model

_CPU = Cpp("x86-64-v3")


def unless_it_loops(build):
    """The Ascend targets refuse some control flow, such as the loop within `solve`."""
    try:
        return build()
    except opc.UnsupportedError as error:
        if any(diagnostic.code != "control-flow" for diagnostic in error.diagnostics):
            raise
        return None


def results(model, target, **options):
    if not (run := unless_it_loops(lambda: opc.compile(model.module, target, **options))):
        # The other graphs of a batch are still checked.
        for alone in (Model([case]) for case in model.cases if len(model.cases) > 1):
            yield from results(alone, target, **options)
        return
    for call in range(model.calls):
        yield from model.mismatches(call, run(*model.inputs(call)))


def results_on_310p(model):
    """It has no infinite or NaN f16, so nothing is expected of a case that meets one."""
    for case, problem in results(model, "ascendc", soc="ascend310p", fallback="aicpu"):
        arrays = (getattr(value, "array", None) for values in case.values for value in values.values())
        if all(np.isfinite(a).all() for a in arrays if isinstance(a, np.ndarray) and a.dtype == np.float16):
            yield case, problem


def passes(model):
    """The graph as built, and after each pass that changes it, on the primitives' references."""
    ir, before = new_module([graph_of(model.module).clone()]), None
    for step in [None, *pipeline.passes(_CPU, until="fused")]:
        pipeline.run([step] if step else [], ir)
        if before != (before := str(ir)):
            for call in range(model.calls):
                found = run_reference(entry(ir), dict(zip(model.module.inputs, model.inputs(call))))
                for case, problem in model.mismatches(call, found):
                    yield case, f"after {step.name if step else 'building'}, {problem}"


def stages(model):
    ir = new_module([graph_of(model.module).clone()])
    for earlier, stage in zip(("source", *STAGES), STAGES):
        yield stage, pipeline.run(pipeline.passes(_CPU, earlier, stage), ir)
    if steps := unless_it_loops(lambda: Steps(AscendC(), model_of(model.module))):
        yield "tiles", tile_ir(steps, "ascend910b", has_fallback=True)


def verified(model):
    """The IR verifies after every pass of every target."""
    for target in (_CPU, Interp(), AscendC()):
        ir = model_of(model.module).ir()
        for step in pipeline.passes(target):
            try:
                pipeline.run([step], ir).verify()
            except VerifyException as error:
                yield from ((case, f"after {step.name}: {error.args[0]}") for case in model.cases)
                return


def parse(stage, printed):
    if stage != "tiles":
        return opc.parse(printed)._ir
    context = new_context()
    for dialect in (TILE, CUBE):
        context.load_dialect(dialect)
    return Parser(context, printed).parse_module()


def text(model):
    """Each stage prints, parses back unchanged and verifies."""
    for stage, ir in stages(model):
        parsed = parse(stage, printed := str(ir))
        parsed.verify()
        if str(parsed) != printed:
            changed = (f"{a}\n{b}" for a, b in zip(printed.split("\n"), str(parsed).split("\n")) if a != b)
            yield from (
                (case, f"{stage} reads back changed:\n{next(changed, '')}") for case in model.cases[:1]
            )


def find_iree_opt():
    """pip puts it beside Python, which is not on the PATH unless the environment is activated."""
    return shutil.which("iree-opt", path=sysconfig.get_path("scripts")) or shutil.which("iree-opt")


def mlir(model):
    """MLIR's own parser accepts the generic form of each stage."""
    stream = io.StringIO()
    for _, ir in stages(model):
        Printer(stream, print_generic_format=True).print_op(ir)
        stream.write("\n// -----\n")
    command = [find_iree_opt(), "--allow-unregistered-dialect", "--split-input-file"]
    done = subprocess.run(command, input=stream.getvalue(), capture_output=True, text=True)
    if done.returncode:
        yield from ((case, done.stderr[:600]) for case in model.cases)


CHECKS = {
    "interp": partial(results, target="interp"),
    "passes": passes,
    "verified": verified,
    "text": text,
    "mlir": mlir,
    "cpp": partial(results, target="cpp"),
    "large": lambda model: chain(results(model, "cpp"), results(model, "interp")),
    "aicpu": partial(results, target="aicpu"),
    "ascend910b": partial(results, target="ascendc", soc="ascend910b", fallback="aicpu"),
    "ascend310p": results_on_310p,
}


def problems(check, cases):
    """The first problem of each failing case, by its position. An exception counts against all of them."""
    found = {}
    try:
        for case, problem in CHECKS[check](Model(cases)):
            found.setdefault(cases.index(case), problem)
    except Exception as error:
        told = (
            f"{type(error).__name__}: {error}"
            if isinstance(error, opc.OpcError)
            else traceback.format_exc(-4)
        )
        return dict.fromkeys(range(len(cases)), told[:2000])
    return found
