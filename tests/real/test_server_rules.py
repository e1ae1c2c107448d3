"""The rules for model servers, evaluated by promtool on series whose right answers are known."""

from tests.rig.engines import BOUNDS, ENGINES, MEAN_TOKEN_SECONDS
from tests.rig.rules import assert_rules_give

LACKS = {
    "llama-server": {"requests", "kv_cache_used", "preemptions", *BOUNDS},
    "TGI": {"kv_cache_used", "cache_hits", "preemptions", "ttft"},
    "TensorRT-LLM": {"preemptions"},
}
TRUTH = {
    "output_tokens:rate2m": 400,
    "prompt_tokens:rate2m": 800,
    "requests:rate2m": 4,
    "requests_running:sum": 12,
    "requests_waiting:sum": 3,
    "kv_cache_used:ratio": 0.6,
    "cache_hits:ratio": 0.25,
    "preemptions:rate2m": 0.5,
    "token_seconds:mean": MEAN_TOKEN_SECONDS,
    "working:bool": 1,
    "up:bool": 1,
}


def server(instance, engine="vLLM", job="any", **labels):
    own = "".join(f'{k}="{v}",' for k, v in {"instance": instance, "job": job, **labels}.items())
    series = {f"up{{{own}}}": "1x9"}
    for selector, first, gain in ENGINES[engine]:
        name, _, rest = selector.partition("{")
        series[f"{name}{{{own}{rest or '}'}"] = f"{first}+{60 * gain:.12f}x9"
    return series


def node(instance, hostname, gpus=4):
    """GPU i draws 100 * (i + 1) watts."""
    own = f'instance="{instance}",job="nodes"'
    series = {f"up{{{own}}}": "1x9", f'rigscope_host_info{{{own},hostname="{hostname}"}}': "1x9"}
    for gpu in range(gpus):
        series[f'rigscope_gpu_up{{{own},gpu="{gpu}"}}'] = "1x9"
        series[f'rigscope_gpu_energy_joules_total{{{own},gpu="{gpu}"}}'] = f"0+{6000 * (gpu + 1)}x9"
    return series


def on_gpus(metric, instance, gpus, labels):
    return {f'rigscope_{metric}{{instance="{instance}",gpu="{g}",{labels}}}': "1x9" for g in gpus}


def search(hostname, subject, ended, case="c", **results):
    own = f'instance="store",kind="serving",hostname="{hostname}",subject="{subject}",case="{case}"'
    return {f"rigscope_case_timestamp_seconds{{{own}}}": f"{ended}x9"} | {
        f'rigscope_bench_{name}{{{own},stat="value"}}': f"{value}x9"
        for name, value in results.items()
    }


def by_instance(values):
    return [({"instance": instance}, value) for instance, value in values.items()]


def test_every_engine_gives_the_same_figures_for_the_same_work(tmp_path):
    series = server("vLLM", job="again")
    for engine in ENGINES:
        series |= server(engine, engine)
    queries = {f"server:rigscope_{name}": (name.split(":")[0], v) for name, v in TRUTH.items()}
    for kind, (low, high) in BOUNDS.items():
        query = f"histogram_quantile(0.75, server:rigscope_{kind}_seconds_bucket:rate2m)"
        queries[query] = (kind, (low + high) / 2)

    expected = {
        query: by_instance({e: value for e in ENGINES if name not in LACKS.get(e, ())})
        for query, (name, value) in queries.items()
    }
    expected["group by (instance, engine) (server:rigscope_server:info)"] = [
        ({"instance": engine, "engine": engine}, 1) for engine in ENGINES
    ]
    assert_rules_give(tmp_path, series, expected)


def test_other_spellings_and_missing_counters(tmp_path):
    underscores = {name.replace("vllm:", "vllm_"): v for name, v in server("a").items()}
    old = {
        n: v for n, v in server("b", "SGLang").items() if "realtime" not in n and "cached" not in n
    }
    no_cache = {n: v for n, v in server("c", "llama-server").items() if "cached" not in n}

    assert_rules_give(
        tmp_path,
        underscores | old | no_cache,
        {
            "server:rigscope_prompt_tokens:rate2m": by_instance({"a": 800, "b": 800, "c": 600}),
            "server:rigscope_cache_hits:ratio": by_instance({"a": 0.25, "b": 0}),
            "server:rigscope_working:bool": by_instance({"a": 1, "c": 1}),
        },
    )


