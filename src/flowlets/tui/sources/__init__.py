"""Data files: adding one, settling how it reads, and opening one with no project."""
