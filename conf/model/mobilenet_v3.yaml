# MobileNetV3-Large with ImageNet weights, the fast and small choice. Time and accuracy: docs/models.md.
name: mobilenet_v3
weights: null  # a local copy of timm's model.safetensors, instead of the download
size: null  # of the input, as a side or [height,width]; by default 224
precision: auto  # float32 on a CPU, mixed float16 on a GPU; or float32
features: auto  # or final_pool, the last 1,280; or all_blocks, the pools of every block as well
finetune_defaults: {learning_rate: 1e-4, blocks: 6}
