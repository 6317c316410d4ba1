"""Actions that work in every pane."""
