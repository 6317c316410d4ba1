"""A full disk, a read-only project, a closed pipe, Ctrl+C and kill -9, each against a real process."""

import os
import resource
import signal
import subprocess
import sys
import time

import pytest

FLOWLETS = [sys.executable, "-m", "flowlets"]
# Root may write anywhere, unless it gives that up.
OBEYING_MODES = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.geteuid() == 0 else []

CAP = 'name = "Cap"\ndescription = "%s"\nops = [{ op = "limit", rows = 1 }]\n'
MANY = '[[steps]]\nname = "many"\nsql = "SELECT md5(CAST(n AS VARCHAR)) AS h FROM range(%d) r(n)"\n'
WRITE = '[[steps]]\nname = "w"\nwrite = { path = "out/rows.%s" }\n'


def files(lab):
    found = (path for path in lab.root.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in found if not {".flowlets", "store"} & set(path.parts)}


def on_a_full_disk(*args):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    done = subprocess.run([*FLOWLETS, *args], capture_output=True, text=True, preexec_fn=limit)
    assert done.returncode == 1, done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr


@pytest.mark.parametrize("extension", ["csv", "parquet", "xlsx"])
def test_a_full_disk_leaves_an_output_as_it_was(lab, extension):
    lab.write(f"out/rows.{extension}", "old")
    lab.pipeline("p", MANY % 5000 + WRITE % extension)
    before = files(lab)
    assert f"rows.{extension}" in on_a_full_disk("run", "p")
    assert files(lab) == before


def test_a_full_disk_leaves_definitions_as_they_were(lab):
    lab.table("t", "n\n1\n")
    lab.save(CAP % "")
    lab.pipeline("p", "# long\n" * 400)
    lab.write("draft.toml", CAP % ("long " * 500))
    before = files(lab)
    assert "too large" in on_a_full_disk("save", "draft.toml")
    assert "too large" in on_a_full_disk("insert", "cap", "p", "--step", "s", "--from", "t")
    assert files(lab) == before
    assert lab.cli("save", "draft.toml").stdout == "v2\n"


def test_a_read_only_project_runs_and_checks_but_does_not_save(lab):
    lab.table("t", "n\n1\n")
    lab.ops("")
    lab.write("draft.toml", CAP % "")
    subprocess.run(["chmod", "-R", "a-w", lab.root], check=True)

    def command(*args):
        return subprocess.run([*OBEYING_MODES, *FLOWLETS, *args], capture_output=True, text=True)

    ran, checked, saved = command("run", "p"), command("check"), command("save", "draft.toml")
    subprocess.run(["chmod", "-R", "u+w", lab.root], check=True)
    assert (ran.stdout, ran.stderr, checked.returncode) == ("n\n1\n", "", 0)
    assert saved.returncode == 1
    assert "Permission denied" in saved.stderr
    assert not (lab.root / ".flowlets").exists()


def test_a_closed_pipe_ends_the_run_quietly(lab):
    lab.pipeline("p", MANY % 10**6)
    with subprocess.Popen([*FLOWLETS, "run", "p"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        assert run.stdout.readline() == b"h\n"
        run.stdout.close()
        assert (run.stderr.read(), run.wait(60)) == (b"", 0)


def test_a_closed_pipe_changes_neither_the_work_nor_the_exit_status(lab):
    lab.table("t", "n\n1\n")
    lab.save(CAP % "")
    lab.cli("insert", "cap", "p", "--step", "s", "--from", "t")
    lab.save(CAP.replace("rows = 1", "rows = 2") % "")
    unread, closed = os.pipe()
    os.close(unread)
    assert subprocess.run([*FLOWLETS, "upgrade", "cap", "--apply"], stdout=closed, stderr=closed).returncode == 0
    assert lab.rows("uses", "cap")[1:] == [["p", "s", 2, "current"]]
    lab.pipeline("broken", "x = 1")
    assert subprocess.run([*FLOWLETS, "check"], stdout=closed, stderr=closed).returncode == 1
    os.close(closed)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_run_that_is_stopped_replaces_nothing(lab, stop):
    lab.write("out/rows.csv", "old")
    lab.pipeline(
        "p", MANY % (3 * 10**7) + WRITE.replace("write", "from = 'many'\nwrite") % "csv" + MANY.replace("many", "z") % 1
    )
    with subprocess.Popen([*FLOWLETS, "run", "p"], stderr=subprocess.PIPE) as run:
        while run.poll() is None and not any(path.stat().st_size for path in (lab.root / "out").glob(".*")):
            time.sleep(0.01)
        run.send_signal(stop)
        assert b"Traceback" not in run.stderr.read()
    assert lab.read("out/rows.csv") == "old"
    if stop == signal.SIGKILL:
        lab.pipeline("p", MANY % 1 + WRITE % "csv")
        lab.cli("run", "p")
    assert os.listdir(lab.root / "out") == ["rows.csv"]


def test_inserts_at_once_all_land(lab):
    lab.table("t", "n\n1\n")
    lab.save(CAP % "")
    inserts = [subprocess.Popen([*FLOWLETS, "insert", "cap", "p", "--step", step, "--from", "t"]) for step in "abc"]
    assert [insert.wait(60) for insert in inserts] == [0, 0, 0]
    assert sorted(row[1] for row in lab.rows("uses", "cap")[1:]) == ["a", "b", "c"]


def test_a_user_with_no_name_can_save(lab, monkeypatch):
    for name in ("FLOWLETS_AUTHOR", "LOGNAME", "USER", "LNAME", "USERNAME", "PATH"):
        monkeypatch.setenv(name, "")
    monkeypatch.setattr(os, "getuid", lambda: 987_654)
    lab.save(CAP % "")
    assert lab.rows("history", "cap")[1][2] == "user 987654"


def test_nothing_is_written_in_the_cache_of_another_user(lab, monkeypatch):
    lab.table("t", "n\n1\n")
    (lab.root / ".flowlets").mkdir(0o700)
    monkeypatch.setattr(os, "geteuid", lambda: 987_654)
    assert lab.csv("run", "t") == "n\n1"
    assert os.listdir(lab.root / ".flowlets") == []


def test_check_skips_stored_rows_that_it_may_not_read(lab):
    lab.cli("ingest", "events", lab.write("batch.csv", "n\n1\n"))
    (lab.root / "store/sources/events/manifest.json").chmod(0)
    stranger = [word.replace("-dac_override", "-dac_override,-dac_read_search") for word in OBEYING_MODES]
    checked = subprocess.run([*stranger, *FLOWLETS, "check"], capture_output=True, text=True)
    assert checked.returncode == 0
    assert "0 faults, 1 skipped" in checked.stdout


def test_of_two_pipelines_published_at_once_only_one_gets_the_name(lab):
    for name in "ab":
        lab.pipeline(name, MANY % 1)
    both = [subprocess.Popen([*FLOWLETS, "publish", name, "--as", "rows"]) for name in "ab"]
    assert sorted(publish.wait(60) for publish in both) == [0, 1]
