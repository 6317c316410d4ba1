"""Putting a flowlet or fragment into a pipeline."""
