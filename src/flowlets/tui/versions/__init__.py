"""Pane 2: the history of what is open, and who uses it."""
