"""`python -m jaxsysid`, which is the command `jaxsysid`."""

import sys

from ._presentation.cli import main

if __name__ == "__main__":
    sys.exit(main())
