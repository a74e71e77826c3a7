"""Starts two gloo ranks on loopback."""

import os

import torch


def _join(rank, main):
    torch.distributed.init_process_group("gloo", init_method=f"file://{os.getcwd()}/store", rank=rank, world_size=2)
    main(rank)
    torch.distributed.destroy_process_group()


def run_on_two_ranks(main):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.multiprocessing.start_processes(_join, (main,), nprocs=2, start_method="fork")
