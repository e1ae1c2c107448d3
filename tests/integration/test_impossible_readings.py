"""The exporter publishes no reading that cannot be true."""

from tests.integration.test_other_gpus import MI300, add_card
from tests.rig import fakesys


def test_no_vendors_impossible_reading_is_exported(start_exporter, sysfs):
    wrong = {"gpu_busy_percent": 65535, "mem_info_vram_used": 193 << 30}
    wrong |= {"hwmon/hwmon4/temp2_input": 511_000, "hwmon/hwmon4/power1_input": 65535 * 10**6}
    folder = add_card(sysfs, "card0", "0000:05:00.0", MI300 | wrong)
    exporter = start_exporter(GPUS=2, UTIL="0:700000")

    scrape = exporter.until(lambda s: len(s.find("gpu_memory_total_bytes")) == 3)

    for metric in ("utilization_ratio", "utilization_peak_ratio", "busy_seconds_total"):
        assert scrape.by("gpu", f"gpu_{metric}").keys() == {"1"}
    for metric in ("memory_used_bytes", "temperature_celsius", "power_watts", "power_peak_watts"):
        assert scrape.find(f"gpu_{metric}", uuid="GPU-abc123") == []
    fakesys.put(folder / "gpu_busy_percent", 0)
    scrape = exporter.until(lambda s: s.find("gpu_busy_seconds_total", uuid="GPU-abc123"))
    assert scrape.value("gpu_utilization_peak_ratio", uuid="GPU-abc123") == 0
