"""Reads data files as typed tables."""
