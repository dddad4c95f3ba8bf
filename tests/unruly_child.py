"""A program that speaks the exec: protocol for the built-in NumPy AdamW, and misbehaves as its argument says."""

import os
import subprocess
import sys
import time

import numpy as np

from adam_conformance.adapters.numpy_adamw import NumpyAdamW
from adam_oracle.formats import FORMATS

mode, dtypes = sys.argv[1], "bfloat16,float16" if sys.argv[1] == "16-bit" else "float32"
source, sink, slots = sys.stdin.buffer, sys.stdout.buffer, {}


def send(data):
    sink.write(data)
    sink.flush()


def reply(*arrays):
    payload = b"".join(array.tobytes() for array in arrays)
    send(b"ok %d\n" % len(payload) + payload)


def receive(sizes, dtype):
    return [np.frombuffer(source.read(size * dtype.itemsize), dtype) for size in sizes]


def forever(action):
    while True:
        action()


def leave_a_grandchild():
    sleeper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"])
    with open("pids.partial", "w") as file:
        print(os.getpid(), sleeper.pid, file=file)
    os.rename("pids.partial", "pids")
    time.sleep(300)


AT_STEP = {
    "exits": lambda: sys.exit("giving up"),
    "exits-cleanly": lambda: sys.exit(0),
    "hangs": leave_a_grandchild,
    "floods": lambda: forever(lambda: send(b"x" * 65536)),
    "floods-stderr": lambda: forever(lambda: sys.stderr.write("noise\n" * 9999)),
    "debug-text": lambda: send(b"step 1: loss = 0.3\n"),
    "wrong-length": lambda: send(b"ok 4\n1234"),
    "short-payload": lambda: (send(b"ok 632\n1234"), time.sleep(300)),
    "long-payload": lambda: send(b"ok 632\n" + bytes(640)),
    "refuses": lambda: (send(b"error out of memory\n"), time.sleep(300)),
}

while line := source.readline():
    request, slot, *words = line.decode().split()
    if request == "hello":
        version = 2 if mode == "wrong-version" else 1
        send(f"adam {version} dtypes={dtypes} abilities=set_lr,state precision=state=float32\n".encode())
    elif request == "new":
        dtype, (lr, beta1, beta2, eps, decay) = FORMATS[words[0]].dtype, map(float, words[1:6])
        sizes = [int(word) for word in words[7:]]
        if mode == "crashes-on-empty" and 0 in sizes:
            os.abort()
        try:
            params = [np.zeros(size, dtype) for size in sizes]
            slots[slot] = NumpyAdamW(params, lr=lr, betas=(beta1, beta2), eps=eps, weight_decay=decay), sizes, dtype
            reply()
        except ValueError as error:
            send(f"error {error}\n".encode())
        if mode == "never-reads" and sum(sizes) > 2**20:
            time.sleep(300)
    elif request == "step":
        optimizer, sizes, dtype = slots[slot]
        grads, params = receive(sizes, dtype), receive(sizes, dtype)
        AT_STEP.get(mode, lambda: None)()
        optimizer.set_lr(float(words[0]))
        with np.errstate(all="ignore"):
            for _ in range(int(words[1])):
                params = optimizer.step(grads, params)
        reply(*([grad * 0 for grad in grads] if mode == "zeroes-gradients" else grads), *params)
    elif request == "get":
        state = slots[slot][0].get_state()
        reply(np.int64(state["t"]), *state["m"], *state["v"])
    else:
        optimizer, sizes, _ = slots[slot]
        optimizer.set_state({"t": int(words[0])} | {key: receive(sizes, np.dtype("float32")) for key in "mv"})
        reply()
