"""Refuse a machine that has a public address, since Ray listens on every interface and cannot be told otherwise."""

import os
import socket
import sys
from ipaddress import ip_address

import psutil

public = []
for interface in psutil.net_if_addrs().values():
    for entry in interface:
        if entry.family in (socket.AF_INET, socket.AF_INET6) and ip_address(entry.address).is_global:
            public.append(entry.address)

if public and os.environ.get("COHLAB_FIREWALLED") != "1":
    sys.exit(
        f"{socket.gethostname()} has the public address {public[0]}, on which Ray would listen. If a firewall keeps "
        "outsiders from its ports, add COHLAB_FIREWALLED=1 to the install.sh line of the cluster's file."
    )
