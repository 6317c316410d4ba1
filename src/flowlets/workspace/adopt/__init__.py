"""Finding the steps that hold the same chain of ops as a flowlet, and marking them as its users."""
