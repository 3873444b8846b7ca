"""The bars that long calls show."""

import time
from typing import Any

try:
    from tqdm.auto import tqdm
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("progress=True needs tqdm: run `pip install tqdm`") from error

STEPS = 1000
QUIET_SECONDS = 0.01
LAYOUT = "{l_bar}{bar}| {elapsed}<{remaining}"


class Bar:
    def __init__(self, name: str) -> None:
        self._bar = tqdm(desc=name, total=STEPS, bar_format=LAYOUT, miniters=0)

    def show(self, share: float) -> None:
        self._bar.update(max(int(share * STEPS) - self._bar.n, 0))

    def __call__(self, finished: bool) -> None:
        """Closes it."""
        if finished:
            self.show(1)
        self._bar.close()


class Count:
    """For a call of many segments, whose number is known only when it ends."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._started = time.monotonic()
        self._done = 0
        self._bar: Any = None

    def advance(self) -> None:
        self._done += 1
        if self._bar is not None:
            self._bar.update()
        elif self._done > 1 and time.monotonic() - self._started > QUIET_SECONDS:
            self._bar = tqdm(desc=self._name, unit=" segments", initial=self._done)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
