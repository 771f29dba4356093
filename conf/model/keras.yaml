# A network of your own, saved by Keras. It must take RGB 0-255. See docs/models.md.
name: keras
weights: null  # its .keras file
size: null  # of the input, as a side or [height,width]; by default its own, or 224 if it takes any
precision: auto  # float32 on a CPU, mixed float16 on a GPU; or float32
features: auto  # its output, pooled if that is a map
finetune_defaults: {learning_rate: 1e-4, blocks: 6}  # a block is a sixteenth of its layers
