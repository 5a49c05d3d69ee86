"""The Python interface, for NumPy arrays and Arrow tables."""
