"""Typed views of records that other programs wrote."""

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from rigscope.results import views
from rigscope.results.views import Gpu, Inventory, Params, read_view
from rigscope_exporter.probes.inventory import model
from rigscope_exporter.records.record import Record
from tests.rig.runs import a_run


def test_a_bad_field_loses_only_itself():
    gpus = [{"model": "A", "memory_bytes": "lots"}, 7, {"model": ["B"], "memory_bytes": 8}]
    data = {"os": 3, "kernel": "6", "cpu": "x", "gpus": gpus, "packages": {"a": "1", "b": {}}}

    assert read_view(data, Inventory) == Inventory(
        kernel="6", gpus=[Gpu(model="A"), Gpu(memory_bytes=8)], packages={"a": "1"}
    )
    assert read_view({"gpus": {"model": "A"}}, Inventory) == Inventory()


def test_a_size_of_zero_or_a_boolean_is_unknown():
    params = read_view({"size_bytes": 0, "num_ctx": True, "parameter_count": 8}, Params)
    assert params == Params(parameter_count=8)


def test_a_bad_gpu_reading_keeps_the_rest_of_the_telemetry():
    gpu = {"index": 0, "clock_hertz": "fast", "power_watts": 5, "thermal": {"share": "x"}}
    node = {"source": "local", "hostname": "a", "gpus": [gpu]}
    record = msgspec.convert(a_run(telemetry={"interval_seconds": 1, "nodes": [node]}), Record)

    (read,) = views.telemetry_of(record).nodes[0].gpus
    assert (read.clock_hertz, read.power_watts, read.thermal) == (None, 5, None)


def test_the_view_names_only_fields_that_the_exporter_writes():
    for name in ("Inventory", "Gpu", "Hca"):
        assert set(getattr(views, name).__struct_fields__) <= set(
            getattr(model, name).__struct_fields__
        )


NAMES = st.sampled_from(["gpus", "cpu", "model", "attribution", "mean", "stages_s", "rate"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=40)
@given(JSON)
def test_any_json_gives_a_valid_view(data):
    for view in (Params, Inventory):
        read = read_view(data, view)
        assert isinstance(msgspec.convert(msgspec.to_builtins(read), view), view)
