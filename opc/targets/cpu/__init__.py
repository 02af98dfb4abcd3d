"""What `cpp` and `aicpu` share: the schedule for a CPU, the C++ printer, and the support headers."""

from pathlib import Path

INCLUDE = Path(__file__).with_name("include")
