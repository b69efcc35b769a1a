"""`python -m ddbapi` is the `ddbapi` command."""

import sys

from ddbapi.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
