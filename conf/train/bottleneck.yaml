# A linear head on the frozen backbone's cached features. It starts from ridge regression.
learning_rate: 1e-4  # the peak of a cosine schedule
epochs: 8
batch_size: 64  # at most; small data sets get smaller batches
dropout: 0.2
# AdamW: each step shrinks the weights by this times the learning rate.
weight_decay: 1.0
