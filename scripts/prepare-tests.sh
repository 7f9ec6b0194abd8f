#!/bin/sh
# Gives the tests their programs and their image. Without these they skip, or fail if CI=true.
set -eu

. scripts/setup.sh

compile_runner

# Only in CI: on somebody's own machine, installing sshd would start a server.
if [ "${CI:-}" = true ] && can_install; then
    wanted=
    for need in sshd:openssh-server ssh:openssh-client gcc:gcc openssl:openssl ip:iproute2; do
        PATH="$PATH:/usr/sbin" command -v "${need%:*}" >/dev/null || wanted="$wanted ${need#*:}"
    done
    command -v chromium >/dev/null || wanted="$wanted chromium"
    if [ -n "$wanted" ]; then
        # shellcheck disable=SC2086
        install_packages $wanted
    fi
fi

look_at_docker
if [ "$state" = 11 ]; then
    [ "${CI:-}" != true ] || { echo "CI=true, and the container tests need Docker." >&2; exit 1; }
    exit 0
fi
build_cpu_image
