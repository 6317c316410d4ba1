"""Reviews another version for its users, and moves them to it."""
