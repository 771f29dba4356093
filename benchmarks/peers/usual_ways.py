"""What people write instead of each command or call: JOB ARGUMENTS..."""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
from common import read_source
from PIL import Image


def _resized(images):
    size, bilinear = (299, 299), Image.Resampling.BILINEAR
    return (np.asarray(image.convert("RGB").resize(size, bilinear)) for image in images)


def inspect(path):
    images, labels = read_source(path)
    print(Counter(labels), Counter((image.format, image.size) for image in images))


def predict(model_file, path):
    import keras

    model = keras.saving.load_model(model_file)
    images = _resized([Image.open(path)] if path.endswith(".jpg") else read_source(path)[0])
    while batch := [image for _, image in zip(range(8), images, strict=False)]:
        print(model.predict_on_batch(np.float32(batch)).argmax(axis=1))


def export(model_file, kind, output):
    import keras

    model = keras.saving.load_model(model_file)
    if kind == "keras":
        model.save(output)
        return
    if kind != "savedmodel":  # Keras can't convert the antialiased resize.
        model = keras.Sequential([keras.Input((299, 299, 3)), *model.layers[-2:]])
        model(np.zeros((1, 299, 299, 3)))
    model.export(output, {"savedmodel": "tf_saved_model", "tflite": "litert"}.get(kind, kind))


def dataset(path):
    import keras

    for _ in keras.utils.image_dataset_from_directory(path, image_size=(299, 299)):
        pass


def records(output, number):
    import tensorflow as tf

    with tf.io.TFRecordWriter(output) as writer:
        for index in range(int(number)):
            example = tf.train.Example()
            example.features.feature["id"].int64_list.value.append(index)
            example.features.feature["weights"].float_list.value.extend([0.5] * 8)
            writer.write(example.SerializeToString())
    for record in tf.data.TFRecordDataset(output).as_numpy_iterator():
        tf.train.Example.FromString(record)


def to_npz(path, output):
    images, labels = read_source(path)
    np.savez(output, images=np.stack(list(_resized(images))), labels=labels)


def to_tfrecord(photos, output):
    import tensorflow as tf

    paths = sorted(Path(photos).glob("*/*"))
    labels = np.unique([path.parent.name for path in paths], return_inverse=True)[1]

    def integer(value):
        return tf.train.Feature(int64_list=tf.train.Int64List(value=[value]))

    with tf.io.TFRecordWriter(output) as writer:
        for path, label in zip(paths, labels, strict=True):
            content = path.read_bytes()
            height, width, _ = tf.io.decode_image(content, channels=3).shape
            feature = {
                "image/encoded": tf.train.Feature(bytes_list=tf.train.BytesList(value=[content])),
                "image/height": integer(height),
                "image/width": integer(width),
                "image/class/label": integer(label),
            }
            example = tf.train.Example(features=tf.train.Features(feature=feature))
            writer.write(example.SerializeToString())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
