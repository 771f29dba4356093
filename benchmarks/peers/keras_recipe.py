"""image_dataset_from_directory, stock InceptionV3, a Dense head: PHOTOS WEIGHTS OUTPUT

For timing only: the network has random weights, which take as long as trained ones.
"""

import sys

import keras
import numpy as np

if __name__ == "__main__":
    photos, _, output = sys.argv[1:]
    images = keras.utils.image_dataset_from_directory(photos, image_size=(299, 299), batch_size=8)
    base = keras.applications.InceptionV3(include_top=False, weights=None, pooling="avg")
    batches = [(base.predict_on_batch(batch / 127.5 - 1), labels) for batch, labels in images]
    features, labels = map(np.concatenate, zip(*batches, strict=True))
    head = keras.Sequential([keras.layers.Dense(len(images.class_names), "softmax")])
    head.compile("adam", "sparse_categorical_crossentropy")
    head.fit(features, labels, epochs=10, batch_size=64, validation_split=0.2, verbose=0)
    keras.Sequential([base, head]).save(f"{output}.keras")
