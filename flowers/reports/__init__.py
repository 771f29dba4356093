"""What people read of a run: the page, TensorBoard and the terminal summary."""
