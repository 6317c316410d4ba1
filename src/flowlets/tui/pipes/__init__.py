"""SQL steps, endpoints, targets and runs."""
