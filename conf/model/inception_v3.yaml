# InceptionV3 with ImageNet weights. Time and accuracy: docs/models.md.
name: inception_v3
weights: null  # a local copy of timm's model.safetensors, instead of the download
precision: auto  # int8 on a CPU, mixed float16 on a GPU; or float32
features: all_blocks  # or final_pool, the classic 2,048
head_defaults: {learning_rate: 4e-4, weight_decay: 1.0}
finetune_defaults: {learning_rate: 1e-4, blocks: 7}
