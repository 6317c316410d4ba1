"""Upgrade reviews, stored tests, extracting and adopting, in the app."""
