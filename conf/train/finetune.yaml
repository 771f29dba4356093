# Trains a head as `bottleneck` does, then the backbone's top blocks together with it.
defaults:
  - bottleneck@head
  - _self_

blocks: ${model.finetune_defaults.blocks}  # counted from the top; 16 or more is any whole network
# The peak, after a warm-up and before a cosine decay.
learning_rate: ${model.finetune_defaults.learning_rate}
epochs: 3
batch_size: 32
dropout: 0.2
weight_decay: 0.0
