import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from decimal import Decimal

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from flowlets.cli.main import flowlets
from flowlets.project.project import Project

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("FLOWLETS_EXAMPLES", "40")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

# A background job ignores Ctrl+C, and one under nohup a hang-up. The commands that tests start would inherit that.
for stop in (signal.SIGINT, signal.SIGHUP):
    signal.signal(stop, signal.default_int_handler)


class Lab:
    """A fresh project, and the command line run inside it."""

    def __init__(self, root):
        self.root = root
        self.write("flowlets.toml", "format = 1\n")

    @property
    def project(self):
        return Project(self.root)

    def write(self, path, text, encoding="utf-8"):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else text.encode(encoding))
        return file

    def read(self, path):
        return (self.root / path).read_text(encoding="utf-8")

    def edit(self, path, old, new):
        assert old in self.read(path)
        self.write(path, self.read(path).replace(old, new))

    def table(self, name, text, source=""):
        """A source from CSV, or from NDJSON if it starts with a brace."""
        path = f"data/{name}.{'ndjson' if text.startswith('{') else 'csv'}"
        self.write(path, text)
        self.write(f"sources/{name}.toml", f'path = "{path}"\n{source}\n')

    def pipeline(self, name, text):
        self.write(f"pipelines/{name}.toml", text)

    def ops(self, ops, name="p", reads="t"):
        """A pipeline with the one step `s`."""
        self.pipeline(name, f'[[steps]]\nname = "s"\nfrom = "{reads}"\nops = [\n{ops}\n]\n')

    def save(self, text, *options):
        return self.cli("save", self.write("draft.toml", text).name, *options).stdout.strip()

    def cli(self, *args, status=0, input=None):
        """The result has stdout, stderr and output (both). A status of None allows any."""
        result = CliRunner().invoke(flowlets, ["-C", str(self.root), *map(str, args)], input, catch_exceptions=False)
        assert status in (None, result.exit_code), result.output
        return result

    def rows(self, *args):
        """The header, then each row, as lists. Numbers are exact."""
        result = json.loads(self.cli(*args, "--format", "json").stdout, parse_float=Decimal)
        names = [column["name"] for column in result["meta"]]
        return [names, *([row[name] for name in names] for row in result["data"])]

    def csv(self, *args):
        return self.cli(*args, "--format", "csv").stdout.strip("\n")

    def fails(self, *args):
        """The message of a command that must exit with 1."""
        return self.cli(*args, status=1).output


@pytest.fixture(autouse=True)
def _own_home(tmp_path_factory, monkeypatch):
    """No test reads or changes the settings and caches of whoever runs it."""
    home = tmp_path_factory.mktemp("home")
    for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, str(home / name))
    monkeypatch.setenv("FLOWLETS_AUTHOR", "tester")
    monkeypatch.chdir(os.getcwd())  # -C changes it


@pytest.fixture
def lab(tmp_path, monkeypatch):
    root = tmp_path / "project"
    root.mkdir()
    monkeypatch.chdir(root)
    return Lab(root)


@pytest.fixture
def writer_of(lab):
    """Has a second process hold the write lock of a stored table."""
    program = """import sys
from pathlib import Path
from flowlets.connectors.store.table import Table
from flowlets.model.job import Job
with Table(Path(sys.argv[1]), sys.argv[2]).writing(Job()):
    print("locked", flush=True)
    sys.stdin.read()"""

    @contextmanager
    def holding(name):
        command = [sys.executable, "-c", program, lab.project.store_folder, name]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdout.readline() == b"locked\n"
            yield

    return holding
