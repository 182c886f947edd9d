"""Runs the benchmarks, one at a time.

    python tools/bench/run.py [NAME...] [--again]
    python tools/bench/run.py NAME [OPTION...]

Finished steps are kept in .bench/, so a call goes on where the last one ended. After a
change to flakyfix, --again measures anew. `NAME --help` lists a benchmark's options.
"""

import importlib
import itertools
import sys
from pathlib import Path

NAMES = ("simulations", "scale", "generated", "soak", "maintainers")


def main(words: list[str]) -> int:
    names = list(itertools.takewhile(NAMES.__contains__, words))
    options = words[len(names) :]
    if len(names) != 1 and options not in ([], ["--again"]):
        print(f"{__doc__}\nThe names are {', '.join(NAMES)}.")
        return 0 if options in (["-h"], ["--help"]) else 2
    sys.path.append(str(Path(__file__).resolve().parent.parent))
    status = 0
    for name in names or NAMES:
        if len(names) != 1:
            print(f"\n# {name}\n", flush=True)
        status |= importlib.import_module(name).main(options)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
