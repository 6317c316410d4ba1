"""Pane 1: everything that the project holds."""
