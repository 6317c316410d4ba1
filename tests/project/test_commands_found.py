import sys

from click.testing import CliRunner

import flowlets.cli
from flowlets.cli.main import flowlets as command_line

MODULE = '''
import click

HEADING = "Look"

@click.command()
def greet():
    """Say hello."""
    print("hello")
'''


def test_a_new_command_is_one_module(tmp_path, monkeypatch):
    (tmp_path / "greet.py").write_text(MODULE)
    monkeypatch.setattr(flowlets.cli, "__path__", [*flowlets.cli.__path__, str(tmp_path)])
    try:
        assert CliRunner().invoke(command_line, ["greet"]).output == "hello\n"
        assert "Say hello." in CliRunner().invoke(command_line, ["--help"]).output.partition("Look:")[2]
        assert "no such command 'common'" in CliRunner().invoke(command_line, ["common"]).output
    finally:
        sys.modules.pop("flowlets.cli.greet", None)
