"""Default precision, THROUGHPUT, an async queue, Pillow, logistic regression: PHOTOS WEIGHTS OUTPUT

With only WEIGHTS OUTPUT it converts the network, which isn't timed.
"""

import sys

import numpy as np
from common import fit_and_save, inception, read_source
from PIL import Image

sys.modules["openvino_telemetry"] = None  # Or importing openvino sends usage data.

import openvino


def convert(weights, output):
    import torch

    example = torch.zeros(1, 3, 299, 299)
    model = openvino.convert_model(inception(weights), example_input=example, input=example.shape)
    openvino.save_model(model, f"{output}.xml")


def train(photos, _, output):
    images, labels = read_source(photos)
    features = np.empty((len(labels), 2048), np.float32)

    def keep(request, index):
        features[index] = request.get_output_tensor().data[0]

    model = openvino.Core().compile_model(
        f"{output}.xml", "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"}
    )
    queue = openvino.AsyncInferQueue(model)
    queue.set_callback(keep)
    for index, opened in enumerate(images):
        image = opened.convert("RGB").resize((299, 299), Image.Resampling.BILINEAR)
        queue.start_async(np.asarray(image, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1, index)
    queue.wait_all()
    fit_and_save(features, labels, output)


if __name__ == "__main__":
    (convert if len(sys.argv) == 3 else train)(*sys.argv[1:])
