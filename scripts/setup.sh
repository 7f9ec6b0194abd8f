# What the scripts that prepare a machine share. They source it.

bin=.venv/bin

can_install() {
    [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null
}

install_packages() {
    apt-get update -qq || true
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

# Sets $state: 0 with a base image, 10 without, 11 with no engine.
look_at_docker() {
    state=0
    "$bin/python" scripts/docker_state.py || state=$?
}

# pip does this for an ordinary install, but not for an editable one.
compile_runner() {
    "$bin/python" -m compileall -q runner images/runner_probe
}

build_cpu_image() {
    # Root can make a base without a registry, and so needs none. Others pull one.
    if [ "$state" = 10 ] && can_install; then
        sh images/make-base.sh
    fi
    "$bin/runner" build cpu
}
