"""The commands of `python -m gpunum`."""
