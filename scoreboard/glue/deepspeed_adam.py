"""Each constructor asks what the CPU is, which takes over a second. Remember the answer."""

from functools import cache

import cpuinfo
from deepspeed.ops import adam

cpuinfo.get_cpu_info = cache(cpuinfo.get_cpu_info)
DeepSpeedCPUAdam = adam.DeepSpeedCPUAdam
