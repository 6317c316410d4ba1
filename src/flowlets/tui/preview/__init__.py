"""Pane 5: the rows at the selected point."""
