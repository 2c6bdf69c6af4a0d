"""Built-in networks, and random operating cases on any network."""
