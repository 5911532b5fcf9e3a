# List every API server, and not their proxy: each counts its own requests.
scrape_configs:
  - job_name: falsework
    metrics_path: /api/v1/metrics
    scrape_interval: 30s
    static_configs:
      - targets: ["127.0.0.1:8000"]

rule_files:
  - alerts.yml
