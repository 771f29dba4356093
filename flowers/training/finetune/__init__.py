"""Training the backbone's top blocks together with the head."""
