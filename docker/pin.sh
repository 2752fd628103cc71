#!/bin/sh
# Rewrite docker/pins/ from pyproject.toml, with uv. Versions that still fit stay, unless the
# arguments have --upgrade.
set -eu
cd "$(dirname "$0")/.."
pin() {
    uv pip compile --quiet --no-annotate --custom-compile-command docker/pin.sh --only-binary :all: \
        --python-version 3.11 --python-platform x86_64-manylinux_2_36 "$@"
}
echo hatchling | pin - -o docker/pins/build.txt "$@"
pin pyproject.toml --extra dask --extra s3 -o docker/pins/cpu.txt "$@"
for cuda in cuda12 cuda13; do
    pin pyproject.toml --extra $cuda -c docker/pins/cpu.txt -o docker/pins/$cuda.txt "$@"
done
