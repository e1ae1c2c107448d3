"""A pod's namespace and name, from the names of kubelet's log files. That needs no API access."""

from rigscope_exporter.probes.sysfs import list_names


def pod_of(rootfs: str, uid: str, container: str) -> tuple[str, str]:
    """Both are empty if they cannot be found. No name in Kubernetes holds an underscore."""
    if container:
        for name in list_names(f"{rootfs}/var/log/containers"):  # POD_NAMESPACE_CONTAINER-ID.log
            match name.split("_"):
                case [pod, namespace, rest] if rest.rpartition("-")[2].startswith(container):
                    return namespace, pod
    for name in list_names(f"{rootfs}/var/log/pods"):  # often only root may list this one
        match name.split("_"):
            case [namespace, pod, found] if found == uid:
                return namespace, pod
    return "", ""
