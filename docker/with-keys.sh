#!/bin/sh
# Runs a command with the stack's own secrets, wherever the user has set none.
set -eu

key() { cat "${KEYS:-/keys}/$1"; }
# An address that was exported outside means the host by localhost, and not this container.
on_the_host() {
    printf '%s\n' "$1" | sed -E 's#^(https?://)(localhost|127\.0\.0\.1)([:/]|$)#\1host.docker.internal\3#'
}
role=$1
shift
if [ "$role" = label-studio ]; then
    POSTGRE_PASSWORD=$(key database)
    SECRET_KEY=$(key secret-key)
    LABEL_STUDIO_PASSWORD=$(key password)
    LABEL_STUDIO_USER_TOKEN=$(key token)
    export POSTGRE_PASSWORD SECRET_KEY LABEL_STUDIO_PASSWORD LABEL_STUDIO_USER_TOKEN
    echo "Log in as $LABEL_STUDIO_USERNAME. The password: docker compose exec backend cat /keys/password"
else
    LABEL_STUDIO_API_KEY=${LABEL_STUDIO_API_KEY:-$(key token)}
    BASIC_AUTH_USER=${BASIC_AUTH_USER:-nextspan}
    BASIC_AUTH_PASS=${BASIC_AUTH_PASS:-$(key backend)}
    LABEL_STUDIO_URL=$(on_the_host "${LABEL_STUDIO_URL:-}")
    NEXTSPAN_LLM_URL=$(on_the_host "${NEXTSPAN_LLM_URL:-}")
    export LABEL_STUDIO_API_KEY BASIC_AUTH_USER BASIC_AUTH_PASS LABEL_STUDIO_URL NEXTSPAN_LLM_URL
fi
exec "$@"
