"""A stand-in for kubelet's pod-resources socket, with messages that the protobuf library writes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

# Each field's number and name. After a colon comes the type of a repeated field.
MESSAGES = {
    "Reply": {1: "pod_resources:Pod"},
    "Pod": {1: "name", 2: "namespace", 3: "containers:Container", 4: "cpu_ids:int64"},
    "Container": {
        1: "name",
        2: "devices:Devices",
        3: "cpu_ids:int64",
        5: "dynamic_resources:Claim",
    },
    "Devices": {1: "resource_name", 2: "device_ids:string"},
    "Claim": {2: "claim_name", 3: "claim_namespace", 4: "claim_resources:Claimed"},
    "Claimed": {2: "driver_name", 3: "pool_name", 4: "device_name"},
}


def _reply_class():
    file = descriptor_pb2.FileDescriptorProto(name="pods", package="v1", syntax="proto3")
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, text in fields.items():
            field, _, kind = text.partition(":")
            added = message.field.add(name=field, number=number)
            added.label = added.LABEL_REPEATED if kind else added.LABEL_OPTIONAL
            if kind in MESSAGES:
                added.type_name = f".v1.{kind}"
            else:
                added.type = added.TYPE_INT64 if kind == "int64" else added.TYPE_STRING
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("v1.Reply"))


Reply = _reply_class()


def reply(pods):
    return json_format.ParseDict({"pod_resources": pods}, Reply()).SerializeToString()


def a_pod(name, resource, *ids, namespace="team"):
    devices = [{"resource_name": resource, "device_ids": list(ids)}]
    containers = [{"name": "sidecar"}, {"name": "main", "devices": devices, "cpu_ids": [2, 300]}]
    return {"name": name, "namespace": namespace, "containers": containers}


@contextmanager
def fake_kubelet(socket, pods):
    """Later changes to the list of pods are served too."""
    methods = {"List": grpc.unary_unary_rpc_method_handler(lambda *_: reply(pods))}
    handler = grpc.method_handlers_generic_handler("v1.PodResourcesLister", methods)
    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool, [handler])
        server.add_insecure_port(f"unix:{socket}")
        server.start()
        try:
            yield
        finally:
            server.stop(0).wait()
