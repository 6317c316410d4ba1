"""The `flowlets` command. Each subcommand is imported when it is asked for."""

from __future__ import annotations

import atexit
import gc
import os
from importlib import import_module
from typing import Any

import click

from flowlets.model.display import printable
from flowlets.model.errors import Cancelled, FlowletsError

# Each heading of --help, with its modules and the commands in them.
SECTIONS: dict[str, dict[str, tuple[str, ...]]] = {
    "Start": {"app": ("demo", "open"), "project": ("init",), "add": ("add",)},
    "Run": {"rows": ("run", "count", "apply", "sql"), "project": ("check",), "testing": ("test",)},
    "Look": {"browse": ("list", "show", "history", "diff", "uses", "streams")},
    "Version and reuse": {
        "library": ("save", "insert", "tag", "revert", "archive", "restore", "delete"),
        "upgrades": ("upgrade",),
        "reuse": ("extract", "adopt", "mend"),
    },
    "Pipes": {
        "library": ("publish",),
        "targets": ("materialize", "refresh", "verify", "status"),
        "stored": ("ingest", "batches", "retract"),
        "push": ("push",),
        "serve": ("serve", "token"),
    },
    "Set up": {"setup": ("completion", "schema")},
}
_MODULES = {name: module for section in SECTIONS.values() for module, names in section.items() for name in names}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        members = vars(import_module(f"flowlets.cli.{_MODULES[cmd_name]}")).values() if cmd_name in _MODULES else ()
        return next(
            (member for member in members if isinstance(member, click.Command) and member.name == cmd_name), None
        )

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, modules in SECTIONS.items():
            commands = [(name, self.get_command(ctx, name)) for names in modules.values() for name in names]
            with formatter.section(heading):
                formatter.write_dl(
                    [(name.ljust(11), command.get_short_help_str(64)) for name, command in commands if command]
                )

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _MODULES and not args[0].startswith("-") and not ctx.resilient_parsing:
            from flowlets.model.errors import suggest

            fix = f"try `flowlets open {args[0]}`" if os.path.exists(args[0]) else suggest(args[0], _MODULES)
            ctx.fail(printable(f"no such command {args[0]!r}; {fix}"))
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FlowletsError as error:
            click.echo(f"error: {printable(str(error), keep_lines=True)}", err=True)
        except (KeyboardInterrupt, Cancelled):
            click.echo("interrupted", err=True)
            raise click.exceptions.Exit(130) from None
        except OSError as error:
            click.echo(printable(f"error: {error.filename or 'the output'}: {error.strerror or error}"), err=True)
        raise click.exceptions.Exit(1)


@click.group(cls=_Commands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("-C", "folder", metavar="DIR", help="Work as if started in DIR.")
@click.version_option(package_name="flowlets", message="flowlets %(version)s")
@click.pass_context
def flowlets(ctx: click.Context, folder: str | None) -> None:
    """Write a data transform once, version it, and reuse it.

    With no command, it opens the terminal app on the project in this folder. New here? Try `flowlets demo`.
    """
    if folder:
        os.chdir(folder)
    if ctx.invoked_subcommand is None:
        ctx.invoke(_Commands().get_command(ctx, "open") or flowlets)


def main() -> None:
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)  # nor is any worth looking for at the end, which would take a tenth of a second
    flowlets(prog_name="flowlets")
