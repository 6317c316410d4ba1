"""Rows on their way out, in every format."""
