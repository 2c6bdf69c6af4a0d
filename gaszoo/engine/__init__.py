"""The simulator: element laws, the sparse solve, steady and transient runs."""
