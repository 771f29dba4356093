"""Engines that turn pixels into bottleneck features, and the cache that keeps them."""
