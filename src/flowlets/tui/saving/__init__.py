"""Saving, undoing, and editing as text."""
