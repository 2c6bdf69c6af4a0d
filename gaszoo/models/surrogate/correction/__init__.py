"""The learned part of `surrogate-6h`: extra storage at each cell end, and its gradient."""
