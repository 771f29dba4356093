"""When a Keras model is compiled with XLA, and what is said while it is."""

from collections.abc import Iterator
from contextlib import contextmanager

from flowers.system import console, framework, process

# These are estimates: compiling takes about half a minute, and saves a fraction of a millisecond
# for each image.
FEWEST_IMAGES_TO_PREDICT = 200_000
FEWEST_IMAGES_TO_TRAIN = 50_000


def should_compile(device: str, is_long_job: bool) -> bool:
    """JAX is slow without it. On a CPU, TensorFlow's own kernels are faster. PyTorch's compiler
    needs a C toolchain."""
    if framework.backend() == "tensorflow":
        return device == "gpu" and is_long_job
    return framework.backend() == "jax"


@contextmanager
def first_call(device: str, is_compiled: bool) -> Iterator[None]:
    """For a model's first call with a shape. A GPU's libraries stay audible, as they may crash."""
    if is_compiled:
        console.say("Compiling the model, which can take a minute.")
    if device == "gpu":
        yield
    else:
        with process.silenced():
            yield
