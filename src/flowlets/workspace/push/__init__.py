"""Adding sources and pipelines from files of several kinds: all of them, or none."""

from flowlets.workspace.push.incoming import UNNAMED, read_files
from flowlets.workspace.push.pushing import Pushed, push

__all__ = ["UNNAMED", "Pushed", "push", "read_files"]
