"""The 6 h surrogate of pressures and flows."""
