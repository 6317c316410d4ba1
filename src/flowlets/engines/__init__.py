"""What computes rows."""
