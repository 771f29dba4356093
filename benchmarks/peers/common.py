"""The network and the head that the timm and OpenVINO recipes share."""

import pickle
from pathlib import Path


def inception(weights):
    import timm
    from safetensors.torch import load_file

    model = timm.create_model("inception_v3", num_classes=0).eval()
    assert not model.load_state_dict(load_file(weights), strict=False).missing_keys
    return model


def image_folder(photos):
    from torchvision import datasets, transforms

    steps = [transforms.Resize((299, 299)), transforms.ToTensor(), transforms.Normalize(0.5, 0.5)]
    return datasets.ImageFolder(photos, transforms.Compose(steps))


def fit_and_save(features, labels, output):
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import train_test_split

    train, test, train_labels, test_labels = train_test_split(
        features, labels, test_size=0.2, stratify=labels, random_state=0
    )
    head = LogisticRegression(max_iter=200).fit(train, train_labels)
    Path(output).write_bytes(pickle.dumps(head))
    print(f"accuracy {head.score(test, test_labels):.3f}")
