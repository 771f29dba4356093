"""NumPy arrays, in files or in memory."""
