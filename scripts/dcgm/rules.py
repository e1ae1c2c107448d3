"""The rules: one series holds a GPU's labels, and each field is multiplied by it."""

from typing import Any

from grafana.source.queries import renamed
from scripts.dcgm.table import DEFAULT_FIELDS, LAST_XID, Field

_GPUS, _LABELS = "gpu:rigscope_dcgm_identity:info", "gpu:rigscope_dcgm_labels:info"
_GPU = "job, instance, uuid"
_PART = f"{_GPU}, mig_instance"

# dcgm-exporter's labels, and rigscope's that they come from.
_IDENTITY = {"UUID": "uuid", "modelName": "model", "DCGM_FI_DRIVER_VERSION": "driver"}
_MIG = {"GPU_I_ID": "mig_instance", "GPU_I_PROFILE": "profile"}
_OWNER = {
    "pod": "workload_pod_name",
    "namespace": "workload_namespace",
    "exported_pod": "workload_pod_name",
    "exported_namespace": "workload_namespace",
    "hpc_job": "slurm_job",
}


def dcgm_groups() -> list[dict[str, Any]]:
    newest_xid = f"topk by ({_GPU}) (1, rigscope_gpu_xid_last_timestamp_seconds)"
    rules = {
        _GPUS: _identity(),
        _LABELS: _labels(),
        LAST_XID: f"group by ({_GPU}, err_code) ({renamed(newest_xid, 'err_code', 'xid')})",
    } | {f"DCGM_FI_{field.name}": _series(field) for field in DEFAULT_FIELDS if field.query}
    records = [{"record": name, "expr": query} for name, query in rules.items()]
    # dcgm-exporter also reads the GPUs every 30 s.
    return [{"name": "rigscope-dcgm", "interval": "30s", "rules": records}]


def _copied(query: str, labels: dict[str, str]) -> str:
    for label, source in labels.items():
        query = renamed(query, label, source)
    return query


def _identity() -> str:
    gpus = _copied('rigscope_gpu_info{vendor="nvidia"}', _IDENTITY)
    gpus = renamed(
        renamed(gpus, "device", "gpu", "nvidia$1"), "pci_bus_id", "pci_address", "0000$1"
    )
    for letter in "aabbccddeeff":  # PromQL has no function for upper case
        upper = f'"${{1}}{letter.upper()}${{2}}"'
        gpus = f'label_replace({gpus},\n"pci_bus_id", {upper}, "pci_bus_id", "(.*){letter}(.*)")'
    gpus = f"group without (vendor, model, driver, pci_address, serial) ({gpus})"
    hosts = renamed("instance:rigscope_host:name", "Hostname", "hostname")
    hosts += "\nor on (instance) group by (instance) (rigscope_exporter_info)"
    # A lost GPU has no gpu_info, but its XID still needs the labels.
    return (
        f"{gpus}\n* on (instance) group_left (hostname, Hostname) ({hosts})\n"
        f"or on ({_GPU}) ({_GPUS} and on ({_GPU}) rigscope_gpu_up == 0)"
    )


def _labels() -> str:
    """The labels of the exporter's own pod are replaced by the owner's, or else removed."""
    shared = ", ".join([*_IDENTITY, "device", "pci_bus_id", "hostname", "Hostname"])
    instances = f"group without (profile, mig_uuid) ({_copied('rigscope_gpu_mig_info', _MIG)})"
    parts = f"{_GPUS}\nor {instances}\n* on ({_GPU}) group_left ({shared}) {_GPUS}"
    held = "rigscope_gpu_allocation_info"
    alone = _copied(f"{held} and on ({_PART}) count by ({_PART}) ({held}) == 1", _OWNER)
    owner = ", ".join(_OWNER)
    return (
        f"({parts})\n* on ({_PART}) group_left ({owner}, container) (\n"
        f"group by ({_PART}, {owner}) ({alone})\n"
        f"or on ({_PART}) group by ({_PART}) (rigscope_gpu_up or rigscope_gpu_mig_info))"
    )


def _series(field: Field) -> str:
    query = (
        f'{_LABELS}{{mig_instance=""}} * on ({_GPU}) group_left ({field.label}) (\n{field.query})'
    )
    if field.of_mig:
        query += f'\nor {_LABELS}{{mig_instance!=""}} * on ({_PART}) group_left () {field.of_mig}'
    return query
