"""Faulty hardware for the burn-in."""

import time

import torch

from rigscope.workloads.burn.device import Operations


class FlipsOneBit(Operations):
    """In one call of one operation, the lowest bit of one value comes out wrong."""

    def __init__(self, operation, call, pause_seconds=0):
        self._operation, self._calls_left, self._pause_seconds = operation, call, pause_seconds

    def multiply(self, left, right, product):
        super().multiply(left, right, product)
        self._after("multiply", product)

    def write(self, target, values):
        super().write(target, values)
        self._after("write", target)

    def upload(self, target, values):
        super().upload(target, values)
        self._after("upload", target)

    def _after(self, operation, result):
        if operation == self._operation:
            time.sleep(self._pause_seconds)
            self._calls_left -= 1
            if self._calls_left == 0:
                result.view(-1).view(torch.uint8)[808] ^= 1
