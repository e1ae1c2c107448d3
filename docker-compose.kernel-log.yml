# Lets the exporter read the host's kernel log. docs/host.md says how to use it, and what it costs.
services:
  exporter:
    user: "0:10001" # Docker gives capabilities only to root
    cap_add:
      - SYSLOG
      - DAC_OVERRIDE # to write to the data volume, which belongs to the ordinary user
    devices: ["/dev/kmsg:/dev/kmsg:r"]
