apiVersion: 1
providers:
  - name: streamclust
    type: file
    options:
      path: /etc/grafana/dashboards
