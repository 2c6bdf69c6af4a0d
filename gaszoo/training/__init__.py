"""What every model shares: metrics, callbacks, the saved format, the base module."""
