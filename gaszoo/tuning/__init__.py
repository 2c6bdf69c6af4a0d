"""Fine-tuning: one file per task, and the Trainer that they share."""
