"""The table of a node's XIDs, which are NVIDIA's error codes, in plain words."""

from grafana.source.panels import About, Column, Panel, listing
from grafana.source.queries import here, renamed
from rigscope_exporter.probes.gpu.xid_actions import xid_action

_MEANINGS = {
    "13": "A program caused an exception",
    "31": "A program used an invalid address",
    "43": "A program stopped after an error",
    "45": "Work was cancelled",
    "48": "Uncorrectable memory error",
    "54": "A power cable is not connected",
    "62": "A microcontroller halted",
    "63": "Faulty memory is being replaced",
    "64": "Faulty memory was not replaced",
    "74|14[4-9]|150": "NVLink error",
    "79": "The GPU fell off the bus",
    "92": "Many corrected memory errors",
    "94": "Memory error in one program",
    "95": "Memory error in all programs",
    "109": "A context switch timed out",
    "119": "The GPU's firmware timed out",
    "120": "The GPU's firmware failed",
    "140": "Unrecovered memory error",
    "143": "The GPU failed to start",
    "154": "The driver asks for a recovery",
    r"\d+": "See NVIDIA's XID catalogue",
}
_ACTIONS = {
    "restart_application": "Restart the program",
    "ignore": "Nothing",
    "reset_gpu": "Reset the GPU",
    "reboot_host": "Reboot",
    "check_power_cabling": "Check the cables",
    "ecc_workflow": "Reset the GPU",
    "nvlink_workflow": "Reset all GPUs",
    "see_other_xid": "See the other XID",
}
_XIDS = range(200)


def xid_table(size: tuple[int, int]) -> Panel:
    # Some XIDs are only in the kernel log. Their time is when their count last rose.
    log = here("kernel_log_events_total", 'event=~"xid|xid_fatal"')
    was_read = here("probe_up", 'probe="kernel"')
    is_new = f"({log} unless {log} offset 30s) and on () {was_read} offset 30s == 1"
    rose = f"max_over_time((time() * ({log} > {log} offset 30s or {is_new}) ^ 0)[1d:30s])"
    logged = renamed(f"max by (pci_address, code) ({rose} or 0 * {log})", "xid", "code")
    # A lost GPU has no info, and one that was lost before the exporter started never had any.
    gpus = f"topk by (pci_address) (1, last_over_time({here('gpu_info')}[1d]))"
    unnamed = renamed(logged, "gpu", "pci_address")
    logged = f"{logged} * on (pci_address) group_left (gpu) {gpus} or on (pci_address) {unnamed}"
    seen = f"max by (gpu, xid) ({here('gpu_xid_last_timestamp_seconds')})"
    rows = f"1000 * ({seen} or max by (gpu, xid) ({logged}))"

    actions = {
        "|".join(str(xid) for xid in _XIDS if xid_action(xid) == action): text
        for action, text in _ACTIONS.items()
    }
    return listing(
        About(
            "XID errors",
            "NVIDIA's error codes, with the action that NVIDIA recommends. Some are seen only if "
            "the exporter can read the kernel log. Their time is known for a day, to 30 seconds.",
            when_empty="None reported",
        ),
        [
            Column(
                "Last seen",
                renamed(renamed(rows, "meaning", "xid"), "action", "xid"),
                unit="time:MMM D HH:mm:ss",
                width=130,
                meanings={"0": ("earlier", "text")},
            ),
            Column("GPU", label="gpu", width=50),
            Column("XID", label="xid", width=50),
            Column("What happened", label="meaning", patterns=_MEANINGS),
            Column(
                "What to do", label="action", width=145, patterns=actions | {r"\d+": "Read dmesg"}
            ),
        ],
        size=size,
        sort="-Last seen",
    )
