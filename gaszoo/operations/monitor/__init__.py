"""An estimate that is kept up to date row by row."""
