# Scrapes the coordinators and loads the alerts. Merge it into your own Prometheus config.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: onelane
    scrape_interval: 15s
    static_configs:
      # The HTTP address of every coordinator, standbys too.
      - targets: ["127.0.0.1:7421"]
    # Off loopback, the HTTP address wants TLS and a viewer's credentials from `pki issue`:
    # scheme: https
    # tls_config:
    #   ca_file: /etc/prometheus/onelane-ca.pem
    #   cert_file: /etc/prometheus/onelane-viewer.pem
    #   key_file: /etc/prometheus/onelane-viewer.pem
