# SPDX-License-Identifier: MIT
"""Parks threads in varied code, then prints where the interpreter itself says they are."""

import ctypes
import json
import os
import socket
import sys
import threading
import time
import traceback

lock = threading.Lock()
lock.acquire()


class Shards:
    def __init__(self):
        self.rows = list(self.load())

    def load(self):
        yield sorted(
            [1, 2],
            key=lambda item: lock.acquire(),
        )


def crosses(depth):
    return list(map(crosses, [depth - 1])) if depth else lock.acquire()


def données_数据():
    try:
        raise KeyError
    except KeyError:
        lock.acquire()


def far_line():
    source = "\n" * 700 + "def generated():\n" + "    x = 1\n" * 400 + "    lock.acquire()\n"
    exec(compile(source + "generated()", "<génération 🐍>", "exec"), {"lock": lock})


def frames_of(frame):
    return [[getattr(each.f_code, "co_qualname", each.f_code.co_name), each.f_code.co_filename,
             line] for each, line in traceback.walk_stack(frame)]


def settled(threads):
    """Their frames, once two looks agree and each sleeps."""
    previous = None
    while True:
        time.sleep(0.05)
        frames = sys._current_frames()
        seen = {t.name: {"tid": t.native_id, "frames": frames_of(frames[t.ident])} for t in threads}
        states = {open(f"/proc/self/task/{t.native_id}/stat").read().rpartition(") ")[2][0]
                  for t in threads}
        if seen == previous and states == {"S"}:
            return seen
        previous = seen


def waits_on_the_outside():
    listener = socket.create_server(("127.0.0.1", 0))
    tcp = socket.create_connection(listener.getsockname())
    polled = socket.create_connection(listener.getsockname(), timeout=1000)
    pipe, _ = os.pipe()
    unix, _other_end = socket.socketpair()
    child = os.spawnlp(os.P_NOWAIT, "sleep", "sleep", "1000")
    facts = {"port": listener.getsockname()[1], "pipe": os.fstat(pipe).st_ino, "child": child}
    return facts, {"tcp": lambda: tcp.recv(1) + listener, "poll": lambda: polled.recv(1),
                   "pipe": lambda: os.read(pipe, 1), "unix": lambda: unix.recv(1) + _other_end,
                   "child": lambda: os.waitpid(child, 0)}


def main(mode):
    facts, targets = waits_on_the_outside() if mode == "waits" else ({}, {
        "loader": Shards, "crosser": lambda: crosses(40), "naïve-线程": données_数据,
        "far": far_line})
    if mode == "many":
        threading.stack_size(256 << 10)
        targets = {f"worker-{i}": lambda: crosses(2) for i in range(999)}
    threads = [threading.Thread(target=f, name=name, daemon=True) for name, f in targets.items()]
    for thread in threads:
        thread.start()
    vars(threads[0])  # gives this one a real __dict__
    truth = settled(threads)
    if mode == "cycle":
        # 3.11: a frame object's fourth word is its frame, whose seventh is the one before.
        frame = ctypes.c_void_p.from_address(id(sys._current_frames()[threads[1].ident]) + 24)
        ctypes.c_void_p.from_address(frame.value + 48).value = frame.value
    print(json.dumps({"threads": {} if mode == "many" else truth, **facts}), flush=True)
    if mode == "gil":
        threading.Thread(target=time.sleep, args=[0.05], name="hungry").start()
        ctypes.PyDLL(None).pause()
    time.sleep(1000)


main(sys.argv[1])
