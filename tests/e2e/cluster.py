# SPDX-License-Identifier: MIT
"""Test hosts on a network of their own: namespaces that each run a real sshd, and maybe Slurm.

The login host holds the bridge. node1 has xsys on its PATH, node2 lacks it and has a wrong clock,
and node3 lacks one of its libraries too. Nothing in here can reach, or be reached from, outside.
"""

import contextlib
import ctypes
import re
import secrets
import shlex
import shutil
import subprocess
from pathlib import Path

from harness import XSYS, read_line, run, wait_until, workload

NODES = ["node1", "node2", "node3"]
NETWORK = "192.0.2"
ADDRESSES = {name: f"{NETWORK}.{n}" for n, name in enumerate(["login", *NODES], 1)}
SKEW_S = 90
USER = "operator"
PASSWORD = secrets.token_hex()

SSH_CONFIG = """
Host far
    HostName node2
    ProxyJump node1
    User {user}
Host guarded
    HostName node1
    User {user}
    PubkeyAuthentication no
    BatchMode no
Host *
    IdentityFile {home}/key
    GlobalKnownHostsFile {home}/known_hosts
    KexAlgorithms curve25519-sha256
    BatchMode yes
"""

SLURM_CONF = """
ClusterName=test
SlurmctldHost=login
SlurmUser=root
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/slurm-state
SlurmdSpoolDir=/run/slurmd
ProctrackType=proctrack/linuxproc
MailProg=/bin/true
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
ReturnToService=2
NodeName=node[1-3] CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


def hashed(password):
    crypt = ctypes.CDLL("libcrypt.so.1").crypt
    crypt.restype = ctypes.c_char_p
    return crypt(password.encode(), b"$6$salt").decode()


class Cluster:
    def __init__(self, home):
        self.home = home
        self.inits = {}
        self.children = []

    def start(self):
        self.write_files()
        for name in ["login", *NODES]:
            self.boot(name)
        self.shell("login", "ip link add switch type bridge; ip link set switch up; "
                            f"ip address add {ADDRESSES['login']}/24 dev switch")
        for name in NODES:
            self.plug_in(name)
        for name in NODES:
            wait_until(lambda: f":{22:04X} " in self.shell(name, "cat /proc/net/tcp").stdout)

    def stop(self):
        for child in self.children:
            child.kill()
            child.wait()

    def write_files(self):
        home = self.home
        (home / "bin").mkdir()
        shutil.copy(XSYS, home / "bin/xsys")
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / "key")
        (home / "known_hosts").write_text("* " + (home / "key.pub").read_text())
        addresses = {"localhost": "127.0.0.1", **ADDRESSES}
        files = {
            "hosts": "".join(f"{address} {name}\n" for name, address in addresses.items()),
            "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
            "passwd": f"root:*:0:0::{home}:/bin/sh\nsshd:*:99:99::/run/sshd:/bin/false\n"
                      f"{USER}:{hashed(PASSWORD)}:1234:1234::/:/bin/sh\n",
            "sudoers": f"{USER} ALL=(ALL) NOPASSWD: ALL\n",
            "ssh/ssh_config": SSH_CONFIG.format(home=home, user=USER),
        }
        for name, text in files.items():
            (home / Path(name).name).write_text(text)
        self.mounts = [f"mount --bind {home / Path(name).name} /etc/{name}" for name in files]
        (home / "slurm.conf").write_text(SLURM_CONF.format(home=home))

    def boot(self, name):
        steps = [f"hostname {name}", "mount -t tmpfs none /run", "mount -t tmpfs none /dev/shm",
                 "mkdir -m 1777 /run/tmp", "mkdir /run/sshd", "ip link set lo up", *self.mounts]
        if name in ("node2", "node3"):
            steps.append(f"mount -t tmpfs none {self.home}/bin")
        if name == "node3":
            library = re.search(r"=> (\S*libjansson\S*)", run("ldd", XSYS).stdout)[1]
            steps.append(f"mount --bind /dev/null {library}")
        unshare = subprocess.Popen(
            ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--fork", "--kill-child",
             "bash", "-ec", "; ".join([*steps, "echo up", "sleep infinity", "exit"])],
            stdout=subprocess.PIPE)
        self.children.append(unshare)
        assert read_line(unshare.stdout) == "up"
        self.inits[name] = run("pgrep", "-P", unshare.pid).stdout.strip()

    def plug_in(self, name):
        run("ip", "link", "add", name, "netns", self.inits["login"], "type", "veth",
            "peer", "name", "eth0", "netns", self.inits[name])
        self.shell("login", f"ip link set {name} master switch up")
        self.shell(name, f"ip address add {ADDRESSES[name]}/24 dev eth0; ip link set eth0 up")
        variables = f"TMPDIR=/run/tmp PATH={self.home}/bin:/usr/bin:/bin"
        if name == "node2":
            skew = workload("skewed_clock.c", "-shared", "-fPIC")
            variables += f" LD_PRELOAD={skew}"
        settings = [f"ListenAddress={ADDRESSES[name]}", f"HostKey={self.home}/key",
                    f"AuthorizedKeysFile={self.home}/key.pub", "StrictModes=no",
                    f"SetEnv={variables}"]
        self.spawn(name, "/usr/sbin/sshd", "-D", "-E", self.home / f"sshd-{name}.log",
                   "-f", "/dev/null", *(f"-o{setting}" for setting in settings))

    def start_slurm(self):
        home = self.home
        run("mungekey", "--create", f"--keyfile={home}/munge.key")
        self.spawn("login", "munged", "--foreground", "--force", f"--socket={home}/munge.socket",
                   f"--key-file={home}/munge.key", "--pid-file=/run/munged.pid",
                   "--seed-file=/run/munged.seed", stderr=subprocess.DEVNULL)
        wait_until((home / "munge.socket").exists)
        with open(home / "slurm.log", "w") as log:
            self.spawn("login", "slurmctld", "-D", stderr=log)
            wait_until(lambda: f":{6817:04X} " in self.shell("login", "cat /proc/net/tcp").stdout)
            for name in NODES:
                self.spawn(name, "slurmd", "-D", stderr=log)
        wait_until(lambda: self.shell("login", "sinfo -h -o '%D %t'").stdout == "3 idle\n", 60)

    def on(self, name):
        """What to put before a command, to run it on that host."""
        return ["nsenter", f"--target={self.inits[name]}", "--net", "--uts", "--pid", "--mount",
                "--root", "--wd", "env", f"--chdir={Path.cwd()}",
                f"SLURM_CONF={self.home}/slurm.conf", "TMPDIR=/run/tmp"]

    def shell(self, name, script, **options):
        return run(*self.on(name), "sh", "-ec", script, **options)

    def spawn(self, name, *command, **options):
        """It runs until the cluster stops, unless the test ends it."""
        words = [str(word) for word in (*self.on(name), *command)]
        self.children.append(subprocess.Popen(words, stdin=subprocess.DEVNULL, **options))
        return self.children[-1]

    @contextlib.contextmanager
    def running(self, name, *command):
        """Run a command on a host for the time of the block, which gets its stdout."""
        script = f"echo $$; exec {shlex.join(str(word) for word in command)}"
        child = self.spawn(name, "sh", "-c", script, stdout=subprocess.PIPE)
        pid = read_line(child.stdout)
        try:
            yield child.stdout
        finally:
            self.shell(name, f"kill {pid}", status=None)
            child.wait(60)

    def xsys(self, *arguments, **options):
        """Run xsys on the login host, from a path that node2 and node3 lack."""
        return run(*self.on("login"), self.home / "bin/xsys", *arguments, **options)

    @contextlib.contextmanager
    def cut_off(self, name):
        """Its packets vanish, so nobody is told."""
        self.shell("login", f"ip link set {name} nomaster")
        try:
            yield
        finally:
            self.shell("login", f"ip link set {name} master switch; ip neighbour flush all")
