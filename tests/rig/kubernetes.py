"""A real API server with its DaemonSet controller, on loopback. No kubelet runs, so no pod does."""

import json
import os
import secrets
import subprocess
from contextlib import ExitStack, contextmanager

from tests.rig.processes import REPOSITORY, eventually, free_port, real_program, running

CHART = REPOSITORY / "deploy/helm/rigscope"


def call(program, *arguments, home, stdin=None):
    """Nothing is read from or written to the user's own configuration."""
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "KUBECONFIG": f"{home}/kubeconfig"}
    command = [real_program(program), *map(str, arguments)]
    done = subprocess.run(
        command, env=env, input=stdin, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Cluster:
    def __init__(self, folder):
        self.folder = folder

    def kubectl(self, *arguments, stdin=None):
        return call("kubectl", *arguments, home=self.folder, stdin=stdin)

    def helm(self, *arguments):
        return call("helm", *arguments, home=self.folder)

    def create(self, *objects):
        self.kubectl("create", "-f-", stdin="\n".join(map(json.dumps, objects)))

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--output=json"))


def any_fields_crd(group, kind):
    """Stands in for an operator's definition of a kind, without its schema."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


def _write_kubeconfig(folder, port):
    token = secrets.token_hex(16)
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    server = {
        "server": f"https://127.0.0.1:{port}",
        "certificate-authority": f"{folder}/apiserver.crt",
    }
    config = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").touch(mode=0o600)
    (folder / "kubeconfig").write_text(json.dumps(config))


def _flags(settings):
    return [f"--{name}={value}" for name, value in settings.items()]


@contextmanager
def real_cluster(folder):
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, key = free_port(), folder / "accounts.key"
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    _write_kubeconfig(folder, port)
    etcd = {
        "data-dir": folder / "etcd",
        "listen-client-urls": store,
        "advertise-client-urls": store,
        "listen-peer-urls": peer,
        "initial-advertise-peer-urls": peer,
        "initial-cluster": f"default={peer}",
    }
    api = {
        "etcd-servers": store,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": port,
        "cert-dir": folder,
        "token-auth-file": folder / "tokens.csv",
        "allow-privileged": "true",
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
        "service-account-issuer": f"https://127.0.0.1:{port}",
        "service-cluster-ip-range": "10.0.0.0/24",
    }
    controllers = {
        "kubeconfig": folder / "kubeconfig",
        "controllers": "daemonset,serviceaccount",
        "leader-elect": "false",
        "secure-port": 0,
    }
    cluster = Cluster(folder)

    def is_ready():
        try:
            return (folder / "apiserver.crt").exists() and cluster.kubectl("get", "--raw=/readyz")
        except AssertionError:
            return False

    with ExitStack() as stack:

        def start(name, settings):
            command = [real_program(name), *_flags(settings)]
            stack.enter_context(running(command, folder / f"{name}.log"))

        start("etcd", etcd)
        start("kube-apiserver", api)
        eventually(is_ready, 180)
        start("kube-controller-manager", controllers)
        yield cluster
