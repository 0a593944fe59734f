# Sourced by the scripts in tools/ and by .ci/run. It leaves them in the root of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

# Installs those of the named Debian packages that are missing.
install_packages() {
    local package missing=() as_root=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    echo "Installing ${missing[*]}" >&2
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

# Installs tools/setup/requirements-NAME.txt into .venv, unless that very list is in there already.
install_python_packages() {
    local list=requirements-$1.txt
    cmp -s "tools/setup/$list" ".venv/$list" && return 0
    install_packages python3 python3-venv ca-certificates
    echo "Installing tools/setup/$list into .venv" >&2
    [[ -x .venv/bin/pip ]] || python3 -m venv .venv
    .venv/bin/pip install --quiet --disable-pip-version-check -r "tools/setup/$list"
    cp "tools/setup/$list" .venv/
}

# Builds a target in build/. The words after it are options for Meson.
build_target() {
    local target=$1 packages
    shift
    mapfile -t packages < <(grep -v '^#' tools/setup/debian-packages.txt)
    install_packages "${packages[@]}"
    if [[ ! -f build/build.ninja ]]; then
        meson setup build "$@"
    elif (($# > 0)); then
        meson setup --reconfigure build "$@"
    fi
    ninja -C build "$target"
}

# Builds everything, with the tests and the Python package. Its arguments are further options for Meson.
build_for_tests() {
    install_packages clang-19 cmake git libgtest-dev ocl-icd-opencl-dev patchelf pocl-opencl-icd
    install_python_packages test
    build_target all -Dtests=true -Dpython="$PWD/.venv/bin/python" "$@"
}

# Builds the target $1 in build-$1/ with clang, for the CPU alone, under the sanitizers $2 and with the compiler's
# flags $3. The words after them are options for Meson.
build_sanitized() {
    local packages
    mapfile -t packages < <(grep -v '^#' tools/setup/debian-packages.txt)
    install_packages "${packages[@]}" clang-19 libclang-rt-19-dev libgtest-dev libomp-19-dev llvm-19
    # Meson 1.0 knows no OpenMP after 5.0.
    [[ -f build-$1/build.ninja ]] || CXX=clang++-19 meson setup "build-$1" -Dtests=true -Dcuda=disabled -Donednn=disabled \
        -Doptimization=1 -Db_lundef=false -Db_sanitize="$2" "${@:4}" \
        -Dcpp_args="$3 -DHWY_COMPILE_ONLY_STATIC -fopenmp-version=50 -Qunused-arguments"
    ninja -C "build-$1" "$1"
}
