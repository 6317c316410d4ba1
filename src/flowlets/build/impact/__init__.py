"""Finds what a change does to the rows, here and downstream."""
