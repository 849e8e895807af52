# The whole stack on a simulated plant, to try it out. Every port is on loopback. docs/install.md has the commands.
name: forefault

x-forefault: &forefault
  build: .
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["state:/var/lib/forefault"]
  healthcheck: {disable: true}

x-password: &mqtt-password "${MQTT_PASSWORD:?choose one and put it in .env}"

services:
  broker:
    image: eclipse-mosquitto:2.0.20
    command: [sh, /usr/local/bin/broker]
    environment: {MQTT_PASSWORD: *mqtt-password}
    volumes:
      - ./deploy/docker/broker:/usr/local/bin/broker:ro
      - ./deploy/mosquitto:/etc/mosquitto/shipped:ro
      - broker:/mosquitto/data
    ports: ["127.0.0.1:1883:1883"]
    restart: unless-stopped

  # Trains on a healthy week, as one would from a historian's export, and ends.
  first-models:
    <<: *forefault
    entrypoint: [sh, -c, "python -m daemon.demo.plant --history /tmp/history && forefault train /tmp/history"]
    network_mode: none

  daemon:
    <<: *forefault
    command: [run, --set, mqtt.host=broker, --set, mqtt.username=forefault, --set, metrics.host=0.0.0.0]
    environment: {FOREFAULT_MQTT_PASSWORD: *mqtt-password}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9464/readyz')"]
      interval: 10s
      start_period: 2m
    depends_on:
      broker: {condition: service_started}
      first-models: {condition: service_completed_successfully}
    ports: ["127.0.0.1:9464:9464"]
    restart: unless-stopped

  # Makes the console's account, `operator`, and ends.
  first-account:
    <<: *forefault
    entrypoint: [sh, -c, 'printenv CONSOLE_PASSWORD | forefault accounts add operator --role operator']
    environment: {CONSOLE_PASSWORD: "${CONSOLE_PASSWORD:?choose one and put it in .env}"}
    network_mode: none

  # Docker's port forwarding is the proxy here, so every page needs the account.
  console:
    <<: *forefault
    command: [console, --set, console.host=0.0.0.0, --set, console.proxy=true, --set, "console.url=http://127.0.0.1:8464"]
    cpu_shares: 200
    depends_on:
      first-account: {condition: service_completed_successfully}
    ports: ["127.0.0.1:8464:8464"]
    restart: unless-stopped

  trainer:
    <<: *forefault
    entrypoint: [sh, -c, "while true; do nice -n 19 forefault refresh; sleep 1h; done"]
    network_mode: none
    depends_on:
      daemon: {condition: service_started}
    restart: unless-stopped

  plant:
    <<: *forefault
    entrypoint: [python, -m, daemon.demo.plant, --set, mqtt.host=broker, --set, mqtt.username=gateway]
    environment: {FOREFAULT_MQTT_PASSWORD: *mqtt-password}
    volumes: []
    depends_on:
      daemon: {condition: service_healthy}
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v2.53.3
    configs: [{source: prometheus, target: /etc/prometheus/prometheus.yml}]
    volumes:
      - ./deploy/prometheus:/etc/prometheus/shipped:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.27.0
    configs: [{source: alertmanager, target: /etc/alertmanager/alertmanager.yml}]
    ports: ["127.0.0.1:9093:9093"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.2.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: "${GRAFANA_PASSWORD:?choose one and put it in .env}"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /opt/forefault/current/deploy/grafana/dashboards/fleet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    configs: [{source: datasource, target: /etc/grafana/provisioning/datasources/forefault.yml}]
    volumes:
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/opt/forefault/current/deploy/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

# These differ from the files in deploy/, which find every part on loopback and send mail.
configs:
  prometheus:
    content: |
      global: {scrape_interval: 15s, evaluation_interval: 15s}
      scrape_configs: [{job_name: forefault, static_configs: [{targets: ["daemon:9464"]}]}]
      rule_files: ["shipped/*.rules.yml"]
      alerting: {alertmanagers: [{static_configs: [{targets: ["alertmanager:9093"]}]}]}
  alertmanager:
    content: |
      route: {receiver: web-page-only, group_by: [alertname]}
      receivers: [{name: web-page-only}]
  datasource:
    content: |
      apiVersion: 1
      datasources: [{name: Prometheus, type: prometheus, access: proxy, url: "http://prometheus:9090"}]

volumes:
  broker:
  grafana:
  prometheus:
  state:
