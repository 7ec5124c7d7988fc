#!/usr/bin/env bash
# Sets up .venv on first use, then runs the tests (`./run.sh test`) or eosplug (`./run.sh demo --out demo`).
# `./run.sh setup` only installs what the tests and the linters need.
set -euo pipefail
root=$(cd "$(dirname "$0")" && pwd)
bin=$root/.venv/bin
python=python$(<"$root/.python-version")
unset PYTHONDONTWRITEBYTECODE  # uv compiles no bytecode, so the first import of each module must cache it

make_environment() {
    if ! command -v "$python" >/dev/null; then
        echo "eosplug needs $python on the PATH: onnxruntime and h5py have no build for a later one." >&2
        exit 2
    fi
    (cd "$root" && "$python" -m venv --clear .venv)
}

# Installs the package with the extras in $1, unless that is already up to date.
set_up() {
    local stamp=$root/.venv/.installed$1
    [ "$stamp" -nt "$root/pyproject.toml" ] && [ "$stamp" -nt "$root/requirements.lock" ] && return
    [ -x "$bin/$python" ] || make_environment
    echo "Installing eosplug$1 into .venv, and compiling its kernels ..." >&2
    local lock=$root/requirements.lock  # kernels load only in the Numba version that compiled them
    local arguments=(install --quiet --constraint "$lock" --build-constraint "$lock" --editable "$root$1")
    # uv is minutes faster than pip, but does not read pip's configuration, such as a private index.
    "$bin/python" -m pip install --quiet uv && "$bin/uv" pip "${arguments[@]}" --python "$bin/python" ||
        "$bin/python" -m pip "${arguments[@]}"
    touch "$stamp"
}

# The tests build C, C++ and Fortran hosts, and PyClaw.
need_compilers() {
    local missing=()
    for tool in gcc g++ gfortran make cmake pkg-config; do
        command -v $tool >/dev/null || missing+=("$tool")
    done
    [ ${#missing[@]} = 0 ] && return
    if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
        apt-get update -qq && apt-get install -y -qq "${missing[@]}"
    else
        echo "The tests need ${missing[*]}. On Debian or Ubuntu: sudo apt-get install ${missing[*]}" >&2
        exit 2
    fi
}

if [[ ${1:-} =~ ^(setup|test)$ ]]; then
    need_compilers
    set_up "[test]"
    [ "$1" = setup ] && exit
    cd "$root"
    # One thread for each worker: spinning thread pools would fight over the cores.
    export PATH=$bin:$PATH OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
    # glibc then reuses the memory of large temporary arrays, instead of faulting in new pages.
    export MALLOC_MMAP_THRESHOLD_=1073741824 MALLOC_TRIM_THRESHOLD_=1073741824
    exec python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder "${@:2}"
fi
set_up ""
exec "$bin/eosplug" "$@"
