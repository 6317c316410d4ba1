"""Saves steps as a flowlet or fragment."""
