"""What `cpp` and `aicpu` share: the schedule for a CPU, the C++ printer, and the support headers."""

from pathlib import Path

INCLUDE = Path(__file__).with_name("include")


def microkernel_declarations(instances: list[str], linkage: str) -> str:
    """Their headers, and with linked support code a declaration of each, which `linkage` begins."""
    headers = dict.fromkeys(f'#include "opc/microkernels/{name.partition("::")[0]}.h"' for name in instances)
    declarations = (f"{linkage} decltype({name}) {name};" for name in instances)
    lines = [*headers, "#ifdef OPC_LINKS_SUPPORT", "namespace opc {", *declarations, "}", "#endif\n"]
    return "\n".join(lines) if instances else ""
