"""`python -m pystore` is the same as `pystore`."""

import sys

from pystore.cli.app import main

if __name__ == "__main__":
    sys.exit(main())
