"""Changes definitions."""
