# SPDX-License-Identifier: MIT
"""Two processes talk TCP on the loopback. Each writes what it moved to tcp-PID.json."""

import ctypes
import json
import os
import socket
import struct
import time
from pathlib import Path

REQUEST_BYTES, REPLY_BYTES = 2_000_000, 1234
SO_ATTACH_FILTER, SO_DETACH_FILTER, BPF_RET = 26, 27, 6
TOTAL_RETRANS_OFFSET = 100  # in struct tcp_info


def receive(peer, count):
    peer.recv(1, socket.MSG_PEEK)
    while count:
        count -= len(os.read(peer.fileno(), count) if count % 2 else peer.recvmsg(count)[0])


def make_other_traffic():
    near, far = socket.socketpair()
    near.send(bytes(999))
    far.recv(999)
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        udp.sendto(bytes(777), udp.getsockname())
        udp.recv(777)


def retransmits(peer):
    info = peer.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 256)
    return struct.unpack_from("I", info, TOTAL_RETRANS_OFFSET)[0]


def send_a_byte_and_lose_its_acknowledgements(peer):
    drop_all = ctypes.create_string_buffer(struct.pack("HBBI", BPF_RET, 0, 0, 0))
    peer.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER,
                    struct.pack("HP", 1, ctypes.addressof(drop_all)))
    peer.send(b"x")
    while not retransmits(peer):
        time.sleep(0.02)
    peer.setsockopt(socket.SOL_SOCKET, SO_DETACH_FILTER, 0)


def save(peer, sent, received):
    Path(f"tcp-{os.getpid()}.json").write_text(json.dumps({
        "pid": os.getpid(), "tx_bytes": sent, "rx_bytes": received,
        "retransmits": retransmits(peer)}))


listener = socket.create_server(("127.0.0.1", 0))
make_other_traffic()
if os.fork():
    client = socket.create_connection(listener.getsockname())
    send_a_byte_and_lose_its_acknowledgements(client)
    client.sendall(bytes(REQUEST_BYTES - 1))
    receive(client, REPLY_BYTES)
    os.wait()
    save(client, REQUEST_BYTES, REPLY_BYTES)
else:
    server, _ = listener.accept()
    receive(server, REQUEST_BYTES)
    os.write(server.fileno(), bytes(REPLY_BYTES))
    save(server, REPLY_BYTES, REQUEST_BYTES)
