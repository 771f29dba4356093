"""`python train.py [OVERRIDES]` is `flowers train [OVERRIDES]`.

That runs a function under @hydra.main. Hydra's tab completion looks for those words in this file.
"""

import sys

from flowers.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
