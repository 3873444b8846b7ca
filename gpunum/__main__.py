"""`python -m gpunum run`, `info` and `demo`."""

import argparse
import sys


def _add_run(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--device D] [--report] (script.py | -m module) [its arguments]"
    parser.add_argument("--device", metavar="D", help='"auto", "cpu", "cuda" or "cuda:N"')
    parser.add_argument("--report", action="store_true", help="rank its lines by time, on stderr")
    parser.add_argument("-m", action="store_true", help="run a module, as `python -m` does")
    parser.add_argument(
        "target", nargs=argparse.REMAINDER, help="the script or module, and its arguments"
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m gpunum")
    commands = parser.add_subparsers(dest="command", required=True)
    running = commands.add_parser(
        "run", help="run a script with no edit, fused", allow_abbrev=False
    )
    _add_run(running)
    commands.add_parser("info", help="say what was found, and what to do about what was not")
    timing = commands.add_parser("demo", help="time a script and some jobs against NumPy")
    timing.add_argument("--small", action="store_true", help="leave out the large sizes")
    arguments = parser.parse_args()
    if arguments.command == "run":
        import gpunum
        from gpunum._cli import run

        if not arguments.target:
            running.error("name a script, or a module with -m")
        try:
            gpunum.set_options(**({"device": arguments.device} if arguments.device else {}))
        except (ValueError, gpunum.Error) as error:
            running.error(str(error))
        target, *others = arguments.target[arguments.target[0] == "--" :] or ["--"]
        run.run(target, arguments.m, others, arguments.report)
        return 0
    from gpunum._cli import demo, info

    if arguments.command == "demo":
        return demo.run(small=arguments.small)
    print(info.report())
    return 0


if __name__ == "__main__":
    sys.exit(main())
