# In a build: install exactly the packages that the file $1, beside this one, pins.
set -eu
export PYTHONDONTWRITEBYTECODE=1
if [ -s /run/secrets/pip-cert ]; then export PIP_CERT=/run/secrets/pip-cert; fi
pip install --quiet --no-cache-dir --disable-pip-version-check --no-compile --no-deps \
    --only-binary :all: --requirement "$(dirname "$0")/$1"
pip check --no-cache-dir --disable-pip-version-check
cd /opt/gbdt/lib/python3*/site-packages
# numpy.testing, which SciPy imports, may need NumPy's own.
find . -path ./numpy -prune -o -type d -name tests -prune -exec rm -r {} +
# Bytecode that holds whatever times the files get, for the files that have none yet.
find "$PWD" -name '*.py' ! -path '*/tests/*' | while read -r file; do
    name=${file##*/}
    set -- "${file%/*}/__pycache__/${name%.py}".*.pyc
    [ -e "$1" ] || echo "$file"
done | python -m compileall -q --invalidation-mode unchecked-hash -i -
