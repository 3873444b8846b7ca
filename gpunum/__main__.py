"""`python -m gpunum info` and `python -m gpunum demo`."""

import argparse
import sys

from gpunum._cli import demo, info


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m gpunum")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="say what was found, and what to do about what was not")
    timing = commands.add_parser("demo", help="time some jobs against NumPy, and check the results")
    timing.add_argument("--small", action="store_true", help="leave out the large sizes")
    arguments = parser.parse_args()
    if arguments.command == "demo":
        return demo.run(small=arguments.small)
    print(info.report())
    return 0


if __name__ == "__main__":
    sys.exit(main())
