"""The command that runs the tests in flowlets and pipelines."""

from __future__ import annotations

from collections import Counter

import click

from flowlets.cli.common import current_project, name_argument, notice, say, working
from flowlets.model.display import counted


@click.command()
@name_argument("flowlet", "pipeline", required=False)
@click.option("-v", "--verbose", is_flag=True, help="List the tests that pass too.")
@click.pass_context
def test(context: click.Context, name: str | None, verbose: bool) -> None:
    """Run the tests in flowlets and pipelines.

    Without NAME it runs them all; for a flowlet, those of its newest version. It needs no data, so it suits CI.

    \b
    flowlets test
    flowlets test dedupe-by-key@2
    flowlets test revenue
    """
    from flowlets.authoring.pipeline_tests import run_tests

    results = []
    with working() as job:
        for result in run_tests(current_project(), job, name):
            results.append(result)
            if result.failure:
                notice(f"failed: {result.failure}")
            elif verbose or name:
                say(f"ok  {result.flowlet}{f' v{result.version}' if result.version else ''}: {result.name}")
    failed = sum(result.failure is not None for result in results)
    kinds = Counter("flowlet" if version else "pipeline" for _, version in {result[:2] for result in results})
    where = " and ".join(counted(count, kind) for kind, count in sorted(kinds.items()))
    say(f"{len(results) - failed} passed, {failed} failed, in {where}" if results else "no tests")
    context.exit(int(failed > 0))
