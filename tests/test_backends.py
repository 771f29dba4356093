import sys

from helpers import metrics, process


def test_the_gpu_code_trains_under_jax_without_tensorflow(photos, run):
    """On the CPU, which stands in for the GPU."""
    script = """
import sys
sys.modules["tensorflow"] = None
from flowers.cli import main
from flowers.features import devices, gpu
devices._usable_gpu, gpu._BATCH_SIZE = lambda: "stand-in", 12
main()
"""
    arguments = (
        "train",
        f"data.path={photos}",
        "device=gpu",
        "model.precision=float32",
        "split.folds=0",
        "hydra.run.dir=run",
    )
    process(sys.executable, "-c", script, *arguments, KERAS_BACKEND="jax")
    assert (metrics("run")["engine"], metrics("run")["test"]["accuracy"]) == ("keras-jax", 1)
