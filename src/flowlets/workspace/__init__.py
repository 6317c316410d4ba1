"""What users do, a module each. The fronts call nothing else."""
