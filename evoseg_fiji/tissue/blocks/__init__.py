"""Large stacks, worked in overlapping blocks."""
