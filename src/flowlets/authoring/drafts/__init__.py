"""Definitions that are being edited."""
