"""How the workers of one job find each other. torch's ports ask for no token, so they open on Ray's address alone."""

import os
import socket
from typing import Any
from unittest.mock import patch

import psutil
import ray
import torch
from ray.train.torch import TorchConfig
from torch.distributed import TCPStore  # type: ignore[attr-defined]

_stores: list[TCPStore] = []  # a store serves only while something refers to it


class RayNetworkConfig(TorchConfig):
    """Has the workers meet on Ray's interface. gloo would take that of the host's name, on Debian a loopback."""

    @property
    def backend_cls(self) -> type:
        return _Backend


class _Backend(TorchConfig().backend_cls):  # type: ignore[misc]
    def on_start(self, worker_group: Any, backend_config: TorchConfig) -> None:
        worker_group.execute(_choose_interface)
        # NCCL cannot start without CUDA, and would not say why. Under gloo the workers start, and report it.
        if worker_group.get_resources_per_worker().get("GPU") and not all(worker_group.execute(_has_cuda)):
            backend_config = TorchConfig(backend="gloo")
        # Ray calls this function on rank 0, and has no setting for it. `patch` raises if Ray moves the name.
        with patch("ray.train.torch.config.get_address_and_port", _open_store):
            super().on_start(worker_group, backend_config)


def _choose_interface() -> None:
    """Point gloo and NCCL at the network interface that Ray uses."""
    node_address = ray.util.get_node_ip_address()
    for name, addresses in psutil.net_if_addrs().items():
        if any(entry.address == node_address for entry in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={name}")


def _has_cuda() -> bool:
    return torch.cuda.is_available()


def _open_store() -> tuple[str, int]:
    """Start the store through which the workers meet, and return its address and port.

    Left to itself, torch listens on every interface. It reuses a `multi_tenant` store that has the port it is given.
    """
    address = ray.util.get_node_ip_address()
    listener = socket.create_server((address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    port = listener.getsockname()[1]
    _stores.append(
        TCPStore(
            address, port, is_master=True, wait_for_workers=False, multi_tenant=True, master_listen_fd=listener.detach()
        )
    )
    return address, port
