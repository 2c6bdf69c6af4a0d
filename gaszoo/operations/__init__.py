"""What operators do with the models: what-if, metering, supply, backtests, explanations."""
