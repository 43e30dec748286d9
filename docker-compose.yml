# Kafka, the topics and a worker:   docker compose up
# In a blend with TabPFN on a GPU:  ICSL_MODEL_TOKEN=$(openssl rand -hex 16) docker compose --profile gpu up
# With Prometheus and Grafana:      docker compose --profile monitoring up
name: icsl

x-icsl: &icsl
  build:
    context: .
    dockerfile: ops/Dockerfile
  user: "10001"

services:
  kafka:
    image: apache/kafka:4.1.1
    user: appuser
    restart: unless-stopped
    ports:
      - "127.0.0.1:9092:9092"
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: HOST://:9092,CONTROLLER://:9093,INSIDE://:9094
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTROLLER:PLAINTEXT,INSIDE:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:9094"]
      interval: 15s
      timeout: 15s
      start_period: 60s

  topics:
    <<: *icsl
    command: [topics, create]
    environment:
      ICSL_BROKERS: kafka:9094
    depends_on:
      kafka:
        condition: service_healthy

  worker:
    <<: *icsl
    command: [worker]
    restart: unless-stopped
    stop_grace_period: 15s
    ports:
      - "127.0.0.1:6066:6066"
    environment:
      ICSL_BROKERS: kafka:9094
      ICSL_WEB_HOST: 0.0.0.0
      ICSL_WEB_NAMES: worker
      # A profile cannot change a service, so the token, which only `gpu` needs, chooses the blend.
      ICSL_MODEL: ${ICSL_MODEL:-${ICSL_MODEL_TOKEN:+blend}}
      ICSL_MODEL_TOKEN: ${ICSL_MODEL_TOKEN:-}
      ICSL_MODEL_URL: http://model-worker:6070
    volumes:
      - worker:/data
    depends_on:
      topics:
        condition: service_completed_successfully
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:6066/health')"]
      interval: 10s
      start_period: 60s

  # No port is published: only this file's network reaches it.
  model-worker:
    <<: *icsl
    profiles: [gpu]
    command: [model-worker, --host, 0.0.0.0, --device, cuda]
    restart: unless-stopped
    environment:
      ICSL_MODEL_TOKEN: ${ICSL_MODEL_TOKEN:-}
    volumes:
      - weights:/data
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:6070/health')"]
      interval: 10s
      start_period: 180s

  prometheus:
    image: prom/prometheus:v3.5.0
    user: "65534"
    profiles: [monitoring]
    restart: unless-stopped
    ports:
      - "127.0.0.1:9090:9090"
    volumes:
      - ./ops/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 15s

  # Anyone on this machine may look, and there is no account that could change anything.
  grafana:
    image: grafana/grafana:12.1.1
    user: "472"
    profiles: [monitoring]
    restart: unless-stopped
    ports:
      - "127.0.0.1:3000:3000"
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_SERVER_ENFORCE_DOMAIN: "true" # localhost only, against DNS rebinding
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/icsl.json
    volumes:
      - ./ops/grafana:/etc/grafana/provisioning:ro
      - grafana:/var/lib/grafana
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://localhost:3000/api/health"]
      interval: 15s

volumes:
  kafka:
  worker:
  weights:
  prometheus:
  grafana:
