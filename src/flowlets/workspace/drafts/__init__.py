"""Definitions while they are being edited: immutable states, undo, and their way to and from the disk."""
