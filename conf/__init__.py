"""The Hydra configs, installed as `flowers.conf`."""
