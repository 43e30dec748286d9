apiVersion: 1
providers:
  - name: icsl
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
