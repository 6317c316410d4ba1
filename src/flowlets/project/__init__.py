"""The definitions on disk, their versions, and who reads whom."""
