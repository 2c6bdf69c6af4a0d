"""One YAML recipe per model. Installed as `gaszoo.recipes`."""
