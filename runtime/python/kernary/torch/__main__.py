"""`python -m kernary.torch build`."""

import argparse
import sys

from kernary._errors import Error
from kernary.torch import _adapter


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m kernary.torch")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("build", help="compile the adapter against the installed PyTorch")
    parser.parse_args()
    try:
        path = _adapter.build()
        _adapter.load()
    except Error as error:
        print(f"kernary: {error}", file=sys.stderr)
        sys.exit(2)
    print(path)


main()
