#!/usr/bin/env bash
# Sourced by the scripts beside it.
# shellcheck disable=SC2034 # the scripts use it
cache=${PROF_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/prof}

die() {
    echo "$(basename "$0"): $*" >&2
    exit 2
}

conda_install() {
    local prefix=$1 package=$2
    command -v micromamba >/dev/null ||
        die "$package comes from conda-forge and needs micromamba, which is not on the PATH." \
            "Install it (https://mamba.readthedocs.io) and try again. make, make demo and make test work without it."
    echo "Installing from conda-forge into $prefix: $package" >&2
    micromamba create -y -q -p "$prefix" -c conda-forge "${@:2}" >&2
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    else
        command -v sudo >/dev/null || die "installing packages needs root, and there is no sudo. As root, run: $*"
        sudo "$@"
    fi
}

# What applications need of the extensions that Debian builds as shared objects, in loading order.
mapfile -t php_extensions <"$(dirname "${BASH_SOURCE[0]}")/php-extensions.txt"
