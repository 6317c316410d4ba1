import pytest

from flowlets.model.errors import Cancelled, FlowletsError
from flowlets.model.events import NodeFinished, NodeStarted, RowsRejected, RowsWarned, StageChanged
from flowlets.model.job import Job, each_message


def test_a_message_is_told_once_but_each_node_keeps_it():
    told, events = [], []
    job = Job(each_message(told.append), events.append)
    for name in ("a", "b"):
        with job.node(name) as node:
            node.notice("the file is empty")
    assert told == job.notices == ["the file is empty"]
    assert [event.notices for event in events if isinstance(event, NodeFinished)] == [("the file is empty",)] * 2


def test_a_node_counts_only_its_own_rows():
    events = []
    with Job(events.append).node("outer") as outer:
        with outer.node("inner") as inner:
            inner.emit(RowsRejected(2, "typed.rejects"))
        outer.emit(RowsWarned(3, "total > 0"))
        outer.rows = 7
    ends = {event.node: (event.rows, event.rejected, event.warnings) for event in events if hasattr(event, "state")}
    assert events[0] == NodeStarted(node="outer")
    assert ends == {"inner": (None, 2, 0), "outer": (7, 0, 3)}


def test_an_error_or_a_cancel_sets_the_state():
    events = []
    job = Job(events.append)
    with pytest.raises(FlowletsError), job.node("a"):
        raise FlowletsError("no such column")
    assert (events[-1].state, events[-1].detail) == ("failed", "no such column")
    with pytest.raises(Cancelled), job.node("b") as node:
        job.cancel()
        node.raise_if_cancelled()
    assert events[-1].state == "interrupted"


def test_the_stage_of_a_node_shows_in_its_parent():
    events = []
    job = Job(events.append)
    with job.node("a") as node, node.doing("reading a.csv"):
        assert job.stage == "reading a.csv"
    assert job.stage == ""
    assert StageChanged("reading a.csv", node="a") in events
