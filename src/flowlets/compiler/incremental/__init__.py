"""How a target follows its pipeline: by appending, by merging partial aggregates, or by being rebuilt."""
