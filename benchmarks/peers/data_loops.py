"""The usual ways to convert a folder of photos: npz|tfrecord PHOTOS OUTPUT"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image


def to_npz(paths, labels, output):
    size, bilinear = (299, 299), Image.Resampling.BILINEAR
    images = [np.asarray(Image.open(path).convert("RGB").resize(size, bilinear)) for path in paths]
    np.savez(output, images=np.stack(images), labels=labels)


def to_tfrecord(paths, labels, output):
    import tensorflow as tf

    def integer(value):
        return tf.train.Feature(int64_list=tf.train.Int64List(value=[value]))

    with tf.io.TFRecordWriter(output) as writer:
        for path, label in zip(paths, labels, strict=True):
            content = path.read_bytes()
            height, width, _ = tf.io.decode_jpeg(content, channels=3).shape
            feature = {
                "image/encoded": tf.train.Feature(bytes_list=tf.train.BytesList(value=[content])),
                "image/height": integer(height),
                "image/width": integer(width),
                "image/class/label": integer(label),
            }
            example = tf.train.Example(features=tf.train.Features(feature=feature))
            writer.write(example.SerializeToString())


if __name__ == "__main__":
    form, photos, output = sys.argv[1:]
    paths = sorted(Path(photos).glob("*/*.jpg"))
    labels = np.unique([path.parent.name for path in paths], return_inverse=True)[1]
    {"npz": to_npz, "tfrecord": to_tfrecord}[form](paths, labels, output)
