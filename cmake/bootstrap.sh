# Shared by ./autotune and tests/run: installs what is missing, and builds. Source it with $root set.
# shellcheck shell=bash
: "${root:?}"

say() {
    printf 'kernwright: %s\n' "$*" >&2
}

# Each argument is PACKAGE:HOW:WHAT, where HOW is "command", "module" (of pkg-config) or "python" (code that must run).
need_packages() {
    local missing=() entry package how what
    for entry in "$@"; do
        IFS=: read -r package how what <<<"$entry"
        case $how in
        command) command -v "$what" ;;
        module) pkg-config --exists "$what" ;;
        python) python3 -c "$what" ;;
        esac >/dev/null 2>&1 || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0

    local as_root=(env)
    [ "$(id -u)" -eq 0 ] || as_root=(sudo env)
    if command -v apt-get >/dev/null && command -v "${as_root[0]}" >/dev/null; then
        say "installing ${missing[*]}"
        # A broken third-party source fails the update, but need not stop the install.
        "${as_root[@]}" apt-get update -qq >&2 || true
        "${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2 &&
            return 0
    fi
    say "some packages are missing. As root, run:"
    printf '  apt-get update && apt-get install -y %s\n' "${missing[*]}" >&2
    exit 1
}

has_cuda() {
    [ -f "$1/include/nvrtc.h" ] && [ -f "$1/include/cudaTypedefs.h" ] &&
        [ "$(awk '$2 == "CUDA_VERSION" { print $3; exit }' "$1/include/cuda.h")" -ge 12040 ]
}

# A driver runs only cubins from an NVRTC of its own major version, or an older one.
fetch_cuda() {
    local packages=("nvidia-cuda-nvrtc==13.0.*" "nvidia-cuda-runtime==13.0.*" "nvidia-cuda-cccl==13.0.*" "nvidia-cuda-crt==13.0.*")
    local download=$1.download part
    if [[ $(nvidia-smi 2>/dev/null) == *"CUDA Version: 12."* ]]; then
        packages=("nvidia-cuda-nvrtc-cu12==12.8.*" "nvidia-cuda-runtime-cu12==12.8.*" "nvidia-cuda-cccl-cu12==12.8.*")
    fi
    need_packages "python3-pip:python:import pip" ca-certificates:command:update-ca-certificates
    say "no CUDA toolkit was found; fetching NVRTC and the headers into $1"
    rm -rf "$1" "$download"
    python3 -m pip install --quiet --disable-pip-version-check --no-deps --target "$download" "${packages[@]}" >&2
    mkdir "$download/joined"
    for part in "$download"/nvidia/*/{include,lib}; do
        [ ! -d "$part" ] || cp -rlf "$part" "$download/joined/"
    done
    mv "$download/joined" "$1"
    rm -rf "$download"
}

# Sets $cuda.
need_build_tools() {
    need_packages gcc:command:cc libc6-dev:command:gencat make:command:make cmake:command:cmake \
        pkg-config:command:pkg-config liblua5.4-dev:module:lua5.4 libsqlite3-dev:module:sqlite3 \
        libjansson-dev:module:jansson libxxhash-dev:module:libxxhash
    for cuda in "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda /opt/cuda /usr "$root/build/cuda"; do
        [ -z "$cuda" ] || ! has_cuda "$cuda" || return 0
    done
    fetch_cuda "$cuda"
}

# build FOLDER TARGET [CMAKE OPTIONS]. Silent unless it fails.
build() {
    local folder=$1 target=$2 log
    shift 2
    if ! log=$(cmake -S "$root" -B "$folder" -DKERNWRIGHT_CUDA="$cuda" "$@" 2>&1 &&
        cmake --build "$folder" --target "$target" --parallel "$(nproc)" 2>&1); then
        printf '%s\n' "$log" >&2
        exit 1
    fi
}
