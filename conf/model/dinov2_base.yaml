# DINOv2-base, the most accurate choice and the slowest. Time and accuracy: docs/models.md.
name: dinov2_base
weights: null  # a local copy of facebook/dinov2-base's model.safetensors, instead of the download
size: null  # of the input, as a side or [height,width]; by default 224
precision: auto  # int8 on a CPU, mixed float16 on a GPU; or float32
features: auto  # or final_pool, the class token and mean patch token; or all_blocks, those of all 12
finetune_defaults: {learning_rate: 2e-5, blocks: 4}  # larger steps cost it accuracy
