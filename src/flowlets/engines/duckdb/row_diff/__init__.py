"""Compares the rows of two queries."""
