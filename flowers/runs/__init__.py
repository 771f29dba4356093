"""The run folder: writing it, opening it, and scoring its model on other data."""
