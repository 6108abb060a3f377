// SPDX-License-Identifier: MIT
#include "collect/dump/waits.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/wait.h>

#include "report/model.h"
#include "socket_peer.skel.h"
#include "target/syscalls.h"

#define MAX_POLLED_SHOWN 3
#define MAX_PATH_SHOWN 256
#define NR_ARGUMENTS 6
#define MUTEX_CONTENDED 2

struct call {
	struct wait_reader *reader;
	const struct wait_scene *scene;
	const struct thread_record *thread;
	uint64_t arguments[NR_ARGUMENTS];
	struct thread_wait *out;
};

static bool query_socket(struct wait_reader *reader, struct socket_query *query)
{
	if (!reader->sockets && reader->programs) {
		reader->sockets = PROGRAMS_OPEN(reader->programs, socket_peer);
		if (!reader->sockets || programs_load(reader->programs, reader->sockets->skeleton))
			reader->programs = NULL;
	}
	if (!reader->programs)
		return false;
	reader->sockets->bss->query = *query;
	if (programs_run(reader->sockets->progs.find_peer))
		return false;
	*query = reader->sockets->bss->query;
	return true;
}

void wait_reader_free(struct wait_reader *reader)
{
	socket_peer_bpf__destroy(reader->sockets);
}

static void append_peer(const struct call *call, uint32_t fd)
{
	struct socket_query query = { .task = call->thread->task, .fd = fd };
	struct buffer *text = &call->out->object;
	char address[INET6_ADDRSTRLEN];

	if (!query_socket(call->reader, &query))
		return;
	if (query.family == AF_UNIX) {
		buffer_printf(text, " unix%s%s", *query.path ? " " : "", query.path);
		if (query.peer_pid && query.peer_pid != call->thread->identity.pid)
			buffer_printf(text, " to pid %u", query.peer_pid);
	} else if (query.peer_port &&
		   inet_ntop(query.family, query.peer_address, address, sizeof(address))) {
		buffer_printf(text, query.family == AF_INET6 ? " %s to [%s]:%u" : " %s to %s:%u",
			      query.type == SOCK_STREAM ? "tcp" : "udp", address,
			      ntohs(query.peer_port));
	}
}

