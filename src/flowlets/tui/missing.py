from flowlets.tui.kit.lines import Line
from flowlets.tui.kit.views import Pane


def missing(pane: str) -> type[Pane]:
    class Missing(Pane):
        scope, name = pane, pane.title()

        def draw(self, width: int, height: int) -> list[Line]:
            return []

    return Missing
