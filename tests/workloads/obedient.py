# SPDX-License-Identifier: MIT
"""Prints its pid, then obeys lines of "burn SECONDS", "orphan" and "exit STATUS"."""

import os
import sys
import time


def burn(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(2000))


def leave_orphan():
    if not os.fork():
        pid = os.fork()
        if pid:
            print(pid, flush=True)
        else:
            time.sleep(600)
        os._exit(0)
    os.wait()


print(os.getpid(), flush=True)
for line in sys.stdin:
    verb, _, argument = line.strip().partition(" ")
    if verb == "burn":
        burn(float(argument))
        print("done", flush=True)
    elif verb == "orphan":
        leave_orphan()
    else:
        os._exit(int(argument))
