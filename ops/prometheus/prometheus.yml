# For docker-compose.yml. Elsewhere, give each deployment one job whose name starts with "icsl".
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: icsl
    static_configs:
      - targets: ["worker:6066"]
