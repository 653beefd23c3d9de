"""The entry point of `facesig` and `python -m facesig`."""

import io
import signal
import sys

from facesig.errors import MissingExtraError, needs_extra


def main() -> None:
    words = sys.argv[1:]
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may be beyond the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _unwind)
    try:
        with needs_extra("photos"):
            from facesig.cli.app import run
        sys.exit(run(words))
    except MissingExtraError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if words[:1] == ["verify"] else 1)  # verify's 1 means "different people"
    except KeyboardInterrupt:
        sys.exit(130)


def _unwind(number: int, _: object) -> None:
    """End as Ctrl-C does, so that `timeout` or `docker stop` leaves no half-written draft."""
    signal.signal(number, signal.SIG_DFL)
    sys.exit(128 + number)


if __name__ == "__main__":
    main()
