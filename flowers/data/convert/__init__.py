"""Writing any source in another form."""
