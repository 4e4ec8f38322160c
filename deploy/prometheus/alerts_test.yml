# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: each alert fires for the sick node and not for the well one
    interval: 1m
    input_series:
      - {series: 'up{job="shardd", instance="sick"}', values: 0x70}
      - {series: 'up{job="shardd", instance="well"}', values: 1x69 0}
      - {series: 'shardd_origin_stalled_seconds{instance="sick"}', values: 0+60x70}
      - {series: 'shardd_origin_stalled_seconds{instance="well"}', values: 5x70}
      - {series: 'shardd_disk_errors_total{instance="sick"}', values: 0+1x70}
      - {series: 'shardd_disk_errors_total{instance="well"}', values: 3x70}
      - {series: 'shardd_jobs_failed_total{instance="sick"}', values: 0x65 1x5}
      - {series: 'shardd_jobs_failed_total{instance="well"}', values: 0x5 1x65}
      - {series: 'shardd_peer_up{instance="well", peer="sick:7450"}', values: 0x70}
      - {series: 'shardd_peer_up{instance="other", peer="sick:7450"}', values: 0x70}
      - {series: 'shardd_peer_up{instance="other", peer="well:7450"}', values: 1x70}
      - {series: 'shardd_peer_up{instance="idle", peer="well:7450"}', values: 0x70}
      - {series: 'shardd_source_bytes_total{instance="other", source="origin"}', values: 0+9x70}
      - {series: 'shardd_source_bytes_total{instance="idle", source="origin"}', values: 9x70}
      - {series: 'shardd_tier_capacity_bytes{instance="sick", tier="disk"}', values: 1000x70}
      - {series: 'shardd_tier_capacity_bytes{instance="sick", tier="ram"}', values: 100x70}
      - {series: 'shardd_tier_capacity_bytes{instance="well", tier="disk"}', values: 0x70}
      - {series: 'shardd_tier_capacity_bytes{instance="well", tier="ram"}', values: 100x70}
      - {series: 'shardd_disk_pinned_bytes{instance="sick"}', values: 950x70}
      - {series: 'shardd_disk_pinned_bytes{instance="well"}', values: 0x70}
      - {series: 'shardd_ram_reserved_bytes{instance="sick"}', values: 99x70}
      - {series: 'shardd_ram_reserved_bytes{instance="well"}', values: 75x70}
    promql_expr_test:
      - expr: count by (alertname, instance, peer) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="SharddDown", instance="sick"}', value: 1}
          - {labels: '{alertname="SharddOriginStalled", instance="sick"}', value: 1}
          - {labels: '{alertname="SharddDiskErrors", instance="sick"}', value: 1}
          - {labels: '{alertname="SharddPeerPassedOver", peer="sick:7450"}', value: 1}
          - {labels: '{alertname="SharddWarmingFailed", instance="sick"}', value: 1}
          - {labels: '{alertname="SharddDiskMostlyPinned", instance="sick"}', value: 1}
          - {labels: '{alertname="SharddRamMostlyReserved", instance="sick"}', value: 1}
