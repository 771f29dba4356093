# InceptionV3 with ImageNet weights. Time and accuracy: docs/models.md.
name: inception_v3
weights: null  # a local copy of timm's model.safetensors, instead of the download
size: null  # of the input, as a side or [height,width]; by default 299
precision: auto  # int8 on a CPU, mixed float16 on a GPU; or float32
features: auto  # or final_pool, the classic 2,048; or all_blocks, the pools of all 11
finetune_defaults: {learning_rate: 1e-4, blocks: 7}
