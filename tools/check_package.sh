#!/bin/sh
# Installs gpunum as users do, from a wheel built from the sdist and from the git repository's last
# commit, and runs each outside the checkout. The argument is a Python that has `build`.
set -eu
python=$(realpath --no-symlinks "$1")
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$python" -m build --quiet --outdir "$scratch/dist"
cd "$scratch"
for source in dist/*.whl "git+file://$checkout"; do
    "$python" -m venv --clear environment
    environment/bin/pip install -q "$source"
    environment/bin/python -m gpunum demo --small | tail -n 1 | grep "Every result is right"
    installed=$(echo environment/lib/*/site-packages/gpunum)
    diff -r --exclude=".*" "$checkout/kernels" "$installed/_kernels"
    ls "$installed/py.typed" "$installed/_core.pyi"
done
