global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files:
  - alerts.yml

# Any replica answers for all of them, so the balancer is the one target.
scrape_configs:
  - job_name: mpcloop
    authorization:
      credentials_file: /run/secrets/plant_token
    static_configs:
      - targets: ["nginx:8000"]
