"""Pane 6: the project as a whole, its runs, and where rows and columns come from and go."""
