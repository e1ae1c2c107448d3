"""The Slurm job or the pod in which a run is made."""

from collections.abc import Mapping

from rigscope_exporter.probes.sysfs import read_text

_NAMESPACE_FILE = "var/run/secrets/kubernetes.io/serviceaccount/namespace"


def scheduler_tags(environ: Mapping[str, str], root: str = "/") -> dict[str, str]:
    """Named like the labels of `rigscope_gpu_allocation_info`."""
    tags = {"slurm_job": environ.get("SLURM_JOB_ID")}
    if environ.get("KUBERNETES_SERVICE_HOST"):
        # A pod on the host's network has the node's host name in place of its own.
        has_own_name = "(host network)" not in (read_text(f"{root}/etc/hosts") or "")
        hostname = environ.get("HOSTNAME") if has_own_name else None
        namespace = environ.get("POD_NAMESPACE") or read_text(f"{root}/{_NAMESPACE_FILE}")
        tags["workload_namespace"] = namespace
        tags["workload_pod_name"] = environ.get("POD_NAME") or hostname
    return {name: value for name, value in tags.items() if value}