static void append_fd(const struct call *call, uint32_t fd)
{
	char link[64], target[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/%u/fd/%u", call->thread->identity.tid, fd);
	if (readlink(link, target, sizeof(target) - 1) < 0)
		snprintf(target, sizeof(target), "fd %u", fd);
	buffer_printf(&call->out->object, "%s", target);
	if (starts_with(target, "socket:"))
		append_peer(call, fd);
}

static void describe_fd(const struct call *call)
{
	append_fd(call, call->arguments[0]);
}

static void describe_poll(const struct call *call)
{
	uint32_t count = call->arguments[1];
	struct pollfd polled;

	for (uint32_t i = 0; i < MIN(count, MAX_POLLED_SHOWN); i++) {
		if (memory_read(call->scene->memory, call->arguments[0] + i * sizeof(polled),
				&polled, sizeof(polled)))
			return;
		buffer_printf(&call->out->object, "%s", i ? ", " : "");
		append_fd(call, polled.fd);
	}
	if (count > MAX_POLLED_SHOWN)
		buffer_printf(&call->out->object, " and %u more", count - MAX_POLLED_SHOWN);
}

static void append_path(const struct call *call, uint64_t address)
{
	char byte;

	for (size_t i = 0;
	     i < MAX_PATH_SHOWN && !memory_read(call->scene->memory, address + i, &byte, 1) && byte;
	     i++)
		buffer_append(&call->out->object, &byte, 1);
}

static void describe_path(const struct call *call)
{
	append_path(call, call->arguments[0]);
}

static void describe_path_at(const struct call *call)
{
	append_path(call, call->arguments[1]);
}

static uint32_t translate(const struct call *call, uint32_t ns_tid)
{
	return call->scene->translate(call->scene->context, call->thread, ns_tid);
}

static void append_child(const struct call *call, int32_t id)
{
	uint32_t pid = call->thread->identity.ns_pid ? translate(call, id) : (uint32_t)id;

	if (id <= 0)
		buffer_printf(&call->out->object, "any child");
	else
		buffer_printf(&call->out->object, "child %u%s", pid ?: (uint32_t)id,
			      pid ? "" : " of its own namespace");
}

static void describe_wait4(const struct call *call)
{
	append_child(call, (int32_t)call->arguments[0]);
}

static void describe_waitid(const struct call *call)
{
	append_child(call, call->arguments[0] == P_PID ? (int32_t)call->arguments[1] : 0);
}

static void describe_vfork(const struct call *call)
{
	if (call->thread->state == 'D')
		buffer_printf(&call->out->object, "a child to exec or exit");
}

/* The start of glibc's pthread_mutex_t. */
struct mutex {
	uint32_t lock, count, owner, users;
};

/* The owner as the target knows it, or 0 if the futex is not a mutex. */
static uint32_t mutex_owner(const struct call *call)
{
	uint32_t command = call->arguments[1] & FUTEX_CMD_MASK, value = call->arguments[2];
	bool inherits = command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2;
	bool is_robust = value & FUTEX_WAITERS;
	struct mutex mutex;

	if ((!inherits && !is_robust && value != MUTEX_CONTENDED) ||
	    memory_read(call->scene->memory, call->arguments[0], &mutex, sizeof(mutex)))
		return 0;
	if (inherits || is_robust)
		return (mutex.lock & FUTEX_TID_MASK) == mutex.owner ? mutex.owner : 0;
	if (mutex.lock != MUTEX_CONTENDED || !mutex.users || mutex.owner > FUTEX_TID_MASK)
		return 0;
	/* Other locks count to 2 as well; an owner that is no thread needs the rest to fit. */
	return translate(call, mutex.owner) || (mutex.users == 1 && mutex.count <= 1) ?
		       mutex.owner :
		       0;
}

static void describe_futex(const struct call *call)
{
	uint64_t address = call->arguments[0];
	struct thread_wait *out = call->out;

	if (call->scene->gil && address - call->scene->gil < PYTHON_GIL_BYTES) {
		buffer_printf(&out->object, "the GIL");
		out->flags |= THREAD_WAITS_FOR_GIL;
		return;
	}

	uint32_t owner = mutex_owner(call);
	/* pthread_join() waits for the kernel to clear the thread's id. */
	uint32_t joined =
		call->arguments[1] & FUTEX_PRIVATE_FLAG ? 0 : translate(call, call->arguments[2]);

	if (owner) {
		buffer_printf(&out->object, "mutex 0x%" PRIx64, address);
		out->owner_tid = call->thread->identity.ns_pid ? translate(call, owner) : owner;
	} else if (joined && joined != call->thread->identity.tid) {
		buffer_printf(&out->object, "the end of thread %u", joined);
	} else {
		buffer_printf(&out->object, "futex 0x%" PRIx64, address);
	}
}

enum timeout { NEVER, ALWAYS, POINTER, MILLISECONDS };

static const struct {
	const char *names; /* each between spaces */
	void (*describe)(const struct call *call);
	enum timeout timeout;
	int timeout_argument;
} calls[] = {
	{ " futex ", describe_futex, POINTER, 3 },
	{ " read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 recvfrom "
	  "recvmsg recvmmsg sendto sendmsg sendmmsg accept accept4 connect ioctl fsync fdatasync "
	  "flock fcntl getdents64 fstat ftruncate fallocate sendfile splice io_uring_enter ",
	  describe_fd },
	{ " epoll_wait epoll_pwait ", describe_fd, MILLISECONDS, 3 },
	{ " epoll_pwait2 ", describe_fd, POINTER, 3 },
	{ " poll ", describe_poll, MILLISECONDS, 2 },
	{ " ppoll ", describe_poll, POINTER, 2 },
	{ " select pselect6 ", NULL, POINTER, 4 },
	{ " nanosleep clock_nanosleep restart_syscall ", NULL, ALWAYS },
	{ " rt_sigtimedwait ", NULL, POINTER, 2 },
	{ " open stat lstat statfs access execve readlink unlink rename mkdir ", describe_path },
	{ " openat openat2 newfstatat statx faccessat faccessat2 readlinkat unlinkat renameat "
	  "renameat2 mkdirat ",
	  describe_path_at },
	{ " wait4 ", describe_wait4 },
	{ " waitid ", describe_waitid },
	{ " vfork clone clone3 ", describe_vfork },
};

void wait_describe(struct wait_reader *reader, const struct wait_scene *scene,
		   const struct thread_record *thread, struct thread_wait *out)
{
	static const int registers[NR_ARGUMENTS] = { SYSCALL_ARGUMENT_REGISTERS };
	struct call call = { reader, scene, thread, { thread->syscall_argument }, out };

	buffer_free(&out->object);
	*out = (struct thread_wait){};
	if (thread->syscall < 0 || thread->state == 'R')
		return;
	out->syscall = syscall_name(thread->syscall);
	for (int i = 1; i < NR_ARGUMENTS; i++)
		call.arguments[i] = thread->user.cursor.registers[registers[i]];

	AUTO_FREE char *spaced = xasprintf(" %s ", out->syscall.text);

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		uint64_t timeout = call.arguments[calls[i].timeout_argument];

		if (!strstr(calls[i].names, spaced))
			continue;
		if (calls[i].describe)
			calls[i].describe(&call);
		if (calls[i].timeout == ALWAYS || (calls[i].timeout == POINTER && timeout) ||
		    (calls[i].timeout == MILLISECONDS && (int32_t)timeout >= 0))
			out->flags |= THREAD_WAIT_IS_TIMED;
	}
}
