"""Calorific value: the transport-aware model, and the paper's CNN-LSTM."""
