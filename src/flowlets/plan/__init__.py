"""Turns steps into relations. It does no I/O."""
