"""Optimizers whose second rank never returns from a step."""

import os
import time

from .sharding import OnShards, rank


class Exits(OnShards):
    def run(self):
        if rank() == 1:
            os._exit(7)
        super().run()


class Hangs(OnShards):
    def run(self):
        if rank() == 1:
            time.sleep(600)
        super().run()
