"""The temperature and the composition that the gas carries, and the density that they give it."""
