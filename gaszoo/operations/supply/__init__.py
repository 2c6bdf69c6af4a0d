"""Supply assurance: whether a network can serve a distribution of demand."""
