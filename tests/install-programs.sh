#!/bin/sh
# Installs the two programs that the tests need and pip does not have: Redis and Chromium.
set -eu

has() { command -v "$1" >/dev/null; }
apt_install() {
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

if ! has redis-server; then
    if has apt-get; then apt_install redis-server
    elif has brew; then brew install redis
    else echo "The tests need redis-server on the PATH." >&2; exit 1
    fi
fi
if ! has chromium; then
    if grep -qs '^ID=debian' /etc/os-release; then apt_install chromium fonts-noto-color-emoji
    else .venv/bin/playwright install --with-deps chromium
    fi
fi
