"""The search for settings under which a network carries a nomination."""
