#!/bin/sh
# Installs gpunum as users do, from a wheel and from the git repository's last commit, and runs each
# outside the checkout. The arguments are a Python and the wheel.
set -eu
python=$(realpath --no-symlinks "$1")
wheel=$(realpath "$2")
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cd "$scratch"
for source in "$wheel" "git+file://$checkout"; do
    "$python" -m venv --clear environment
    environment/bin/pip install -q "$source"
    environment/bin/python -m gpunum demo --small | grep "Every result is right"
    environment/bin/python -m doctest "$checkout/README.md"
    installed=$(echo environment/lib/*/site-packages/gpunum)
    diff -r --exclude=".*" "$checkout/kernels" "$installed/_kernels"
    ls "$installed/py.typed" "$installed/_core.pyi"
done
