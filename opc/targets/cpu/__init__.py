"""What `cpp` and `aicpu` share: the schedule for a CPU, the C++ printer, and the support headers."""
