#!/usr/bin/env bash
# Install everselect as its users do, and run the demo outside the checkout. `make check-package` calls this.
# Usage: check_package.sh UV PYTHON...
set -euo pipefail
uv=$1
shift
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() {
    echo "$1" >&2
    exit 1
}

# The wheel is built from the source archive, so this checks both.
"$uv" build --quiet --python "$1" --out-dir dist "$checkout"
wheel=$(echo "$work"/dist/*.whl)
python=$("$uv" python find --no-project "$1")
diff <(git -C "$checkout/src" ls-files --cached --others --exclude-standard | sort) \
    <("$python" -m zipfile -l "$wheel" | awk '/^everselect\// { print $1 }' | sort) ||
    fail "The wheel's files (>) are not those of src/ (<)."

install_and_run_demo() {
    echo "== Python $1: $2"
    cd "$(mktemp -d "$work/user.XXXXXX")"
    "$uv" venv --quiet --python "$1" env
    "$uv" pip install --quiet --python env "$2"
    env/bin/everselect demo | tail -n 4
    grep -q "new-1" everselect-demo.html || fail "The demo's report shows no discovered class."
}

for python in "$@"; do
    install_and_run_demo "$python" "$wheel"
    env/bin/python "$checkout/examples/plant.py" >/dev/null
    refusal=$(env/bin/everselect init plant.kb history.csv --label state --scheduler inproc://unused 2>&1 || true)
    [[ $refusal == *'pip install ".[dask]"'* ]] || fail "Without Dask, --scheduler said: $refusal"

    install_and_run_demo "$python" "everselect[all] @ git+file://$checkout"
    env/bin/python -c "import everselect.cli.cluster, dask.dataframe"
done
echo "The package installs and runs."
