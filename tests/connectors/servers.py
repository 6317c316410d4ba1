"""Starts real servers on loopback for the tests and benchmarks of connectors. `make servers` installs them."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

INSTALLED = Path(os.environ.get("FLOWLETS_TEST_SERVERS") or Path(__file__).parents[2] / ".servers")
KEY_ID, KEY, PASSWORD = "testkey", "testsecret", "dummy-password"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} seconds for {condition}"
        time.sleep(0.02)
    return found


def _program(*patterns):
    for pattern in patterns:
        if found := sorted(glob.glob(str(pattern))):
            return Path(found[-1])
    raise RuntimeError(f"{patterns[-1]} is not installed: run `make servers`")


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def _folder():
    """Not under pytest's own folder, which another user cannot enter."""
    folder = Path(tempfile.mkdtemp(prefix="flowlets-server-"))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _serving(command, port, env):
    process = subprocess.Popen(command, env=os.environ | env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        wait_until(lambda: process.poll() is not None or _listens(port))
        assert process.poll() is None, f"{command[0]} stopped at once"
        yield
    finally:
        process.kill()
        process.wait(30)


class Postgres:
    def __init__(self, folder):
        self.bin = _program("/usr/lib/postgresql/*/bin/initdb").parent
        self.folder, self.port, self._databases = folder, free_port(), 0
        self._user = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}  # it will not run as root
        (folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(folder, **self._user)
        options = "-U postgres -A password -E UTF8 --locale=C.UTF-8 --no-sync --pwfile password"
        self._run("initdb", "-D", "data", *options.split())

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -k {self.folder} -c fsync=off -c autovacuum=off"
        self._run("pg_ctl", "-D", "data", "-l", "log", "-w", "-o", options, "start")

    def crash(self):
        self._run("pg_ctl", "-D", "data", "-w", "-m", "immediate", "stop")

    def url(self, database="postgres", user="postgres"):
        return f"postgresql://{user}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        self._databases += 1
        self.sql(self.url(), f"CREATE DATABASE db{self._databases}")
        return self.url(f"db{self._databases}")

    def sql(self, url, script):
        """Runs a script through psql, which shares no code with the connector, and returns its lines."""
        done = subprocess.run(self.psql(url), input=script, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    def psql(self, url):
        return [self.bin / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-P", "null=NULL", url]

    def _run(self, program, *arguments):
        command = [self.bin / program, *arguments]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, timeout=120, **self._user)


@contextmanager
def postgres():
    with _folder() as folder:
        server = Postgres(folder)
        server.start()
        try:
            yield server
        finally:
            server.crash()


@contextmanager
def mariadb():
    """Yields the port. The user is root, with no password."""
    base, port = _program(INSTALLED / "mariadb/usr/sbin/mariadbd").parents[1], free_port()
    env = {"LD_LIBRARY_PATH": ":".join(map(str, [*base.glob("lib/*-linux-gnu"), *base.parent.glob("lib/*-linux-gnu")]))}
    with _folder() as folder:
        common = ["--no-defaults", f"--basedir={base}", f"--datadir={folder}/data"] + ["--user=root"] * (
            os.geteuid() == 0
        )
        install = [
            base / "bin/mariadb-install-db",
            *common,
            "--auth-root-authentication-method=normal",
            "--skip-test-db",
        ]
        subprocess.run(install, env=os.environ | env, check=True, capture_output=True, timeout=200)
        own = [
            "--bind-address=127.0.0.1",
            f"--port={port}",
            f"--socket={folder}/socket",
            "--character-set-server=utf8mb4",
        ]
        with _serving([base / "sbin/mariadbd", *common, *own], port, env):
            yield port


@contextmanager
def minio():
    """Yields the endpoint. Its one bucket is `bucket`, and its keys are KEY_ID and KEY."""
    program, port = _program(INSTALLED / "minio/bin/minio"), free_port()
    env = {"MINIO_ROOT_USER": KEY_ID, "MINIO_ROOT_PASSWORD": KEY}
    env |= dict.fromkeys(("MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"), "off")
    with _folder() as folder:
        (folder / "data/bucket").mkdir(parents=True)
        address = ["--address", f"127.0.0.1:{port}", "--certs-dir", folder / "certs", "--quiet"]
        with _serving([program, "server", folder / "data", *address], port, env):
            yield f"http://127.0.0.1:{port}"
