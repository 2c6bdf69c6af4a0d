"""Whether a network can carry a plan from its present state, and how much more."""
