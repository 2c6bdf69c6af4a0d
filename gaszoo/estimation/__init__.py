"""What meters say about the network, beyond its file and its commands."""
