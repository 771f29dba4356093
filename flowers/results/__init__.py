"""The run folder and what goes into it."""
