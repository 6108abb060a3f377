# SPDX-License-Identifier: MIT
"""Burns CPU in Python code whose names and lines are known."""

import multiprocessing
import sys
import threading
import time


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(20000))  # the hot line


def crosses(depth):
    return list(map(crosses, [depth - 1])) if depth else spin(0.4)


def reuses_addresses():
    """Each function is freed before the next is made, and calls a witness of its identity."""
    for index in range(200):
        parity = ("even", "odd_")[index % 2]
        source = "\n" * (index % 2) + f"def made_{parity}(): witness()\nmade_{parity}()"
        scope = {"witness": saw_odd_ if index % 2 else saw_even}
        exec(compile(source, f"<{parity}>", "exec"), scope)
        scope.clear()


def saw_even():
    spin(0.003)


def saw_odd_():
    spin(0.003)


def forks():
    worker = multiprocessing.get_context("fork").Process(target=spin, args=[0.3])
    worker.start()
    worker.join()


def contends():
    threads = [threading.Thread(target=spin, args=[0.5]) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def among_idle_threads():
    busy = threading.Thread(target=lambda: start.wait() and spin(0.4))
    start = threading.Event()
    busy.start()
    for _ in range(300):
        threading.Thread(target=time.sleep, args=[1000], daemon=True).start()
    start.set()
    busy.join()


{"cross": lambda: crosses(60), "reuse": reuses_addresses, "fork": forks, "gil": contends,
 "short": lambda: spin(0.04), "idle": among_idle_threads}[sys.argv[1]]()
