"""What a model returns, and its plots."""
