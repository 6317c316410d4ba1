"""Holds the definitions that are being edited."""
