"""Units, and reading and writing tables."""
