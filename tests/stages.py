"""A module's IR at a stage of a target's pipeline."""

from opc.api.module import model_of
from opc.targets import pipeline
from opc.targets.table import target_for


def emit_stage(module, stage, target="cpp", **options):
    return pipeline.emit(target_for(target, **options), model_of(module), stage)
