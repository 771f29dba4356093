"""Many trials, one winner."""
