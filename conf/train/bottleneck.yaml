# A linear head on the frozen backbone's cached features.
learning_rate: ${model.head_defaults.learning_rate}  # the peak of a cosine schedule
epochs: 8
batch_size: 64  # at most; small data sets get smaller batches
dropout: 0.2
# AdamW: each step shrinks the weights by this times the learning rate.
weight_decay: ${model.head_defaults.weight_decay}
