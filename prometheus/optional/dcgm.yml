# Made by `make generate` from scripts/dcgm/.
groups:
- name: rigscope-dcgm
  interval: 30s
  rules:
  - record: gpu:rigscope_dcgm_identity:info
    expr: |-
      group without (vendor, model, driver, pci_address, serial) (label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(rigscope_gpu_info{vendor="nvidia"}, "UUID", "$1", "uuid", "(.+)"), "modelName", "$1", "model", "(.+)"), "DCGM_FI_DRIVER_VERSION", "$1", "driver", "(.+)"), "device", "nvidia$1", "gpu", "(.+)"), "pci_bus_id", "0000$1", "pci_address", "(.+)"),
      "pci_bus_id", "${1}A${2}", "pci_bus_id", "(.*)a(.*)"),
      "pci_bus_id", "${1}A${2}", "pci_bus_id", "(.*)a(.*)"),
      "pci_bus_id", "${1}B${2}", "pci_bus_id", "(.*)b(.*)"),
      "pci_bus_id", "${1}B${2}", "pci_bus_id", "(.*)b(.*)"),
      "pci_bus_id", "${1}C${2}", "pci_bus_id", "(.*)c(.*)"),
      "pci_bus_id", "${1}C${2}", "pci_bus_id", "(.*)c(.*)"),
      "pci_bus_id", "${1}D${2}", "pci_bus_id", "(.*)d(.*)"),
      "pci_bus_id", "${1}D${2}", "pci_bus_id", "(.*)d(.*)"),
      "pci_bus_id", "${1}E${2}", "pci_bus_id", "(.*)e(.*)"),
      "pci_bus_id", "${1}E${2}", "pci_bus_id", "(.*)e(.*)"),
      "pci_bus_id", "${1}F${2}", "pci_bus_id", "(.*)f(.*)"),
      "pci_bus_id", "${1}F${2}", "pci_bus_id", "(.*)f(.*)"))
      * on (instance) group_left (hostname, Hostname) (label_replace(instance:rigscope_host:name, "Hostname", "$1", "hostname", "(.+)")
      or on (instance) group by (instance) (rigscope_exporter_info))
      or on (job, instance, uuid) (gpu:rigscope_dcgm_identity:info and on (job, instance, uuid) rigscope_gpu_up == 0)
  - record: gpu:rigscope_dcgm_labels:info
    expr: |-
      (gpu:rigscope_dcgm_identity:info
      or group without (profile, mig_uuid) (label_replace(label_replace(rigscope_gpu_mig_info, "GPU_I_ID", "$1", "mig_instance", "(.+)"), "GPU_I_PROFILE", "$1", "profile", "(.+)"))
      * on (job, instance, uuid) group_left (UUID, modelName, DCGM_FI_DRIVER_VERSION, device, pci_bus_id, hostname, Hostname) gpu:rigscope_dcgm_identity:info)
      * on (job, instance, uuid, mig_instance) group_left (pod, namespace, exported_pod, exported_namespace, hpc_job, container) (
      group by (job, instance, uuid, mig_instance, pod, namespace, exported_pod, exported_namespace, hpc_job) (label_replace(label_replace(label_replace(label_replace(label_replace(rigscope_gpu_allocation_info and on (job, instance, uuid, mig_instance) count by (job, instance, uuid, mig_instance) (rigscope_gpu_allocation_info) == 1, "pod", "$1", "workload_pod_name", "(.+)"), "namespace", "$1", "workload_namespace", "(.+)"), "exported_pod", "$1", "workload_pod_name", "(.+)"), "exported_namespace", "$1", "workload_namespace", "(.+)"), "hpc_job", "$1", "slurm_job", "(.+)"))
      or on (job, instance, uuid, mig_instance) group by (job, instance, uuid, mig_instance) (rigscope_gpu_up or rigscope_gpu_mig_info))
  - record: gpu:rigscope_dcgm_last_xid:info
    expr: group by (job, instance, uuid, err_code) (label_replace(topk by (job, instance, uuid) (1, rigscope_gpu_xid_last_timestamp_seconds),
      "err_code", "$1", "xid", "(.+)"))
  - record: DCGM_FI_DEV_SM_CLOCK
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left () (
      rigscope_gpu_clock_hertz{clock="sm"} / 1e6)
  - record: DCGM_FI_DEV_MEM_CLOCK
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left () (
      rigscope_gpu_clock_hertz{clock="memory"} / 1e6)
  - record: DCGM_FI_DEV_GPU_TEMP
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left () (
      rigscope_gpu_temperature_celsius)
  - record: DCGM_FI_DEV_MEMORY_TEMP
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left () (
      rigscope_gpu_memory_temperature_celsius)
  - record: DCGM_FI_DEV_POWER_USAGE
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left () (
      rigscope_gpu_power_watts)
  - record: DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left () (
      round(1000 * rigscope_gpu_energy_joules_total))
  - record: DCGM_FI_DEV_PCIE_REPLAY_COUNTER
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left () (
      rigscope_gpu_pcie_replays_total)
  - record: DCGM_FI_DEV_GPU_UTIL
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left () (
      round(100 * rigscope_gpu_utilization_ratio))
  - record: DCGM_FI_DEV_MEM_COPY_UTIL
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left () (
      round(100 * rigscope_gpu_memory_activity_ratio))
  - record: DCGM_FI_DEV_ENC_UTIL
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left () (
      round(100 * rigscope_gpu_encoder_utilization_ratio))
  - record: DCGM_FI_DEV_DEC_UTIL
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left () (
      round(100 * rigscope_gpu_decoder_utilization_ratio))
  - record: DCGM_FI_DEV_XID_ERRORS
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left (err_code) (
      (1 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*1"} or 2 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*2"} or 3 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*3"} or 4 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*4"} or 5 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*5"} or 6 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*6"} or 7 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*7"} or 8 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*8"} or 9 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*9"} or 0 * gpu:rigscope_dcgm_last_xid:info)
      + (10 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*1."} or 20 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*2."} or 30 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*3."} or 40 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*4."} or 50 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*5."} or 60 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*6."} or 70 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*7."} or 80 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*8."} or 90 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*9."} or 0 * gpu:rigscope_dcgm_last_xid:info)
      + (100 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*1.."} or 200 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*2.."} or 300 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*3.."} or 400 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*4.."} or 500 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*5.."} or 600 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*6.."} or 700 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*7.."} or 800 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*8.."} or 900 * gpu:rigscope_dcgm_last_xid:info{err_code=~".*9.."} or 0 * gpu:rigscope_dcgm_last_xid:info)
      or on (job, instance, uuid) label_replace(0 * (rigscope_gpu_up == 1 unless rigscope_gpu_mig_enabled == 1), "err_code", "0", "", ""))
  - record: DCGM_FI_DEV_FB_USED
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left () (
      floor(rigscope_gpu_memory_used_bytes / 2^20) unless rigscope_gpu_mig_enabled == 1)
      or gpu:rigscope_dcgm_labels:info{mig_instance!=""} * on (job, instance, uuid, mig_instance) group_left () floor(rigscope_gpu_mig_memory_used_bytes / 2^20)
  - record: DCGM_FI_DEV_FB_FREE
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left () (
      floor((rigscope_gpu_memory_total_bytes - rigscope_gpu_memory_used_bytes - rigscope_gpu_memory_reserved_bytes or rigscope_gpu_memory_total_bytes - rigscope_gpu_memory_used_bytes) / 2^20) unless rigscope_gpu_mig_enabled == 1)
      or gpu:rigscope_dcgm_labels:info{mig_instance!=""} * on (job, instance, uuid, mig_instance) group_left () floor((rigscope_gpu_mig_memory_total_bytes - rigscope_gpu_mig_memory_used_bytes) / 2^20)
  - record: DCGM_FI_DEV_FB_RESERVED
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left () (
      floor(rigscope_gpu_memory_reserved_bytes / 2^20))
  - record: DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left () (
      (irate(rigscope_gpu_nvlink_transmit_bytes_total[2m]) + irate(rigscope_gpu_nvlink_receive_bytes_total[2m])) / 2^20)
  - record: DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left () (
      rigscope_gpu_remapped_rows{type="uncorrected"})
  - record: DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left () (
      rigscope_gpu_remapped_rows{type="corrected"})
  - record: DCGM_FI_DEV_ROW_REMAP_FAILURE
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left () (
      rigscope_gpu_remap_failed)
  - record: DCGM_FI_PROF_GR_ENGINE_ACTIVE
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left () (
      rigscope_gpu_utilization_ratio)
  - record: DCGM_FI_PROF_PIPE_TENSOR_ACTIVE
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left () (
      rigscope_gpu_tensor_active_ratio)
  - record: DCGM_FI_PROF_DRAM_ACTIVE
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left () (
      rigscope_gpu_memory_bandwidth_ratio)
  - record: DCGM_FI_PROF_PCIE_TX_BYTES
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left () (
      irate(rigscope_gpu_pcie_transmit_bytes_total[2m]) or rigscope_gpu_pcie_transmit_bytes_per_second)
  - record: DCGM_FI_PROF_PCIE_RX_BYTES
    expr: |-
      gpu:rigscope_dcgm_labels:info{mig_instance=""} * on (job, instance, uuid) group_left () (
      irate(rigscope_gpu_pcie_receive_bytes_total[2m]) or rigscope_gpu_pcie_receive_bytes_per_second)
