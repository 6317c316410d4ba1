"""Makes a test from real rows."""
