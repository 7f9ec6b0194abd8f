# enter.sh UV_SCRIPT VENV_FILES PYTHON PROBE ARGUMENT...
# This runs before the probe, so none of it is timed.
run=${4%/probe/*} venv_files=$2
bin=$run/probe/bin
for tool in uv poetry; do
    mkdir -p "$bin" && printf '%s\n' "$1" >"$bin/$tool" && chmod +x "$bin/$tool" || exit
done
shift 2
# The project's packages are installed as links into RUNNER_PROJECT, the run's copy.
RUNNER_PROJECT=$run/job/${RUNNER_ROOT_IN_COPY:-.}
export PATH="$bin:$PATH" RUNNER_PROJECT="${RUNNER_PROJECT%/.}"
[ -d "$RUNNER_PROJECT" ] || exec "$@"
if [ -d "${RUNNER_GENERATED:-}" ]; then
    cp -Rn "$RUNNER_GENERATED/." "$RUNNER_PROJECT" 2>/dev/null
fi
# The copy has no .venv. The files that the command names in it lead to the active environment.
for name in $venv_files; do
    file=$RUNNER_PROJECT/$name
    [ ! -e "$file" ] && mkdir -p "${file%/*}" || continue
    if [ "${name##*/}" = activate ]; then
        echo 'deactivate() { :; }' >"$file"
    elif program=$(command -v "${name##*/}"); then
        printf '#!/bin/sh\nexec "%s" "$@"\n' "$program" >"$file" && chmod +x "$file"
    fi
done
exec "$@"
