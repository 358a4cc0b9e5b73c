"""``python -m svmopt``."""

import sys

from svmopt.cli import main

if __name__ == "__main__":
    sys.exit(main())
