# Trains a head as `bottleneck` does, then the backbone's top blocks together with it.
defaults:
  - bottleneck@head
  - _self_

blocks: 7  # counted from the top; 12 is the whole network
learning_rate: 1.5e-4  # the peak, after a warm-up and before a cosine decay
epochs: 2
batch_size: 16
dropout: 0.2
weight_decay: 0.0
