"""The cheapest schedule that keeps every limit, checked in the fine simulator."""
