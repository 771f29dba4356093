"""The backbone against timm, and every engine against the backbone."""

import numpy as np
import pytest
from golden import make
from helpers import cosines, noise, put, settings, source
from PIL import Image, ImageDraw
from safetensors.numpy import load_file, save_file

from flowers import FlowersError
from flowers.backbones import open_backbone
from flowers.data.decode import decode
from flowers.features import devices, gpu
from flowers.features.cpu import cpu_engine


@pytest.fixture(scope="module")
def backbone():
    return open_backbone(settings().model)


@pytest.fixture(scope="module")
def reference(backbone):
    model = backbone.build()
    return lambda images: np.asarray(model(np.float32(images)))


@pytest.fixture(scope="module")
def pictures(photos):
    sketch = Image.new("RGB", (299, 299), "white")
    ImageDraw.Draw(sketch).text((10, 90), "Line art\n0123", "black", font_size=60)
    drawn = [decode(sample.content(), 299) for sample in source(photos).samples[::12]]
    faint = decode(100 + noise(0, (14, 14, 1)) // 6, 299)
    return [*drawn, np.asarray(sketch), faint, noise(1, (299, 299, 3))]


def test_the_final_pool_matches_timm(reference):
    golden, features = np.load(make.FILE), reference([make.picture()])[0]
    assert features.shape == (10_048,)
    assert np.linalg.norm(features[-2048:] - golden) < 1e-4 * np.linalg.norm(golden)
    classic = open_backbone(settings("model.features=final_pool").model).build()
    np.testing.assert_allclose(
        classic(np.float32([make.picture()]))[0], features[-2048:], atol=1e-5
    )


@pytest.mark.parametrize(
    ("make_engine", "least"),
    [
        (lambda backbone: cpu_engine(backbone, "auto"), 0.99),
        (lambda backbone: cpu_engine(backbone, "float32"), 0.99999),
        (lambda backbone: gpu.gpu_engine(backbone, "auto", "the CPU"), 0.999),
    ],
    ids=["int8", "float32", "gpu code"],
)
def test_engines_agree_with_float32_whatever_the_batch(
    backbone, reference, pictures, make_engine, least, monkeypatch
):
    monkeypatch.setattr(gpu, "_BATCH_SIZE", len(pictures))
    network = make_engine(backbone).start()
    features = network(pictures)
    assert cosines(features, reference(pictures)).min() > least
    assert np.array_equal(network(pictures[2:3])[0], features[2])


def test_the_gpu_engine_shrinks_its_batches_to_fit_memory():
    class SmallCard:
        input, room = np.zeros((1, 2, 2, 3)), 20

        def predict_on_batch(self, batch):
            if len(batch) > self.room:
                raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory")
            return batch.reshape(len(batch), -1)

    images, card = [noise(seed, (2, 2, 3)) for seed in range(50)], SmallCard()
    assert np.array_equal(gpu._FixedBatches(card)(images), np.reshape(images, (50, -1)))
    card.room = 0
    with pytest.raises(FlowersError, match="device=cpu"):
        gpu._FixedBatches(card)(images)


def test_int8_holds_on_real_photos_and_x_rays(shared, backbone, reference):
    network = cpu_engine(backbone, "auto").start()
    for path, least in (("flower_photos", 0.997), ("npy/pneumoniamnist.npz", 0.99)):
        images = [decode(sample.content(), 299) for sample in source(shared / path).samples[::300]]
        assert cosines(network(images), reference(images)).min() > least


def test_wrong_weights_are_refused(backbone, cache):
    tensors = load_file(next(cache.glob("weights/*/model.safetensors")))
    save_file(
        {**tensors, "Mixed_5b.branch1x1.bn.bias": np.zeros(3, np.float32)}, "shape.safetensors"
    )
    save_file({"other": np.zeros(3)}, "other.safetensors")
    put("text.safetensors", "not weights")
    for name, error in (
        ("shape", "has shape"),
        ("other", "has no tensor"),
        ("text", "isn't a safetensors"),
        ("no", "no file"),
    ):
        with pytest.raises(FlowersError, match=error):
            open_backbone(settings(f"model.weights={name}.safetensors").model).build()


def test_an_unusable_gpu_is_explained(backbone, monkeypatch, tmp_path, capfd):
    if devices._usable_gpu():
        pytest.skip("this machine's GPU works")
    with pytest.raises(FlowersError, match="no GPU is usable"):
        devices.choose_engine(backbone, "auto", "gpu")
    put(tmp_path / "bin/nvidia-smi", "").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert devices.choose_engine(backbone, "auto", "auto").device == "cpu"
    assert '".[gpu]"' in capfd.readouterr().err
