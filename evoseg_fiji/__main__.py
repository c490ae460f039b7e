"""`python -m evoseg_fiji` is the `evoseg` command."""

import sys

from evoseg_fiji.cli import run

if __name__ == "__main__":
    sys.exit(run())
