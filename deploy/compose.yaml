# The whole stack on one machine, to try it out. See docs/deploying.md.
name: streamclust

x-kafka-image: &kafka-image apache/kafka:4.1.1

x-input: &input
  STREAMCLUST_BROKERS: kafka:19092
  STREAMCLUST_TOPIC: events

x-streamclust: &streamclust
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["kernels:/cache"]
  depends_on:
    topic: {condition: service_completed_successfully}

services:
  kafka:
    image: *kafka-image
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # Groups and transactions otherwise wait for three brokers.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]

  # The service does not create its input. This tool waits up to a minute for the broker.
  topic:
    image: *kafka-image
    command: >-
      /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
      --create --if-not-exists --topic events --partitions 4
    depends_on: [kafka]

  streamclust:
    <<: *streamclust
    restart: unless-stopped
    stop_grace_period: 40s # the last checkpoints may take 20 s
    environment:
      <<: *input
      STREAMCLUST_HOST: 0.0.0.0
      # Short, to suit the simulated feed.
      STREAMCLUST_GAP: 10s
      STREAMCLUST_LATENESS: 2s
      STREAMCLUST_WINDOW: "10000"
      STREAMCLUST_OUTCOME: '["bought=has confirmation", "to pay=from cart to payment"]'
      STREAMCLUST_BY: '["item"]' # a visit's first page
    ports: ["127.0.0.1:9464:9464"]

  feed:
    <<: *streamclust
    profiles: [demo]
    entrypoint: [python, /feed.py]
    environment: *input
    volumes: ["kernels:/cache", "./feed.py:/feed.py:ro"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.2.0
    restart: unless-stopped
    environment:
      # Anyone on this machine may look. There is no account, and so no password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/streamclust.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/streamclust.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/streamclust.json:ro

volumes:
  kafka:
  kernels:
  prometheus:
