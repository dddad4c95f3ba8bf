"""The process that imports torch and the optimizer once, and forks a set of ranks whenever it is asked to."""

import datetime
import gc
import os
import pickle
import signal
import socket
import sys
import warnings
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

from adam_conformance.adapters.driver import guarded
from adam_conformance.adapters.loading import find_target
from adam_conformance.adapters.ranks.messages import NEW, Call, Job, Outcome, Raised, Start, Stop
from adam_conformance.adapters.ranks.sharded import ShardedAdapter, ShardedCheckpoint
from adam_conformance.adapters.torch_adapter import Setup
from adam_conformance.adapters.torch_optimizer import setup_of
from adam_conformance.adapters.trouble import Trouble
from adam_conformance.judge import Failure

_NEVER = datetime.timedelta(days=2)  # the gate keeps the time


def _serve(setup: Setup, start: Start, rank: int, connection: Connection) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    if on_gpu := setup.device.type == "cuda":
        torch.cuda.set_device(rank)
        setup = setup._replace(device=torch.device("cuda", rank))
    rendezvous = start.rendezvous.as_uri()  # a TCP store would listen on every address
    backend = "cpu:gloo,cuda:nccl" if on_gpu else "gloo"
    dist.init_process_group(backend, rendezvous, rank=rank, world_size=start.ranks, timeout=_NEVER)
    mesh = init_device_mesh(setup.device.type, (start.ranks,))
    optimizers: dict[int, ShardedAdapter] = {}
    connection.send((Outcome.DONE, None))
    while True:
        call: Call = connection.recv()
        for number in call.forgotten:
            optimizers.pop(number, None)
        try:
            if call.method == NEW:
                optimizers[call.optimizer] = guarded(NEW, ShardedAdapter, setup, mesh, *call.args, **call.keywords)
                answer: Any = optimizers[call.optimizer].abilities()
            else:
                answer = guarded(
                    call.method, getattr(optimizers[call.optimizer], call.method), *call.args, **call.keywords
                )
            connection.send((Outcome.DONE, answer))
        except Failure as failure:
            connection.send((Outcome.RAISED, Raised(type(failure), str(failure), failure.evidence)))
        except Trouble as trouble:
            connection.send((Outcome.TROUBLE, str(trouble)))


def _fork(setup: Setup, start: Start, rank: int, sockets: list[int], control: Connection) -> int:
    if pid := os.fork():
        return pid
    try:
        control.close()
        for other in set(sockets) - {sockets[rank]}:
            os.close(other)
        _serve(setup, start, rank, Connection(sockets[rank]))
    except EOFError:
        pass
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(1)


def _ended(pid: int, is_gone: bool) -> int | None:
    if not is_gone:
        os.kill(pid, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return status if is_gone else None


def main(control: Connection) -> None:
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    job: Job = control.recv()
    target, surroundings = find_target(pickle.loads(job.target), job.options)
    with surroundings():
        setup = setup_of(target, job.name, job.options, torch.device(job.device_type))
        setup = setup._replace(checkpoint=setup.checkpoint or ShardedCheckpoint)
        __import__("torch._dynamo")  # each rank's first optimizer would
        gc.freeze()
        control.send(None)
        while True:
            request: Start | Stop = control.recv()
            if isinstance(request, Stop):
                control.send([_ended(pid, pid in request.gone) for pid in request.pids])
                continue
            with socket.fromfd(control.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as channel:
                _, sockets, *_ = socket.recv_fds(channel, 1, request.ranks)
            pids = [_fork(setup, request, rank, sockets, control) for rank in range(request.ranks)]
            for each in sockets:
                os.close(each)
            control.send(pids)
