"""Daily load: the paper's features, repair, selection and LSTM, and explanations."""
