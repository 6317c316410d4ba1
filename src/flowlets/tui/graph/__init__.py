"""Pane 4: the steps and their streams."""
