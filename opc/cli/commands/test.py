"""`opc test`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from opc.cli.model import ModelArgument, bind_option, input_option
from opc.cli.options import Pairs, target_options
from opc.cli.output import check_replaceable, starts_with
from opc.errors import VerifyError, suggestion

REPORT = "st_report.json"


@click.command("test")
@click.argument("cases", metavar="CASES.json", type=click.Path(readable=False, path_type=Path))
@click.option(
    "-m",
    "--model",
    type=click.Path(readable=False, path_type=Path),
    help="The model or compiled folder to test. Default: the project around the file, a model beside it that "
    "is named as the case's op, or else opc's op of that name.",
)
@input_option
@bind_option
@target_options
@click.option("-c", "--case", "names", multiple=True, metavar="NAME", help="Run only the cases of this name.")
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    default=REPORT,
    help=f"The report, or a folder for it. Default: {REPORT}.",
)
@click.option("--force", is_flag=True, help="Let -o replace a file that is no report.")
@click.pass_context
def command(
    context: click.Context,
    cases: Path,
    model: Path | None,
    types: Pairs,
    bound: Pairs,
    options: dict[str, Any],
    names: tuple[str, ...],
    output: Path,
    force: bool,
) -> None:
    """Run a file of Ascend system-test cases. Its calc_expect_func_file is run as Python code."""
    from opc.runtime.files import write_file
    from opc.tools.cases.parse import read_cases
    from opc.tools.cases.run import report, run_case, totals
    from opc.tools.cases.subjects import Subjects

    output = output if output.suffix == ".json" or output.is_char_device() else output / REPORT
    if output.resolve() == cases.resolve():
        raise click.BadParameter("the report would replace the case file", param_hint="-o")
    if not force:
        check_replaceable(output, "a report of opc test", _is_report)
    chosen = read_cases(cases)
    for name in set(names).difference(*((case.entry, case.name) for case in chosen)):
        hint = suggestion(name, dict.fromkeys(case.entry for case in chosen))
        raise VerifyError(f"there is no case {name!r}", code="case", hint=hint)
    subjects = Subjects(
        cases, model, options, lambda path: ModelArgument(path, types, bound).executable(options)
    )
    outcomes = []
    for case in chosen:
        if not names or case.entry in names or case.name in names:
            outcomes.append(outcome := run_case(case, subjects))
            remark = ""
            if case.expect == "failed" and outcome.verdict != "error":
                remark = "fails as expected: " if outcome.verdict == "passed" else "should fail, but "
            click.echo(f"{outcome.verdict:6} {case.name}: {remark}{outcome.message}")
    count, passed, failed, errors = totals(outcomes).values()
    click.echo(f"{count} cases: {passed} passed, {failed} failed, {errors} errors")
    if tolerated := [outcome.tolerated for outcome in outcomes if outcome.tolerated]:
        click.echo(f"error_threshold let {sum(tolerated)} wrong elements through, in {len(tolerated)} cases")
    write_file(output, report(outcomes))
    click.echo(f"wrote {output}")
    context.exit(0 if passed == count else 1)


def _is_report(path: Path) -> bool:
    return path.name == REPORT or starts_with(path, b'{\n  "format": "opc-st-report"')
