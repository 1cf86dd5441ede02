# docker compose up                  Label Studio, nextspan and a connected sample project
# docker compose up backend-only     the profile without Label Studio; see docs/deployment.md
# docker compose up tagger           tags texts with the export in TAGGER; see docs/tagging.md
name: nextspan

x-settings: &settings
  # The stack's own Label Studio, whatever address and token the shell has exported for another.
  LABEL_STUDIO_URL: http://label-studio:8080
  LABEL_STUDIO_PUBLIC_URL: ${LABEL_STUDIO_PUBLIC_URL:-http://localhost:8080}
  REDIS_URL: redis://redis:6379/0
  # A name without a value is passed on from the environment, or from --env-file.
  BASIC_AUTH_USER:
  BASIC_AUTH_PASS:
  NEXTSPAN_STRATEGY:
  NEXTSPAN_TAGGER:
  NEXTSPAN_ENCODER:
  NEXTSPAN_LANGUAGES:
  NEXTSPAN_POSITIVE_SET:
  NEXTSPAN_PAPER_VECTORS:
  NEXTSPAN_SIMILARITY_FILTER:
  NEXTSPAN_AUDIT_SHARE:
  NEXTSPAN_TERMS:
  NEXTSPAN_TEACHERS:
  NEXTSPAN_TARGET_F1:
  NEXTSPAN_TARGET_RECALL:
  NEXTSPAN_LLM_URL:
  NEXTSPAN_LLM_MODEL:
  NEXTSPAN_LLM_API_KEY:
  NEXTSPAN_LLM_BUDGET:
  NEXTSPAN_LLM_SECONDS:
  NEXTSPAN_MODE:
  NEXTSPAN_LABELS_TAG:
  NEXTSPAN_ALLOWED_HOSTS:
  NEXTSPAN_ALLOWED_ENCODERS:
  NEXTSPAN_CACHE_GB:
  NEXTSPAN_POOL_TOKENS:
  NEXTSPAN_MAX_TASK_CHARACTERS:
  NEXTSPAN_MAX_REQUEST_MB:
  NEXTSPAN_POLL_SECONDS:

x-nextspan: &nextspan
  build: .
  init: true
  restart: unless-stopped
  entrypoint: [sh, /source/docker/with-keys.sh, nextspan]
  environment: *settings
  extra_hosts: ["host.docker.internal:host-gateway"]
  volumes: ["nextspan:/data", "keys:/keys:ro"]
  depends_on:
    keys: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

services:
  keys:
    build: .
    command: [python, /source/docker/keys.py, /keys]
    volumes: ["keys:/keys"]
    healthcheck: {disable: true}

  redis:
    image: redis:7-alpine
    restart: unless-stopped
    command: [redis-server, --save, ""]
    healthcheck: {test: [CMD, redis-cli, ping], interval: 3s, retries: 20}

  postgres:
    image: postgres:15-alpine
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD_FILE: /keys/database
    volumes: ["postgres:/var/lib/postgresql/data", "keys:/keys:ro"]
    depends_on:
      keys: {condition: service_completed_successfully}
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres], interval: 3s, retries: 40}

  label-studio:
    image: heartexlabs/label-studio:1.23.2
    restart: unless-stopped
    command: [sh, /with-keys.sh, label-studio, label-studio, start, --no-browser]
    ports: ["${PUBLISH_ON:-127.0.0.1}:8080:8080"]
    environment:
      DJANGO_DB: default
      POSTGRE_HOST: postgres
      POSTGRE_PORT: "5432"
      POSTGRE_NAME: postgres
      POSTGRE_USER: postgres
      LABEL_STUDIO_USERNAME: admin@example.com
      LABEL_STUDIO_ENABLE_LEGACY_API_TOKEN: "true"
      LABEL_STUDIO_DISABLE_SIGNUP_WITHOUT_LINK: "true"
      USE_DEFAULT_BANNED_SUBNETS: "false"
      USER_ADDITIONAL_BANNED_SUBNETS: 169.254.0.0/16
      COLLECT_ANALYTICS: "false"
      LATEST_VERSION_CHECK: "false"
      SENTRY_DSN: ""
      FRONTEND_SENTRY_DSN: ""
    volumes:
      - label-studio:/label-studio/data
      - keys:/keys:ro
      - ./docker/with-keys.sh:/with-keys.sh:ro
    # The image's own entry point would reach for the database before its password is set.
    entrypoint: []
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/health')"]
      interval: 5s
      start_period: 5m

  backend: &backend
    <<: *nextspan
    command: [nextspan, serve, --host, 0.0.0.0]
    ports: ["${PUBLISH_ON:-127.0.0.1}:9090:9090"]
    # Label Studio makes no webhook to a host without a dot.
    networks: {default: {aliases: [nextspan.internal]}}

  worker: &worker
    <<: *nextspan
    command: [nextspan, worker]
    healthcheck: {disable: true}

  sample:
    <<: *nextspan
    restart: "no"
    command: [python, -m, nextspan.demo, --connect-sample, "http://nextspan.internal:9090"]
    healthcheck: {disable: true}
    depends_on:
      label-studio: {condition: service_healthy}
      backend: {condition: service_healthy}

  backend-only:
    <<: *backend
    profiles: [without-label-studio]
    environment: &elsewhere
      <<: *settings
      LABEL_STUDIO_URL: ${LABEL_STUDIO_URL:-http://host.docker.internal:8080}
      LABEL_STUDIO_PUBLIC_URL: ${LABEL_STUDIO_PUBLIC_URL:-${LABEL_STUDIO_URL:-http://localhost:8080}}
      LABEL_STUDIO_API_KEY:
    depends_on:
      worker-only: {condition: service_started}

  worker-only:
    <<: *worker
    profiles: [without-label-studio]
    environment: *elsewhere

  tagger:
    <<: *nextspan
    profiles: [tagger]
    command: [nextspan, serve, --host, 0.0.0.0, --tagger, /tagger]
    ports: ["${PUBLISH_ON:-127.0.0.1}:9091:9090"]
    volumes: ["nextspan:/data", "keys:/keys:ro", "${TAGGER:-./export}:/tagger:ro"]
    depends_on:
      keys: {condition: service_completed_successfully}

volumes:
  keys:
  label-studio:
  nextspan:
  postgres:
