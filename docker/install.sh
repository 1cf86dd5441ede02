#!/bin/sh
# Installs this checkout, at its pinned versions, in a new virtual environment: install.sh FOLDER
set -eu

python3 -m venv "$1"
pip="$1/bin/pip install --disable-pip-version-check --no-cache-dir --constraint requirements.txt"
if [ -n "${TORCH_INDEX:-}" ]; then
    $pip --no-deps torch --retries 1 --timeout 20 --extra-index-url "$TORCH_INDEX" ||
        echo "The CPU index did not answer, so torch comes from the main one." >&2
fi
$pip .
