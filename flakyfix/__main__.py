import os
import sys

if __name__ == "__main__":
    # `python -m` lets the current folder hide our own packages, as a checkout of
    # scikit-learn would.
    if sys.path[0] == os.getcwd():
        del sys.path[0]

    from flakyfix.cli import main

    raise SystemExit(main())
