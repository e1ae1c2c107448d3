"""`python -m rigscope`, which is how torchrun starts it."""

import sys

from bench_runner.cli import main

if __name__ == "__main__":
    sys.exit(main())
