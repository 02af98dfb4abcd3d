"""The count of threads under a container's CPU quota."""

import subprocess

from opc.runtime.files import replace_files
from opc.runtime.toolchain import find_compiler
from opc.targets.cpu import INCLUDE

MAIN = b"""#include "opc/support/quota.h"
int main(int, char** words) { printf("%d", int(opc::size_min(opc::cpu_quota(words[1], words[2]), 99))); }"""
CASES = [
    ("0::/\n", {"cpu.max": "150000 100000\n"}, 2),
    ("0::/a/b\n", {"a/b/cpu.max": "max 100000\n", "a/cpu.max": "30000 100000\n"}, 1),
    ("0::/a\n", {"a/cpu.max": "max 100000\n"}, 99),
    (
        "5:cpuset:/x\n4:cpu,cpuacct:/docker/id\n",
        {"cpu/cpu.cfs_quota_us": "300\n", "cpu/cpu.cfs_period_us": "100\n"},
        3,
    ),
    ("4:cpu:/\n", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100\n"}, 99),
]


def test_quotas_of_both_versions_and_of_outer_groups(tmp_path):
    (tmp_path / "main.cpp").write_bytes(MAIN)
    subprocess.run([*find_compiler(), "-std=c++17", "-I", INCLUDE, "main.cpp"], cwd=tmp_path, check=True)
    for number, (groups, files, threads) in enumerate(CASES):
        (root := tmp_path / str(number)).mkdir()
        replace_files(root, {name: text.encode() for name, text in (files | {"groups": groups}).items()})
        assert int(subprocess.check_output([tmp_path / "a.out", root / "groups", root])) == threads
