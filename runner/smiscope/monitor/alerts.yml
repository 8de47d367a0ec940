# SPDX-License-Identifier: MIT
# Example rules for Prometheus. Set the rate, the share and the length to what you can bear.
groups:
  - name: smiscope
    rules:
      - alert: SmiRateHigh
        expr: rate(smiscope_smi_total[5m]) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.target }} takes {{ $value | humanize }} SMIs a second'
          description: Run `smiscope detect` there for their lengths and causes.

      - alert: SmmShareHigh
        expr: rate(smiscope_smm_seconds_total[15m]) / rate(smiscope_sampled_seconds_total[15m]) > 0.001
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.target }} spends {{ $value | humanizePercentage }} of its time in SMM'

      # The length is a lower bound, so silence does not show that there was no such SMI.
      - alert: SmiLong
        expr: smiscope_longest_smi_seconds > 0.00015
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.target }} took an SMI of at least {{ $value | humanizeDuration }}'

      - alert: SmisBegan
        expr: increase(smiscope_smi_total[1h]) > 0 and increase(smiscope_smi_total[1d] offset 1h) == 0
        labels:
          severity: info
        annotations:
          summary: '{{ $labels.target }} was free of SMIs, and now takes some'

      - alert: SmiCountUnknown
        expr: smiscope_counter_readable == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: 'The SMIs of {{ $labels.target }} are not being counted'

      - alert: SmisNotTimed
        expr: smiscope_sampler_up == 0 and smiscope_counter_readable == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: 'The SMIs of {{ $labels.target }} are counted, but the sampler does not run'

      - alert: SmiJournalStopped
        expr: smiscope_journal_up == 0 and smiscope_sampler_up == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'The SMIs of {{ $labels.target }} are not being recorded. Is the disk full?'

      # A text file outlives the monitor that wrote it.
      - alert: SmiCountStale
        expr: time() - smiscope_last_reading_timestamp_seconds > 900 and smiscope_counter_readable == 1
        labels:
          severity: warning
        annotations:
          summary: 'The monitor of {{ $labels.target }} has stopped'

      # A failed scrape ends the monitor's own series. Under another job's name, this lasts a day.
      - alert: SmiMonitorDown
        expr: up == 0 and on (job, instance) (up{job="smiscope"} or last_over_time(smiscope_target_up[1d]))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'The monitor at {{ $labels.instance }} does not answer'

      - alert: SmiMetricsAbsent
        expr: absent(smiscope_target_up)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: 'Prometheus has no metrics from any smiscope monitor'
