"""The HTTP API and its tokens."""

from __future__ import annotations

import gc
from pathlib import Path

import click

from flowlets.cli.common import current_project, notice, output_options, print_records, say, unlisted, working
from flowlets.model.display import counted
from flowlets.project.addresses import DEFAULT_HOST, DEFAULT_PORT

_POSITIVE = unlisted(click.FloatRange(0, 1e9, min_open=True))


@click.command()
@click.option("--host", default=DEFAULT_HOST, show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=unlisted(click.IntRange(0, 65535)),
    default=DEFAULT_PORT,
    show_default=True,
    help="The port; 0 picks a free one.",
)
@click.option(
    "--timeout", type=_POSITIVE, default=30, show_default=True, metavar="SECONDS", help="The time limit for one query."
)
@click.option(
    "--max-body",
    type=_POSITIVE,
    default=100,
    show_default=True,
    metavar="MB",
    help="The size limit for one request's body.",
)
@click.option("--cors", "origins", multiple=True, metavar="ORIGIN", help="Let web pages of ORIGIN call it. Repeatable.")
@click.option("--access-log", is_flag=True, help="Print a line for each request.")
def serve(host: str, port: int, timeout: float, max_body: float, origins: tuple[str, ...], access_log: bool) -> None:
    """Serve the published pipelines over HTTP, and take events.

    Every request but /health needs a token. Edits and new rows show in the next request, with no restart.

    \b
    flowlets serve
    curl -H "Authorization: Bearer $(flowlets token)" http://127.0.0.1:8750/v1/pipes/revenue.json
    """
    from flowlets.project import tokens
    from flowlets.project.addresses import curl_line, endpoint_names
    from flowlets.server.context import Limits
    from flowlets.server.serving import listening

    project = current_project()
    _ = project.settings
    limits = Limits(timeout, int(max_body * 10**6))
    with listening(project, host, port, limits, origins=origins, access_log=access_log) as server:
        tokens.admin_secret(project)
        tokens.tokens(project)  # an error in their files is better told now than as a 401
        names = list(endpoint_names(project))
        notice(f"serving {counted(len(names), 'endpoint')} of {project.name} at {server.url}; Ctrl+C stops")
        if not server.is_local:
            notice("other machines can reach this address, and tokens travel unencrypted: put a TLS proxy in front")
        if names:
            notice(f"try: {curl_line(project, project.catalog.pipeline(names[0]).value)}")
        gc.freeze()  # so that the sweeps pass over all that was imported
        server.serve_until_stopped()


@click.group(invoke_without_command=True)
@click.pass_context
def token(context: click.Context) -> None:
    """Print the admin token, or create, list and revoke others.

    \b
    flowlets token
    flowlets token create dashboard --scope read:revenue --expires 90d
    """
    from flowlets.project import tokens

    if context.invoked_subcommand is None:
        say(tokens.admin_secret(current_project()))


@token.command("create")
@click.argument("name")
@click.option(
    "--scope",
    "scopes",
    metavar="SCOPE",
    multiple=True,
    default=["read"],
    help="read (the default), append, admin, or just one: read:ENDPOINT, append:SOURCE. Repeatable.",
)
@click.option("--expires", metavar="WHEN", help="A span such as 12h or 30d, or a date in UTC. By default, never.")
def create_token(name: str, scopes: tuple[str, ...], expires: str | None) -> None:
    """Make a token, and print it this once."""
    from flowlets.project import tokens

    with working() as job:
        say(tokens.create(current_project(), job, name, scopes, expires))
    notice("copy it now: only its hash is stored, so it cannot be shown again")


@token.command("list")
@output_options
def list_tokens(format: str | None, out: Path | None) -> None:
    """List the tokens, without their secrets."""
    from flowlets.project import tokens

    known = tokens.tokens(current_project())
    columns = {"name": "VARCHAR", "scopes": "VARCHAR", "created_at": "TIMESTAMP", "expires_at": "TIMESTAMP"}
    records = [(made.name, " ".join(made.scopes), made.created_at, made.expires_at) for made in known]
    print_records(columns, records, format, out)


@token.command("revoke")
@click.argument("name")
def revoke_token(name: str) -> None:
    """Revoke a token, on a running server too."""
    from flowlets.project import tokens

    tokens.revoke(current_project(), name)
    notice(f"revoked {name}")
