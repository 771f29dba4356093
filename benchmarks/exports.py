"""How often each export format agrees with `flowers predict` on raw photos."""

import tempfile
from pathlib import Path

import numpy as np
from harness import ROOT, parser, verdict
from PIL import Image

import flowers
from flowers.results.export import export
from flowers.results.formats import FORMATS


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--every", type=int, default=1, help="use only every Nth photo")
    options = arguments.parse_args()
    paths = sorted(options.photos.glob("*/*.jpg"))[:: options.every]
    with tempfile.TemporaryDirectory(dir=ROOT / "outputs") as name:
        run = flowers.train(options.photos, output=Path(name, "run"))
        fast = [prediction.predicted for prediction in run.predict(paths)]
        for kind, form in FORMATS.items():
            export(run, kind, output := Path(name, f"model{form.suffix}"))
            classify = form.open(output)
            raw = (np.asarray(Image.open(path).convert("RGB"), np.float32)[None] for path in paths)
            own = [run.classes[classify(image).argmax()] for image in raw]
            verdict(f"{kind}, {len(paths)} photos", np.mean(np.equal(fast, own)), at_least=0.99)


if __name__ == "__main__":
    main()
