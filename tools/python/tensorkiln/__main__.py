"""python -m tensorkiln COMMAND"""

import argparse
import sys

from . import _generate_command
from ._commands import sdk_folder
from ._native import Error
from ._serving import command


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tensorkiln")
    commands = parser.add_subparsers(required=True, dest="command")
    _generate_command.add_arguments(commands.add_parser("generate", help="print a language model's answer"))
    command.add_arguments(commands.add_parser("serve", help="put engines behind HTTP"))
    sdk = commands.add_parser("sdk", help="print the folder with the headers and libraries for C++")
    sdk.set_defaults(run=lambda _: print(sdk_folder()))
    arguments = parser.parse_args()
    try:
        arguments.run(arguments)
    except (Error, ModuleNotFoundError, OSError, OverflowError) as error:
        sys.exit(f"tensorkiln: error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
