# Sourced by the jobs that try an installation. It moves to a temporary directory and builds the wheel there.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
bin=$(cd "$root" && cd "${VENV:-.venv}" && pwd)/bin
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH # fieldnets must come from the wheel
unset PYTHONDONTWRITEBYTECODE # or every command compiles torch anew, as uv installs no bytecode
export PAPERS_CACHE="$work/cache" OMP_NUM_THREADS=1

uv() { "$bin/uv" --quiet "$@"; }
uv build --python "$bin/python" --wheel --out-dir dist "$root"
wheel=$(echo "$work"/dist/*.whl)

# environment DIRECTORY ARGUMENT...: a new one, with what `uv pip install ARGUMENT...` installs and the wheel.
environment() {
    uv venv --python "$bin/python" "$1"
    uv pip install --python "$1" "${@:2}"
    uv pip install --python "$1" --no-deps "$wheel"
}

# for_each_paper SCRIPT PYTHON: two papers at a time.
for_each_paper() {
    printf '%s\n' weldpool leaves oilwell hazmat dga | xargs -n 1 -P 2 "$root/.ci/$1" "$2"
}

# with_wheel COMMAND...: fieldnets comes from the wheel, and torch and the rest from the checkout's environment.
with_wheel() {
    uv pip install --python "$bin/python" --no-deps --target installed "$wheel"
    local -x PYTHONPATH="$work/installed"
    "$bin/python" -c 'import common; assert "/installed/" in common.__file__, common.__file__'
    "$@"
}
