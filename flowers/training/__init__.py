"""Fitting the classifier."""
