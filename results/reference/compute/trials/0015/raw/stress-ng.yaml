---
build-info:
      compiler: 'gcc 14.2.0'
source-date-epoch: 1751354863
      stdc-version: '199901L'
      stdc-hosted: '1'

system-info:
      stress-ng-version: '0.19.02'
      run-by: 'root'
      date-yyyy-mm-dd: '2026:12:25'
      time-hh-mm-ss: '10:36:58'
      epoch-secs: 1798195018
      hostname: 'vm'
      sysname: 'Linux'
      nodename: 'vm'
      release: '6.12.117+deb13-amd64'
      version: '#1 SMP PREEMPT_DYNAMIC Debian 6.12.117-1 (2026-11-12)'
      machine: 'x86_64'
      compiler: 'gcc 14.2.0'
      libc: 'glibc 2.41'
      uptime: 218
      totalram: 974999552
      freeram: 874852352
      sharedram: 17051648
      bufferram: 2592768
      totalswap: 0
      freeswap: 0
      pagesize: 4096
      cpus: 1
      cpus-online: 1
      ticks-per-second: 100

metrics:
    - stressor: stream
      bogo-ops: 222
      bogo-ops-per-second-usr-sys-time: 110.710050
      bogo-ops-per-second-real-time: 110.645914
      wall-clock-time: 2.006400
      user-time: 1.989229
      system-time: 0.016009
      cpu-usage-per-instance: 99.942068
      max-rss: 6508

...
