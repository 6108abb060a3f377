# SPDX-License-Identifier: MIT
"""stepping.py: for each number on stdin, takes that many steps through the runtime libraries in
the working directory, and prints "done". While the file "stuck<RANK>" exists, it takes none."""

import os
import sys
import time
from ctypes import CDLL, c_size_t, create_string_buffer

nccl, cublas, cuda = (CDLL(f"./lib{name}.so.1") for name in ("nccl", "cublas", "cuda"))
communicator = create_string_buffer(64)


def step():
    while os.path.exists("stuck" + os.environ["RANK"]):
        time.sleep(0.1)
    cuda.cuMemcpyHtoD_v2(None, None, c_size_t(4096))
    cublas.cublasSgemm_v2(None, 0, 0, 10, 20, 30)
    nccl.ncclAllReduce(None, None, c_size_t(100), 7, 0, communicator, None)


print("ready", flush=True)
for line in sys.stdin:
    for _ in range(int(line)):
        step()
    print("done", flush=True)
