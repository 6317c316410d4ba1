"""Commands that teach a shell or an editor about Flowlets."""

from __future__ import annotations

from pathlib import Path

import click

from flowlets.cli.common import notice, say


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands and names.

    \b
    eval "$(flowlets completion bash)"     # in ~/.bashrc; likewise for zsh
    flowlets completion fish | source      # in config.fish
    """
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    say(completer(context.find_root().command, {}, "flowlets", "_FLOWLETS_COMPLETE").source())


@click.command()
@click.argument("kind", required=False, type=click.Choice(["project", "source", "pipeline", "flowlet", "fragment"]))
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Write KIND.json into DIR; by default all.")
def schema(kind: str | None, out: Path | None) -> None:
    """Print the JSON Schema of a kind of TOML file.

    An editor with Taplo or Even Better TOML then completes and checks a file that starts with a #:schema line.

    \b
    flowlets schema --out schemas
    #:schema ../schemas/pipeline.json
    """
    if not kind and not out:
        raise click.UsageError("give a KIND, or --out DIR for all of them")
    from flowlets.disk import write_files
    from flowlets.project.schemas import MODELS, schema_text

    if not out:
        say(schema_text(str(kind)))
        return
    files = {out / f"{name}.json": schema_text(name) + "\n" for name in ([kind] if kind else MODELS)}
    write_files(files)
    notice("wrote " + ", ".join(map(str, files)))
