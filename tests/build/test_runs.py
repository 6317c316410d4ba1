import threading

import pytest

from flowlets.model.job import Job
from flowlets.project import runs as history


def note(project, command, name="p"):
    job = Job()
    with history.recording(project, job, command), job.node(name):
        pass


def test_each_command_is_in_the_history(lab, sql, records):
    lab.cli("ingest", "events", lab.write("1.csv", "v\n1\n2\n"))
    lab.table("t", "v\n1\n")
    sql("p", "FROM events UNION ALL FROM t", 'to = "both"')
    lab.cli("refresh")
    lab.write("data/t.csv", "v\n1\n5\n")
    lab.cli("run", "both")
    lab.write("data/t.csv", "w,x\n1,1\n")
    lab.fails("count", "p")
    lab.fails("status")
    assert [(row["run"], row["name"], row["command"], row["state"], row["rows"]) for row in records("runs")] == [
        (4, "p", "read", "failed", None),
        (3, "both", "run", "built", 4),
        (3, "p", "run", "built", 4),
        (2, "p", "refresh", "built", 3),
        (1, "events", "ingest", "built", 2),
    ]
    assert [row["name"] for row in records("runs", "both", "--limit", "2")] == ["p", "both"]
    assert "did you mean 'events'" in lab.fails("runs", "evens")


def test_a_run_is_running_until_its_process_lets_go(lab):
    job, project = Job(), lab.project
    with pytest.raises(KeyboardInterrupt), history.recording(project, job, "build"), job.node("p"):
        assert [record.state for record in history.runs(project)] == ["running"]
        raise KeyboardInterrupt
    assert [record.state for record in history.runs(project)] == ["interrupted"]


def test_a_line_that_was_cut_short_is_passed_over(lab):
    note(lab.project, "build")
    file = lab.root / "store/runs/1-build.jsonl"
    file.write_bytes(file.read_bytes()[:-9])
    assert [record.state for record in history.runs(lab.project)] == ["interrupted"]


def test_the_history_is_bounded_for_each_command(lab, monkeypatch):
    monkeypatch.setattr(history, "MOST_RUNS", 5)
    note(lab.project, "build")
    for _ in range(12):
        note(lab.project, "ingest")
    assert [record.run for record in history.runs(lab.project)] == [13, 12, 11, 10, 9, 1]
    monkeypatch.setattr(history, "MOST_BYTES", 10)
    note(lab.project, "build")
    assert [record.run for record in history.runs(lab.project) if record.command == "build"] == [14]


def test_writers_at_once_get_their_own_numbers(lab):
    threads = [threading.Thread(target=note, args=(lab.project, f"c{at % 3}")) for at in range(20)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(20)
    assert [record.run for record in history.runs(lab.project)] == list(range(20, 0, -1))
