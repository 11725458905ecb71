# Copy .env.example to .env, fill it in, and run: docker compose up -d --build
name: sayso

x-sayso: &sayso
  build: .
  env_file: .env
  environment:
    SAYSO_DATABASE_URL: postgresql://sayso:${LEDGER_PASSWORD:?Set it in .env}@postgres:5432/sayso
    SAYSO_TEMPORAL_UI_URL: http://127.0.0.1:8080
    TEMPORAL_ADDRESS: temporal:7233
    TEMPORAL_NAMESPACE: default
    POSTGRES_PASSWORD: "" # The superuser's is in .env too, and is not for Sayso.
  volumes:
    - ${PROJECT_DIR:-./examples/quickstart}:/app:ro
  init: true

x-after-set-up: &after-set-up
  migrate: {condition: service_completed_successfully}
  temporal-namespace: {condition: service_completed_successfully}

x-patient: &patient
  interval: 5s
  timeout: 5s
  retries: 60

services:
  postgres:
    image: postgres:16.6
    restart: unless-stopped
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
      LEDGER_PASSWORD: ${LEDGER_PASSWORD}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/create-ledger.sql:/docker-entrypoint-initdb.d/create-ledger.sql:ro
    healthcheck:
      <<: *patient
      # Over TCP, because the first start's temporary server listens only on a socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]

  temporal-schema:
    image: temporalio/admin-tools:1.31.0
    entrypoint: [sh, /deploy/temporal-schema.sh]
    environment:
      SQL_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: [./deploy:/deploy:ro]
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: postgres
      POSTGRES_PWD: ${POSTGRES_PASSWORD}
      # Only the first start takes this. Temporal stores the count, and then keeps to that.
      NUM_HISTORY_SHARDS: ${HISTORY_SHARDS:-512}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/config/dynamicconfig/sayso.yaml
    volumes: [./deploy/dynamicconfig:/etc/temporal/config/dynamicconfig:ro]
    # Whoever reaches this port, or the UI's, can start, reject and cancel any run.
    ports: ["127.0.0.1:7233:7233"]
    healthcheck:
      <<: *patient
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
    depends_on:
      temporal-schema: {condition: service_completed_successfully}

  temporal-namespace:
    image: temporalio/admin-tools:1.31.0
    entrypoint: [sh, /deploy/temporal-namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: default
    volumes: [./deploy:/deploy:ro]
    depends_on:
      temporal: {condition: service_healthy}

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *patient
      test: [CMD, nc, -z, 127.0.0.1, "8080"]
    depends_on:
      temporal-namespace: {condition: service_completed_successfully}

  migrate:
    <<: *sayso
    command: [migrate]
    depends_on:
      postgres: {condition: service_healthy}
      temporal-namespace: {condition: service_completed_successfully}

  api:
    <<: *sayso
    restart: unless-stopped
    command: [api, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      <<: *patient
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
    depends_on: *after-set-up

  # More of them: docker compose up -d --scale worker=3
  worker:
    <<: *sayso
    restart: unless-stopped
    command: [worker, "${AGENTS_FILE:-agents.py}", --health-port, "8001"]
    healthcheck:
      <<: *patient
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8001/readyz')"]
    # It waits for running tools. One that is cut off has an unknown outcome.
    stop_grace_period: 11m
    depends_on: *after-set-up

volumes:
  postgres:
