"""Rents a VM through SkyPilot's `sky` command, and makes sure that it ends."""

from runner.hosts.sky.quotes import Quote, quote
from runner.hosts.sky.rental import RentedVm, VmNotEndedError, end_vm, leftover_vms, rented

__all__ = ["Quote", "RentedVm", "VmNotEndedError", "end_vm", "leftover_vms", "quote", "rented"]
