#!/bin/sh
# Writes the pip locks in images/ from the .in files beside them. It needs uv.
set -eu
cd "$(dirname "$0")/../images"

resolve() {
    python=$1
    shift
    uv pip compile --quiet --no-header --no-annotate --python-version "$python" \
        --python-platform x86_64-manylinux_2_36 "$@"
}

resolve 3.11 tensorflow.in -o tensorflow.lock >/dev/null
resolve 3.11 cuda.in | grep -vxFf tensorflow.lock >cuda.lock

cd frameworks
resolve 3.12 jax.in -o jax.lock >/dev/null
resolve 3.12 jax-cuda.in | grep -vxFf jax.lock >jax-cuda.lock
# torch.lock holds what all builds of torch share. The CPU image gets the rest from conda-forge.
of_build='^(torch|torchvision|triton|nvidia-.*|cuda-.*)=='
resolve 3.12 torch.in torch-cuda.in | grep -vE "$of_build" >torch.lock
for build in torch-cuda torch-pascal; do
    resolve 3.12 torch.in $build.in --constraint torch.lock | grep -vxFf torch.lock >$build.lock
done
