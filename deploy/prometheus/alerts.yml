# These expect a scrape job named "shardd".
groups:
  - name: shardd
    rules:
      - alert: SharddDown
        expr: up{job="shardd"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, so jobs there cannot read models."

      - alert: SharddOriginStalled
        expr: shardd_origin_stalled_seconds > 60
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is waiting for its NAS or upstream. Only warm models run."

      - alert: SharddDiskErrors
        expr: increase(shardd_disk_errors_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The cache disk of {{ $labels.instance }} is full, failing or being cleaned."

      - alert: SharddPeerPassedOver
        # One alert for a dead node, and not one from each of its peers. An idle node asks its peers
        # nothing, so only those that are reading the origin count.
        expr: >
          count by (peer) (
            shardd_peer_up == 0
            and on (instance) increase(shardd_source_bytes_total{source="origin"}[15m]) > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Nodes are passing over {{ $labels.peer }}, and read its share from elsewhere."

      - alert: SharddWarmingFailed
        expr: increase(shardd_jobs_failed_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Warming failed on {{ $labels.instance }}. `shardctl jobs` there says why."

      - alert: SharddDiskMostlyPinned
        expr: >
          shardd_disk_pinned_bytes
          > ignoring (tier) 0.9 * shardd_tier_capacity_bytes{tier="disk"}
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Pins leave {{ $labels.instance }} little room for other models."

      - alert: SharddRamMostlyReserved
        expr: >
          shardd_ram_reserved_bytes
          > ignoring (tier) 0.98 * shardd_tier_capacity_bytes{tier="ram"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has little RAM to promise, and may refuse new clients."
