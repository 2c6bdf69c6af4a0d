"""Demand of many users. The daily load model builds on the same parts."""
