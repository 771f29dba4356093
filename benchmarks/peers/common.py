"""What the peers share."""

import csv
import io
import pickle
from pathlib import Path

import numpy as np
from PIL import Image

SIDES = {"inception_v3": 299, "mobilenet_v3": 224}
_TIMM_NAMES = {"inception_v3": "inception_v3", "mobilenet_v3": "mobilenetv3_large_100"}
_MEANS_AND_SPREADS = {
    "inception_v3": (0.5, 0.5),
    "mobilenet_v3": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
}


def read_source(path):
    """Images, opened one at a time, and their labels."""
    path = Path(path)
    if path.suffix == ".npz":
        stored, splits = np.load(path), ("train", "validation", "test")
        images = (Image.fromarray(one) for split in splits for one in stored[f"{split}_images"])
        return images, np.concatenate([stored[f"{split}_labels"] for split in splits])
    if path.suffix == ".npy":
        lists = np.load(path, allow_pickle=True)
        images = (Image.fromarray(np.uint8(255 * one)) for part in lists[::2] for one in part)
        return images, np.concatenate(lists[1::2])
    if path.suffix == ".csv":
        _, *rows = csv.reader(path.read_text().splitlines())
    elif shards := sorted(map(str, path.glob("*-of-*"))):
        import tensorflow as tf

        keys = ("image/encoded", "image/class/text")
        wanted = dict.fromkeys(keys, tf.io.FixedLenFeature((), tf.string))
        parsed = tf.data.TFRecordDataset(shards).map(lambda one: tf.io.parse_example(one, wanted))
        rows = [
            (io.BytesIO(one[keys[0]]), one[keys[1]].decode()) for one in parsed.as_numpy_iterator()
        ]
    else:
        rows = [(file, file.parent.name) for file in sorted(path.glob("*/*"))]
    return (Image.open(file) for file, _ in rows), [label for _, label in rows]


def inception(weights):
    return timm_model("inception_v3", weights)


def timm_model(name, weights):
    import timm
    from safetensors.torch import load_file

    model = timm.create_model(_TIMM_NAMES[name], num_classes=0).eval()
    assert not model.load_state_dict(load_file(weights), strict=False).missing_keys
    return model


def dinov2(weights, width=384):
    import tempfile

    from transformers import Dinov2Config, Dinov2Model

    with tempfile.TemporaryDirectory() as folder:
        config = Dinov2Config(hidden_size=width, num_attention_heads=width // 64, image_size=518)
        config.save_pretrained(folder)
        Path(folder, "model.safetensors").symlink_to(Path(weights).absolute())
        return Dinov2Model.from_pretrained(folder, local_files_only=True).eval()


def autocast():
    """bfloat16 where the processor has it. Emulated, it is slower than float32."""
    import torch

    return torch.autocast(
        "cpu", torch.bfloat16, enabled=torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def image_folder(photos, name="inception_v3"):
    from torchvision import datasets, transforms

    steps = [
        transforms.Resize((SIDES[name], SIDES[name])),
        transforms.ToTensor(),
        transforms.Normalize(*_MEANS_AND_SPREADS[name]),
    ]
    return datasets.ImageFolder(photos, transforms.Compose(steps))


def fit_and_save(features, labels, output):
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import train_test_split

    can_stratify = np.unique(labels, return_counts=True)[1].min() > 1
    train, test, train_labels, test_labels = train_test_split(
        features, labels, test_size=0.2, stratify=labels if can_stratify else None, random_state=0
    )
    head = LogisticRegression(max_iter=200).fit(train, train_labels)
    Path(output).write_bytes(pickle.dumps(head))
    print(f"accuracy {head.score(test, test_labels):.3f}")
