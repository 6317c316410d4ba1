"""Pane 6 and what concerns the whole project: runs, lineage, impact, pushes and tokens."""
