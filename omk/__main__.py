"""`python -m omk`."""

import sys

if __name__ == "__main__":
    # -m puts the working folder first, where a project's files could stand in for any library.
    if not sys.flags.safe_path:
        del sys.path[0]

    from omk.cli.main import main

    main()
