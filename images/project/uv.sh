#!/bin/sh
# Stands in for uv during a run. The environment was built before, and the real uv would build
# another in each fresh copy of the project, while the clock runs. It also stands in for Poetry.

# The options of `uv run` and `uv sync` that take a value. The runner reads this list too.
with_value="--extra --no-extra --group --no-group --only-group --no-editable-package --env-file
-w --with --with-editable --with-requirements --package --python-platform --index --default-index
-i --index-url --extra-index-url -f --find-links --index-strategy --keyring-provider -P
--upgrade-package --upgrade-group --resolution --prerelease --prerelease-package --fork-strategy
--exclude-newer --exclude-newer-package --no-sources-package --reinstall-package --link-mode -C
--config-setting --config-settings-package --no-build-isolation-package --no-build-package
--no-binary-package --cache-dir --refresh-package -p --python --color --allow-insecure-host
--directory --project --config-file"

tool=${0##*/} action='' module=''
while [ $# -gt 0 ]; do
    option=$1 value=''
    case $option in
    --) shift && break ;;
    --*=*) value=${option#*=} option=${option%%=*} ;;
    -*) for known in $with_value; do [ "$known" != "$option" ] || { shift && value=$1; }; done ;;
    *) [ -z "$action" ] || break; action=$option ;;
    esac
    case $option in
    -m | --module) module=1 ;;
    -C) [ "$tool" != poetry ] || cd "$value" || exit ;;
    --directory) cd "$value" || exit ;;
    --env-file) set -a && eval "$(cat "$value")" && set +a ;;
    esac
    shift
done

python=$(command -v python || command -v python3)
case $action,$module,$1 in
run,1,*) exec "$python" -m "$@" ;;
run,,*.py) exec "$python" "$@" ;;
run,,python | run,,python3) shift && exec "$python" "$@" ;;
run,*) exec "$@" ;;
sync,* | lock,* | venv,* | pip,,install | pip,,sync | python,,install | install,*)
    echo "runner: skipped $tool $action, since the environment is built before the runs" >&2 ;;
*) echo "runner: only \`$tool run\` works during a run, not \`$tool $action\`" >&2 && exit 2 ;;
esac
