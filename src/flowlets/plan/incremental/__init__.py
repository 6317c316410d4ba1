"""Finds how a target can follow its inputs without a rebuild."""
