"""Steps to one plan, and the plan to SQL. No I/O."""
