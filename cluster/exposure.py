"""Refuse a machine that has a public address, since Ray listens on every interface and cannot be told otherwise."""

import os
import socket
import sys
from ipaddress import ip_address

import psutil

public = [
    each.address
    for addresses in psutil.net_if_addrs().values()
    for each in addresses
    if each.family in (socket.AF_INET, socket.AF_INET6) and ip_address(each.address).is_global
]
if public and os.environ.get("COHLAB_FIREWALLED") != "1":
    sys.exit(
        f"{socket.gethostname()} has the public address {public[0]}, on which Ray would listen. If a firewall keeps "
        "outsiders from its ports, add COHLAB_FIREWALLED=1 to the install.sh line of the cluster's file."
    )
