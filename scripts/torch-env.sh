#!/bin/sh
# Makes .venv-torch from the locks in tests/torch-env/, unless it has those packages already.
# torch comes from conda-forge, whose CPU build is gigabytes smaller than the wheel with CUDA.
set -eu

env=.venv-torch
locks=tests/torch-env

is_current() {
    installed=$("$env/bin/python" -m pip list --format freeze 2>/dev/null | tr 'A-Z_' 'a-z-')
    torch=$(sed -n 's/^pytorch==/torch==/p' "$locks/conda.lock")
    for pin in "$torch" $(cat "$locks/pip.lock"); do
        echo "$installed" | grep -qxF "$pin" || return 1
    done
}

is_current && exit 0

echo "Making $env; this happens once." >&2
rm -rf "$env"
.venv/bin/pip install --quiet --disable-pip-version-check --requirement images/get_python.lock
.venv/bin/python images/get_conda.py "$env" "$locks/conda.lock" python pip pytorch-cpu torchvision
"$env/bin/python" -m pip install --quiet --disable-pip-version-check --root-user-action ignore \
    --no-deps --requirement "$locks/pip.lock"
# Many conda packages have no .pyc files, and under PYTHONDONTWRITEBYTECODE would never get any.
"$env/bin/python" -m compileall -qq -j 0 "$env"/lib/python3.* || true
