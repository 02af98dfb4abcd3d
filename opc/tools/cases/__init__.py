"""Ascend system-test case files: reading them, running them on any target, and the report."""