def test_a_server_finds_its_node(tmp_path):
    series = (
        node("10.0.0.1:24835", "one.example.com")
        | node("[fd00::2]:24835", "two")
        | node("exporter:24835", "desk")
        | node("twin:1", "twin-a")
        | node("twin:2", "twin-b")
        | on_gpus(
            "gpu_allocation_info", "twin:2", [0], 'workload_namespace="n",workload_pod_name="p"'
        )
        | server("named:80", hostname="two")
        | server("10.9.9.9:80", namespace="n", pod="p")
    )
    hosts = {
        "10.0.0.1:80": "one.example.com",
        "one:80/router-model": "one.example.com",
        "[fd00::2]:80": "two",
        "host.docker.internal:80": "desk",
        "twin:80": "twin",  # two nodes have this address, so it keeps its own
        "10.0.0.11:80": "10.0.0.11",
    }
    for instance in hosts:
        series |= server(instance, "llama-server")

    found = hosts | {"named:80": "two", "10.9.9.9:80": "twin-b"}
    expected = [({"instance": instance, "hostname": name}, 1) for instance, name in found.items()]
    query = "count by (instance, hostname) (server:rigscope_server:info)"
    assert_rules_give(tmp_path, series, {query: expected})


def test_the_label_gpus_is_a_list(tmp_path):
    lists = {"1": [1], "10, 12": [10, 12], "0-2,9-11": [0, 1, 2, 9, 10, 11], "All": range(16)}

    series = {f'up{{instance="{text}",gpus="{text}"}}': "1x9" for text in lists}
    named = [({"instance": text, "gpu": gpu}, 1) for text, gpus in lists.items() for gpu in gpus]
    assert_rules_give(tmp_path, series, {"server:rigscope_named_gpu:info": named}, at="0m")


def test_a_token_costs_the_energy_of_the_servers_own_gpus(tmp_path):
    series = {}
    for name in ("named", "pod", "process", "twice", "shared", "crowded", "lost"):
        series |= node(f"{name}:1", name)
    series |= (
        server("named:80", gpus="0,3")
        | server("10.0.0.1:80", namespace="n", pod="p")
        | on_gpus(
            "gpu_allocation_info", "pod:1", [1], 'workload_namespace="n",workload_pod_name="p"'
        )
        | on_gpus(
            "gpu_allocation_info", "pod:1", [2], 'workload_namespace="m",workload_pod_name="p"'
        )
        | server("process:80")
        | on_gpus("gpu_processes", "process:1", [0, 1], 'command="VLLM::Worker_TP"')
        | on_gpus("gpu_processes", "process:1", [0], 'command="VLLM::EngineCor"')
        | on_gpus("gpu_processes", "process:1", [3], 'command="python"')
        | server("twice:80")
        | server("twice:81")
        | on_gpus("gpu_processes", "twice:1", [0, 1], 'command="VLLM::EngineCor"')
        | server("shared:80", gpus="0,1")
        | server("shared:81", gpus="1")
        | server("crowded:80", gpus="0")
        | on_gpus("gpu_allocation_info", "crowded:1", [0], 'user="a"')
        | on_gpus("gpu_allocation_info", "crowded:1", [0], 'user="b"')
        | server("lost:80", gpus="0,1")
    )
    del series['rigscope_gpu_energy_joules_total{instance="lost:1",job="nodes",gpu="1"}']

    watts = {"named:80": 100 + 400, "10.0.0.1:80": 200, "process:80": 100 + 200}
    joules = by_instance({instance: power / 400 for instance, power in watts.items()})
    assert_rules_give(tmp_path, series, {"server:rigscope_output_token_joules:mean": joules})


def test_load_is_compared_with_the_newest_search_of_that_model_on_that_host(tmp_path):
    series = (
        server("a:80")
        | search("a", "llama", 1, "old", max_concurrency_meeting_slo=100)
        | search("a", "llama", 2, "new", max_concurrency_meeting_slo=30)
        | search("a", "llama", 3, "no search", output_tokens_per_second=1)
        | search("a", "other", 4, max_concurrency_meeting_slo=5)
        | node("10.0.0.2:1", "b")
        | server("10.0.0.2:80")
        | search("10.0.0.2", "llama", 1, max_requests_per_second_meeting_slo=16)
        | server("c:80", "llama-server")
        | search("c", "x", 1, max_requests_per_second_meeting_slo=1, output_tokens_per_second=200)
        | server("unclear:80", "TGI")
        | search("unclear", "x", 1, max_concurrency_meeting_slo=5)
        | search("unclear", "y", 1, max_concurrency_meeting_slo=5)
        | server("engines:80")
        | server("engines:81", "SGLang")
        | search("engines", "llama", 1, max_concurrency_meeting_slo=5)
        | server("unmeasured:80")
    )

    loads = by_instance({"a:80": (12 + 3) / 30, "10.0.0.2:80": 4 / 16, "c:80": 400 / 200})
    assert_rules_give(tmp_path, series, {"server:rigscope_load:ratio": loads})
