"""What the page says of a kernel on the AI Core."""

from __future__ import annotations

from dataclasses import dataclass

from opc.targets.ascendc import checker
from opc.targets.ascendc.dialect import QueueOp, ScheduleOp, SlotOp


@dataclass
class OnCore:
    """`schedules` are in the order of their tiling keys. `launch` is the checker's run on the example."""

    operator: str
    schedules: list[ScheduleOp]
    launch: checker.Launch | None = None

    @property
    def key(self) -> int:
        """The schedule that ran, or else the one that fits any sizes."""
        return self.launch.tiling_key if self.launch else len(self.schedules) - 1

    @property
    def queues(self) -> list[QueueOp]:
        return [op for op in self.schedules[self.key].walk() if isinstance(op, QueueOp)]

    @property
    def slots(self) -> list[SlotOp]:
        return [op for op in self.schedules[self.key].walk() if isinstance(op, SlotOp)]

    @property
    def fullest(self) -> checker.CoreCounts | None:
        return max(self.launch.cores if self.launch else (), key=lambda core: core.ub_bytes, default=None)
