"""As a library, flowers leaves its host as it was, and works from threads and other processes."""

import os
import pickle
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from helpers import SMALL, noise, process, train

from flowers.engines.batches import FixedBatches
from flowers.system import process as tuning


def test_the_process_is_left_as_it_was(run, photos):
    script = f"""
import gc, os, signal, sys, traceback, warnings
import keras, threadpoolctl
from PIL import Image

def state():
    return {{
        "pixel limit": Image.MAX_IMAGE_PIXELS,
        "HEIF reader": "HEIF" in Image.OPEN,
        "collector": (gc.isenabled(), gc.get_freeze_count()),
        "environment": dict(os.environ),
        "blocked modules": [name for name, module in sys.modules.items() if module is None],
        "NumPy's threads": [pool["num_threads"] for pool in pools.info()],
        "hidden warnings": [one for one in warnings.filters if "PIL" in repr(one)],
    }}

def forbidden(*arguments):
    traceback.print_stack()
    os._exit(9)

pools = threadpoolctl.ThreadpoolController()
before = state()
os.chdir = os.dup2 = sys.setswitchinterval = signal.signal = gc.freeze = forbidden
sys.addaudithook(lambda kind, names: kind == "ctypes.dlsym" and "mallopt" in names and forbidden())

import flowers
trained = flowers.train(sys.argv[1], "{SMALL}", "split.folds=0")
trained.predict(sys.argv[1])
list(flowers.dataset(sys.argv[1]))
after = state()
assert after == before, [key for key in before if after[key] != before[key]]
"""
    process(sys.executable, "-c", script, photos, OPENBLAS_NUM_THREADS="2")


def test_a_200_megapixel_photo_needs_no_change_to_pillow():
    script = """
import io, warnings
from PIL import Image
from flowers.data.images.decode import decode
warnings.simplefilter("error")
photo = io.BytesIO()
Image.new("L", (16320, 12240), 90).save(photo, "JPEG")
assert decode(photo.getvalue(), 8).mean() == 90 and Image.MAX_IMAGE_PIXELS < 10**8
"""
    process(sys.executable, "-c", script)


def test_two_threads_train_the_heads_that_each_would_alone(run, photos):
    def kernel(seed):
        return train(photos, "split.folds=0", split={"seed": seed}).classifier.head.kernel

    alone = [kernel(seed) for seed in (1, 2)]
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(kernel, (1, 2)))
    assert all(map(np.array_equal, alone, together)) and not np.array_equal(*alone)


def test_threads_that_share_a_gpu_get_their_own_results():
    def slow_card(batch):
        time.sleep(0.002)
        return batch.reshape(len(batch), -1)

    network, images = FixedBatches(slow_card, 4), [noise(seed) for seed in range(40)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda image: network([image])[0], images))
    assert np.array_equal(found, np.reshape(images, (40, -1)))


def test_overlapping_silences_give_the_error_stream_back(capfd):
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def second():
        first_in.wait()
        with tuning.silenced():
            second_in.set()
            first_out.wait()
            os.write(2, b"noise")

    with tuning.owned(), ThreadPoolExecutor(1) as pool:
        pool.submit(second)
        with tuning.silenced():
            first_in.set()
            second_in.wait()
        first_out.set()
    os.write(2, b"heard")
    assert capfd.readouterr().err == "heard"


def test_a_run_that_has_predicted_can_be_pickled(run, photos):
    expected = run.predict(photos / "roses")
    assert pickle.loads(pickle.dumps(run)).predict(photos / "roses") == expected


def test_a_forked_child_works_or_is_told_why_not(run, photos):
    script = """
import os, sys
import flowers
run = flowers.load(sys.argv[1])

def in_child(use):
    sys.stdout.flush()
    if os.fork() == 0:
        try:
            print(use())
        except flowers.FlowersError as error:
            print("spawn" if "spawn" in str(error) else error)
        sys.exit()
    os.wait()

def predict(run):
    return run.predict(sys.argv[2])[0].predicted

in_child(lambda: predict(run))
predict(run)
in_child(lambda: predict(run))
in_child(lambda: predict(flowers.load(sys.argv[1])))
print(predict(run))
"""
    done = process(sys.executable, "-c", script, run.folder, photos / "roses/0.jpg")
    assert done.stdout.split() == ["roses", "spawn", "spawn", "roses"]
