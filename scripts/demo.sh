#!/bin/sh
# `make demo`: finds a way to run jobs/wide-cnn.yaml on this machine, says which, and runs it.
set -eu

bin=.venv/bin

compare_on() {
    exec "$bin/runner" compare jobs/wide-cnn.yaml --quick --engine "$1"
}

# The exit code says how far Docker gets: 0 has a base image, 10 has none, 11 has no engine.
state=0
"$bin/python" scripts/docker_state.py --pull || state=$?

if [ "$state" = 0 ]; then
    echo "Demo: in Docker containers." >&2
    compare_on docker
fi

if [ "$state" = 10 ]; then
    echo "Demo: Docker answers but no registry does, so debootstrap makes the base image." >&2
    as_root=
    [ "$(id -u)" = 0 ] || as_root="sudo -E"
    if $as_root sh images/make-base.sh; then
        unset RUNNER_BASE_IMAGE
        compare_on docker
    fi
fi

echo "Demo: without containers, on the process engine, with TensorFlow installed in .venv." >&2
make --no-print-directory .venv/tensorflow
if nvidia-smi -L 2>/dev/null | grep -q '^GPU '; then
    make --no-print-directory .venv/cuda
fi
export VIRTUAL_ENV="$PWD/.venv"
compare_on process
