# enter.sh UV_SCRIPT PYTHON PROBE ARGUMENT...: runs before the probe, so none of this is timed.
run=${3%/probe/*}
bin=$run/probe/bin
mkdir -p "$bin" && printf '%s\n' "$1" >"$bin/uv" && chmod +x "$bin/uv" || exit
shift
# The project's packages are installed as links into RUNNER_PROJECT, the run's copy.
RUNNER_PROJECT=$run/job/${RUNNER_ROOT_IN_COPY:-.}
export PATH="$bin:$PATH" RUNNER_PROJECT="${RUNNER_PROJECT%/.}"
if [ -d "${RUNNER_GENERATED:-}" ] && [ -d "$RUNNER_PROJECT" ]; then
    cp -Rn "$RUNNER_GENERATED/." "$RUNNER_PROJECT" 2>/dev/null
fi
exec "$@"
