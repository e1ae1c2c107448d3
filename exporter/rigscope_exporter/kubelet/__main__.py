"""`python -m rigscope_exporter.kubelet` keeps an allocation file up to date for the exporter."""

import argparse
import json
import logging
import signal
import sys
import time
from pathlib import Path

try:
    import grpc
    from google.protobuf.message import DecodeError

    from rigscope_exporter.kubelet.pods import pods_with_gpus
except ModuleNotFoundError:
    sys.exit("Reading kubelet needs gRPC. Install it with: pip install './exporter[kubelet]'")

from rigscope_exporter.common import values

_TIMEOUT_SECONDS = 5
_LEASE_SECONDS = 60  # if this process or kubelet stops, the allocations end by themselves
_MOST_REPLY_BYTES = 16 << 20

log = logging.getLogger(__name__)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m rigscope_exporter.kubelet",
        description="Tell the exporter which pod holds which GPU. Run it as root.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--socket", default="/var/lib/kubelet/pod-resources/kubelet.sock", help="Kubelet's socket.")
    add("--folder", default="/run/rigscope/allocations", help="The exporter's --path.allocations.")
    add("--interval", type=values.seconds(0.1, 30), default=2.0, help="Seconds between questions.")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit())

    said = None
    while True:
        problem = _update(options.socket, Path(options.folder))
        if problem != said:
            log.log(logging.WARNING if problem else logging.INFO, problem or "kubelet answers")
        said = problem
        time.sleep(options.interval)


def _update(socket: str, folder: Path) -> str:
    """Returns what went wrong, if anything did."""
    end = time.time() + _LEASE_SECONDS
    try:
        allocations = [
            {"gpus": gpus, "workload_namespace": namespace, "workload_pod_name": name, "end": end}
            for namespace, name, gpus in pods_with_gpus(_ask(socket))
        ]
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / ".kubelet"
        draft.write_text(json.dumps(allocations))
        draft.chmod(0o644)
        draft.replace(folder / "kubelet.json")
    except grpc.RpcError as error:
        return (
            f"Kubelet does not answer at {socket} ({error.code().name}). "
            "Run this as root, or set --socket."
        )
    except (DecodeError, UnicodeDecodeError):
        return f"The reply from {socket} is not a list of pods. Set --socket."
    except OSError as error:
        return f"Cannot write to {folder}: {error.strerror}. Run this as root, or set --folder."
    return ""


def _ask(socket: str) -> bytes:
    """Connects each time, because kubelet makes a new socket when it restarts."""
    settings = [
        ("grpc.default_authority", "localhost"),  # Go's servers refuse a path in its place
        ("grpc.enable_http_proxy", 0),
        ("grpc.max_receive_message_length", _MOST_REPLY_BYTES),
    ]
    with grpc.insecure_channel(f"unix:{socket}", settings) as channel:
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes]
        call = channel.unary_unary("/v1.PodResourcesLister/List")
        return call(b"", timeout=_TIMEOUT_SECONDS)


if __name__ == "__main__":
    main()
