"""The command that runs the tests stored in flowlets."""

from __future__ import annotations

import click

from flowlets.cli.common import current_project, name_argument, notice, say, working
from flowlets.model.display import counted


@click.command()
@name_argument("flowlet", required=False)
@click.option("-v", "--verbose", is_flag=True, help="Name the tests that pass too.")
@click.pass_context
def test(context: click.Context, name: str | None, verbose: bool) -> None:
    """Run the tests stored in flowlets.

    By default those of every flowlet's newest version. It needs no data and no write access, so it suits CI.

    \b
    flowlets test
    flowlets test dedupe-by-key@2
    """
    from flowlets.authoring.stored_tests import run_stored_tests

    results = []
    with working() as job:
        for result in run_stored_tests(current_project(), job, name):
            results.append(result)
            if result.failure:
                notice(f"failed: {result.failure}")
            elif verbose or name:
                say(f"ok  {result.flowlet} v{result.version}: {result.name}")
    failed = sum(result.failure is not None for result in results)
    flowlets = counted(len({result.flowlet for result in results}), "flowlet")
    say(f"{len(results) - failed} passed, {failed} failed, in {flowlets}" if results else "no tests")
    context.exit(int(failed > 0))
