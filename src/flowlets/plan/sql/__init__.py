"""SQL steps."""
