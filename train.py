"""`python train.py [OVERRIDES]` is `flowers train [OVERRIDES]`."""

import sys

from flowers.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
