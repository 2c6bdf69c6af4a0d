"""One reader per network format."""
