#!/bin/sh
# Gives the benchmarks that are named, or all of them, hyperfine and the CPU image.
set -eu

[ "$*" != replay ] || exit 0 # It runs on a fake clock, and needs neither.

. scripts/setup.sh

compile_runner

case " ${*:-overhead} " in
*" overhead "*)
    if ! command -v hyperfine >/dev/null && ! { can_install && install_packages hyperfine; }; then
        echo "The overhead benchmark needs hyperfine, which could not be installed from here." >&2
        echo "Install it (sudo apt-get install hyperfine), or name other benchmarks in ONLY." >&2
        exit 1
    fi
    ;;
esac

look_at_docker
if [ "$state" = 11 ]; then
    echo "The benchmarks need a Docker engine." >&2
    exit 1
fi
build_cpu_image
