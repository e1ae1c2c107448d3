"""`python -m rigscope`, which is how torchrun starts it."""

import sys

from rigscope.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
