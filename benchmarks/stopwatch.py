"""Prints the seconds and peak gigabytes of a command, whose output goes to standard error.

A process inherits its parent's peak, so the parent must be as small as this one.
"""

import resource
import subprocess
import sys
import time

start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
seconds, unit = time.perf_counter() - start, 1 if sys.platform == "darwin" else 1024
print(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit / 1e9)
sys.exit(status)
