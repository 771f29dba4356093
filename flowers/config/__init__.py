"""From what users type, through Hydra, to checked settings."""
