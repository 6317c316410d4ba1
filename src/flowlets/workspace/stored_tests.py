"""The tests stored in a flowlet's versions."""

from __future__ import annotations

from flowlets.model.errors import Place
from flowlets.model.versioned import Flowlet
from flowlets.workspace.planning import Session


def require_passing(session: Session, flowlet: Flowlet, place: Place) -> None:
    pass
