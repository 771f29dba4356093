"""What any part may need of the machine: the terminal, files, the cache, threads and Keras."""
