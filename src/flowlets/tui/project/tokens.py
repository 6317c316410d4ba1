"""Shows the dialogs that create and revoke tokens."""

from __future__ import annotations

from flowlets.model.job import Job
from flowlets.project import tokens
from flowlets.tui.kit.dialogs import Item, Picker, TextView, confirm
from flowlets.tui.kit.fields import Text
from flowlets.tui.kit.form import Form
from flowlets.tui.kit.lines import Line, wrap
from flowlets.tui.workbench import Workbench


def create(ui: Workbench) -> None:
    def accept(form: Form) -> None:
        given = form.values()

        def make(job: Job) -> tuple[str, list[str]]:
            scopes = given["scopes"].replace(",", " ").split()
            return tokens.create(ui.project, job, given["name"], scopes, given.get("expires")), job.notices

        form.run("creating", make, lambda made: _show_secret(ui, given["name"], *made))

    endpoint = ui.state.draft and ui.draft.data.get("publish")
    scopes = "read, append, admin, read:ENDPOINT or append:SOURCE, with spaces between."
    fields = [
        Text("name", None, "Who or what will use it.", required=True),
        Text("scopes", None, scopes, text=f"read:{endpoint}" if endpoint else "read", proposed=True, required=True),
        Text("expires", None, "A span such as 12h or 30d, or a date in UTC.", placeholder="never"),
    ]
    ui.show(Form("Create a token", [*fields], accept, verb="create"))


def revoke(ui: Workbench) -> None:
    def end(name: str) -> None:
        ui.run(lambda _: tokens.revoke(ui.project, name), lambda _: ui.say(f"Revoked {name}.", "good"), hold=True)

    def ask(name: str) -> None:
        ui.show(confirm("Revoke a token", f"Whoever uses {name} is refused from now on.", "revoke", lambda: end(name)))

    def show(known: list[tokens.Token]) -> None:
        items = [Item(token.name, token.name, " ".join(token.scopes), _until(token)) for token in known]
        ui.show(Picker("Tokens", items, ask, empty="There are none.", verb="revoke"))

    ui.run(lambda _: tokens.tokens(ui.project), show, hold=True)


def _until(token: tokens.Token) -> str:
    return "expired" if token.has_expired() else f"until {token.expires_at[:10]}" if token.expires_at else ""


def _show_secret(ui: Workbench, name: str, secret: str, notices: list[str]) -> None:
    notes = "\n".join([*notices, f"It is shown only this once. {ui.key_for('app.copy')} copies it."])

    def body(width: int) -> list[Line]:
        return [*wrap(secret, width, "string"), [], *wrap(notes, width, "muted")]

    ui.show(TextView(f"The token {name}", body, text=secret))
