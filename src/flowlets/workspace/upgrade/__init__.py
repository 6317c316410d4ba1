"""What moving the users of a flowlet or fragment to another version would do, and doing it."""
