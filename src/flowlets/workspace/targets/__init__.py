"""Keeps each target equal to its materialized pipeline's result."""
