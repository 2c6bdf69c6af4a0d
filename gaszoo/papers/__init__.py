"""Rebuilding each paper's tables and figures: `gaszoo reproduce`."""
