"""Sources, decoding, the split and writers. Nothing here imports Keras or another stage."""
