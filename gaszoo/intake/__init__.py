"""A user's tables as arrays, with an account of every column."""
