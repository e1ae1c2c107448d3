"""The table of devices and their nominal peaks.

The figures are the makers' own, but were not read from their datasheets. The last column names
where the row was checked:

- M: stas00/ml-engineering, `compute/accelerator/README.md`
- P: PyTorch, `torch/_inductor/analysis/device_info.py`
- L: llama.cpp, discussion 4167 (Apple chips)
- C: other public code that quotes a datasheet or an architecture whitepaper
- U: not checked against any source

Arithmetic is dense, with FP32 accumulation. A figure that is not known is left out.
"""

from collections.abc import Mapping
from typing import NamedTuple


class Device(NamedTuple):
    name: str  # the words that a reported name must have
    variant: str  # the other words that it may have
    family: str  # devices of one family reach a similar share of their bandwidth
    sizes_gib: tuple[int, ...]  # empty if the device uses the system's memory
    bytes_per_second: float
    flops_per_second: Mapping[str, float]
    source: str

    @property
    def label(self) -> str:
        return f"{self.name} {self.variant}".strip()

    @property
    def is_unified(self) -> bool:
        return not self.sizes_gib


_PRECISIONS = ("fp32", "tf32", "fp16", "bf16", "fp8", "fp4")
# Name | variant | GiB | GB/s | TFLOPS for each of _PRECISIONS | source
_FAMILIES = {
    "hbm": """
        B300 | SXM | 288 | 8000 | 80 1125 2250 2250 4500 | M
        GB200 | | 186 | 8000 | 80 1250 2500 2500 5000 10000 | M
        B200 | SXM | 180 192 | 8000 | 80 1125 2250 2250 4500 9000 | M
        H200 | SXM | 141 | 4800 | 67 494.5 989 989 1979 | M
        H200 NVL | | 141 | 4800 | 60 417.5 835 835 1670 | U
        H100 | SXM HBM3 | 80 | 3350 | 67 494.5 989 989 1979 | M
        H100 | PCIe | 80 | 2000 | 51 378 756 756 1513 | M
        H100 | NVL | 94 | 3900 | 60 417.5 835 835 1670 | U
        A100 | SXM 80GB | 80 | 2039 | 19.5 156 312 312 | P
        A100 | PCIe 80GB | 80 | 1935 | 19.5 156 312 312 | M
        A100 | SXM PCIe 40GB | 40 | 1555 | 19.5 156 312 312 | C
        A30 | PCIe | 24 | 933 | 10.3 82 165 165 | U
        V100 | SXM | 16 32 | 900 | 15.7 - 125 | C
        V100 | PCIe | 16 32 | 900 | 14 - 112 | U
        MI355X | | 288 | 8000 | 157.3 - 2500 2500 5000 10100 | M
        MI325X | | 256 | 6000 | 163.4 653.7 1307 1307 2615 | M
        MI300X | | 192 | 5300 | 163.4 653.7 1307 1307 2615 | M
        MI210 | | 64 | 1638 | 45.3 - 181 181 | P
        MI100 | | 32 | 1229 | 46.1 - 184.6 92.3 | U
    """,
    "nvidia": """
        RTX PRO 6000 | Blackwell Workstation | 96 | 1792 | 126 252 504 504 1008 2015 | U
        RTX PRO 6000 | Blackwell Max-Q Workstation | 96 | 1792 | 110 219 439 439 878 1755 | U
        RTX PRO 6000 | Blackwell Server | 96 | 1597 | 120 | U
        RTX 5090 | | 32 | 1792 | 104.8 104.8 209.5 209.5 419 1676 | C
        RTX 5080 | | 16 | 960 | 56.3 56.3 112.6 112.6 225 900 | U
        RTX 5070 Ti | | 16 | 896 | 43.9 43.9 87.9 87.9 176 703 | U
        RTX 5070 | | 12 | 672 | 30.9 30.9 61.7 61.7 123 494 | U
        RTX 5060 Ti | | 8 16 | 448 | 23.7 23.7 47.4 47.4 | U
        RTX 5060 | | 8 | 448 | 19.2 19.2 38.4 38.4 | U
        GB10 | DGX Spark | | 273 | | U
        L40S | | 48 | 864 | 91.6 183 362 362 733 | M
        L40 | | 48 | 864 | 90.5 90.5 181 181 362 | U
        L4 | | 24 | 300 | 30.3 60 121 121 242 | C
        RTX 6000 Ada | | 48 | 960 | 91.1 182 364 364 728 | U
        RTX 5000 Ada | | 32 | 576 | 65.3 131 261 261 522 | U
        RTX 4000 Ada | | 20 | 360 | 26.7 | U
        RTX 4090 | | 24 | 1008 | 82.6 82.6 165.2 165.2 330 | C
        RTX 4080 SUPER | | 16 | 736 | 52.2 52.2 104.4 104.4 209 | U
        RTX 4080 | | 16 | 717 | 48.7 48.7 97.5 97.5 195 | U
        RTX 4070 Ti SUPER | | 16 | 672 | 44.1 44.1 88.2 88.2 176 | U
        RTX 4070 Ti | | 12 | 504 | 40.1 40.1 80.2 80.2 160 | U
        RTX 4070 SUPER | | 12 | 504 | 35.5 35.5 71 71 142 | U
        RTX 4070 | | 12 | 504 | 29.1 29.1 58.3 58.3 117 | U
        RTX 4060 Ti | | 8 16 | 288 | 22.1 22.1 44.1 44.1 88 | U
        RTX 4060 | | 8 | 272 | 15.1 15.1 30.2 30.2 60 | U
        RTX 4090 Laptop | | 16 | 576 | | U
        RTX 4080 Laptop | | 12 | 432 | | U
        RTX 4070 Laptop | | 8 | 256 | | U
        RTX 4060 Laptop | | 8 | 256 | | U
        A40 | | 48 | 696 | 37.4 74.8 149.7 149.7 | U
        A10 | | 24 | 600 | 31.2 62.5 125 125 | U
        A10G | | 24 | 600 | 35 35 70 70 | U
        RTX A6000 | | 48 | 768 | 38.7 77.4 154.8 154.8 | U
        RTX A5000 | | 24 | 768 | 27.8 55.6 111.1 111.1 | U
        RTX A4000 | | 16 | 448 | 19.2 38.3 76.7 76.7 | U
        RTX 3090 Ti | | 24 | 1008 | 40 40 80 80 | U
        RTX 3090 | | 24 | 936 | 35.6 35.6 71 71 | C
        RTX 3080 Ti | | 12 | 912 | 34.1 34.1 68.2 68.2 | U
        RTX 3080 | 10GB | 10 | 760 | 29.8 29.8 59.5 59.5 | U
        RTX 3080 | 12GB | 12 | 912 | 30.6 30.6 61.3 61.3 | U
        RTX 3070 Ti | | 8 | 608 | 21.7 21.7 43.5 43.5 | U
        RTX 3070 | | 8 | 448 | 20.3 20.3 40.6 40.6 | U
        RTX 3060 Ti | | 8 | 448 | 16.2 16.2 32.4 32.4 | U
        RTX 3060 | 12GB | 12 | 360 | 12.7 12.7 25.5 25.5 | U
        RTX 3060 | 8GB | 8 | 240 | 12.7 12.7 25.5 25.5 | U
        T4 | | 16 | 320 | 8.1 - 65 | C
        RTX 2080 Ti | | 11 | 616 | 13.4 - 53.8 | U
        P40 | | 24 | 346 | 11.8 | U
        GTX 1080 Ti | | 11 | 484 | 11.3 | U
    """,
    "radeon": """
        RX 9070 XT | | 16 | 640 | 48.7 - 195 195 389 | U
        AI PRO R9700 | | 32 | 640 | 47.8 - 191 191 383 | U
        RX 9070 | | 16 | 640 | | U
        RX 9060 XT | | 8 16 | 320 | | U
        RX 7900 GRE | | 16 | 576 | | U
        RX 7600 XT | | 16 | 288 | | U
        RX 7900 XTX | | 24 | 960 | 61.4 - 123 123 | U
        RX 7900 XT | | 20 | 800 | 51.6 - 103 103 | U
        RX 7800 XT | | 16 | 624 | 37.3 - 74.6 74.6 | U
        RX 6900 XT | | 16 | 512 | 23 - 46.1 | U
        RX 6800 XT | | 16 | 512 | 20.7 - 41.5 | U
        PRO W7900 | | 48 | 864 | 61.3 - 123 123 | U
        8060S | | | 256 | | U
    """,
    "apple": """
        M1 | 7-core 8-core | | 68 | | L
        M1 Pro | 14-core 16-core | | 200 | | L
        M1 Max | 24-core 32-core | | 400 | | L
        M2 | 8-core 10-core | | 100 | | L
        M2 Pro | 16-core 19-core | | 200 | | L
        M2 Max | 30-core 38-core | | 400 | | L
        M3 | 8-core 10-core | | 100 | | L
        M3 Pro | 14-core 18-core | | 150 | | L
        M3 Max | 30-core | | 300 | | L
        M3 Max | 40-core | | 400 | | L
        M4 | 8-core 10-core | | 120 | | L
        M4 Pro | 16-core 20-core | | 273 | | L
        M4 Max | 32-core | | 410 | | L
        M4 Max | 40-core | | 546 | | L
        M5 | 8-core 10-core | | 153 | | L
        M5 Pro | 16-core 20-core | | 307 | | L
        M5 Max | 32-core | | 460 | | L
        M5 Max | 40-core | | 614 | | L
    """,
    "apple-ultra": """
        M1 Ultra | 48-core 64-core | | 800 | | L
        M2 Ultra | 60-core 76-core | | 800 | | L
        M3 Ultra | 60-core 80-core | | 800 | | L
    """,
}


def _device(family: str, row: str) -> Device:
    name, variant, sizes, bandwidth, teraflops, source = (cell.strip() for cell in row.split("|"))
    flops = {
        precision: 1e12 * float(value)
        for precision, value in zip(_PRECISIONS, teraflops.split(), strict=False)
        if value != "-"
    }
    sizes_gib = tuple(map(int, sizes.split()))
    return Device(name, variant, family, sizes_gib, 1e9 * float(bandwidth), flops, source)


DEVICES = tuple(
    _device(family, row) for family, rows in _FAMILIES.items() for row in rows.strip().splitlines()
)
