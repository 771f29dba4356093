"""What may be wrong with the data, judged from the cache. It changes none of the user's files."""
