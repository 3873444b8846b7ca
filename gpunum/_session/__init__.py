"""One call's life, from its arguments to its results; and replays of it."""
