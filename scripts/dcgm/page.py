"""The page on moving from dcgm-exporter."""

from collections.abc import Iterator, Sequence

from scripts.dcgm.table import DEFAULT_FIELDS, OTHER_FIELDS, Field

_STEPS = """\
# Move from dcgm-exporter

An optional rule file makes dcgm-exporter's default series from rigscope's, with the same names, \
units and labels. Your dashboards, alerts and autoscalers can then stay as they are.

1. [Start rigscope's exporter](fleet.md#add-nodes) on each GPU node, and load `prometheus/rules/`. \
It can run beside dcgm-exporter.
2. Stop scraping dcgm-exporter. While both give these series, every sum counts each GPU twice.
3. Add `prometheus/optional/dcgm.yml` to your `rule_files`. With Compose, copy it into \
`prometheus/rules/` and run `docker compose restart prometheus`. With [Helm](kubernetes.md), set \
`prometheusOperator.dcgmSeries=true`.
4. Change any query that names dcgm-exporter's `job`, or its port in `instance`. Those two labels \
are now those of rigscope's exporter.

The rules run every 30 s, which is dcgm-exporter's default interval. \
They cover NVIDIA's GPUs only, and [cost much more](fleet.md#size) than the other rules. \
They were tested on stand-in GPUs, and never beside a real dcgm-exporter.

## Labels

| Label | Value |
| --- | --- |
| `gpu`, `UUID`, `device`, `pci_bus_id`, `modelName`, `DCGM_FI_DRIVER_VERSION` | As in \
dcgm-exporter. |
| `Hostname`, `hostname` | The node's name. dcgm-exporter has used both spellings. |
| `pod`, `namespace`, `hpc_job` | The GPU's [owner](usage.md#who-holds-a-gpu), if it has exactly \
one. `exported_pod` and `exported_namespace` repeat the first two, for queries that were written \
without `honorLabels`. |
| `GPU_I_ID`, `GPU_I_PROFILE` | The MIG instance, on `DCGM_FI_DEV_FB_USED` and \
`DCGM_FI_DEV_FB_FREE`. Other series, such as power, are given once for the whole GPU. |
| `container` | Absent. An owner is known by its pod. |

The series also keep rigscope's `uuid` and `mig_instance`, and your targets' own labels."""


def dcgm_page() -> Iterator[str]:
    yield _STEPS
    yield "## The series of the rule file"
    yield "A value that the GPU does not report is absent."
    yield _table(DEFAULT_FIELDS)
    yield "## Other fields"
    yield "dcgm-exporter gives these only if you turn them on. They have no rule, so use the query."
    yield _table(OTHER_FIELDS)
    yield "## What has no equivalent"
    lacking = (field for field in (*DEFAULT_FIELDS, *OTHER_FIELDS) if not field.query)
    rows = (f"| `DCGM_FI_{field.name}` | {field.note} |" for field in lacking)
    yield "\n".join(["| Field | Why |", "| --- | --- |", *rows])
    yield (
        "The `DCGM_EXP_*` series have no rule either. In their place, use "
        "`rigscope_gpu_xid_errors_total`, `rigscope_gpu_throttled` and the "
        "[health checks](alerts.md)."
    )


def _table(fields: Sequence[Field]) -> str:
    rows = (
        f"| `DCGM_FI_{field.name}` | {field.unit} | `{field.shown or field.query}` | {field.note} |"
        for field in fields
        if field.query
    )
    return "\n".join(["| Field | Unit | From | Note |", "| --- | --- | --- | --- |", *rows])
