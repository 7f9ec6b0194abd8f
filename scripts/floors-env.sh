#!/bin/sh
# Makes .venv-floors, with the oldest version that pyproject.toml allows of each dependency.
set -eu

# The oldest Python too, where there is one. A later one may have no wheel of an oldest version,
# and then gets the first version that has.
python=$(python3.10 -c 'import sys; print(sys.executable)' 2>/dev/null) || python=.venv/bin/python
export PATH="$PWD/.venv/bin:$PATH"

rm -rf .venv-floors
uv venv --quiet --python "$python" .venv-floors
uv pip install --quiet --python .venv-floors --compile-bytecode --resolution lowest-direct \
    --only-binary :all: --no-binary device-runner --editable '.[tensorboard]' \
    'hypothesis>=6.100' 'jsonschema>=4.21' 'pytest>=8.2' 'pytest-timeout>=2.3' 'pytest-xdist>=3.6'
