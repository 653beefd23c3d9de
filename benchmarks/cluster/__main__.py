"""Group faces without labels: ./run bench cluster [ALL_OF_LFW UTKFACE ../shared/data]

With the data it prints the accuracy tables of docs/cluster.md, and without it their speed.
"""

import argparse
from pathlib import Path

from _tables import print_table
from cluster import scale


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", type=Path, metavar="LFW UTKFACE DATA")
    sets = parser.parse_args().sets
    if len(sets) == 3:
        from cluster import accuracy

        accuracy.print_tables(*sets)
    elif sets:
        parser.error("give all three folders, or none")
    else:
        head = ["made-up signatures", "faces", "seconds", "peak MB", "precision", "recall"]
        print_table("Speed, and memory with the signatures' own", head, scale.rows())


if __name__ == "__main__":
    main()
