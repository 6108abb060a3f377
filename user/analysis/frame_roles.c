// SPDX-License-Identifier: MIT
#include "analysis/frame_roles.h"

#include <fnmatch.h>

#define C10D "*/distributed/distributed_c10d.py"
#define GLOO(function) "gloo::" function "*|gloo::(*)::" function "*"
#define ANY_COLLECTIVE "a collective"

/*
 * The frames that mean communication; the first match counts. Patterns are globs with "|" between
 * alternatives. They name calls, never whole libraries, whose service threads always wait.
 */
// clang-format off
static const struct { // NOLINT(*.Padding): ordered for reading
	const char *functions;
	const char *file; /* for a Python frame */
	enum comm_kind comm;
	const char *operation; /* NULL: the function's own name */
	bool never_polls;
} communication[] = {
	{ "MPI_Wtime|PMPI_Wtime|MPI_Comm_rank|PMPI_Comm_rank", NULL, COMM_NONE },
	{ "MPI_Finalize|PMPI_Finalize|ompi_mpi_finalize", NULL, COMM_TEARDOWN, "MPI_Finalize" },
	{ "MPI_[A-Z]*|PMPI_[A-Z]*", NULL, COMM_OPERATION },
	{ "ompi_request_default_wait*|MPIR_Wait*", NULL, COMM_WAIT, "MPI" },

	{ "destroy_process_group", C10D, COMM_TEARDOWN },
	{ "all_*|_all_*|*reduce*|broadcast*|gather*|scatter*|*barrier|send*|recv*|isend|irecv|"
	  "batch_isend_irecv|init_process_group|new_group", C10D, COMM_OPERATION },
	{ "c10d::Reducer::finalize_backward*", NULL, COMM_OPERATION, "all_reduce", true },
	{ GLOO("allreduce"), NULL, COMM_OPERATION, "all_reduce", true },
	{ GLOO("allgather"), NULL, COMM_OPERATION, "all_gather", true },
	{ GLOO("alltoall"), NULL, COMM_OPERATION, "all_to_all", true },
	{ GLOO("broadcast"), NULL, COMM_OPERATION, "broadcast", true },
	{ GLOO("barrier"), NULL, COMM_OPERATION, "barrier", true },
	{ "gloo::*Buffer::wait*|c10d::Work::wait*", NULL, COMM_WAIT, ANY_COLLECTIVE, true },
	{ "c10d::ProcessGroup*::Work*::wait*|c10d::ProcessGroup*::Work*::synchronize*|"
	  "c10d::broadcast_coalesced*|c10d::verify_params_across_processes*",
	  NULL, COMM_WAIT, ANY_COLLECTIVE },
	{ "c10d::TCPStore::wait*|c10d::TCPStore::doWait*|c10d::FileStore::wait*|"
	  "gloo::rendezvous::Context::connectFullMesh*", NULL, COMM_WAIT, "the rendezvous" },

	/* NCCL, PCCL and HCCL. */
	{ "[npH]cclCommDestroy|[npH]cclCommAbort|[npH]cclCommFinalize", NULL, COMM_TEARDOWN },
	{ "[npH]cclAll[A-Zt]*|[npH]cclReduce*|[npH]cclBroadcast|[npH]cclSend|[npH]cclRecv|"
	  "[npH]cclBarrier|[npH]cclGroupEnd|[npH]cclCommInit*|[npH]cclCommSplit",
	  NULL, COMM_OPERATION },
	/* A copy or a launch blocks too, behind a collective that never ends. */
	{ "cu*Synchronize*|hip*Synchronize*|hg*Synchronize*|aclrtSynchronize*|clFinish|"
	  "cudaMemcpy*|cuMemcpy*|hipMemcpy*|hggcMemcpy*|aclrtMemcpy*|"
	  "cudaLaunchKernel*|cuLaunchKernel*|hipLaunchKernel*|hggcLaunchKernel*",
	  NULL, COMM_DEVICE },
};

static const char job_services[] = "gloo::*|c10d::ProcessGroup*|ncclProxy*";
static const char freezers[] = "__refrigerator|do_freezer_trap";

static const char kernel_plumbing[] =
	"entry_SYSCALL*|do_syscall_64|x64_sys_call|el0*|do_el0_svc|invoke_syscall*|asm_*|"
	"irqentry_exit*|*exit_to_user_mode*|__schedule|schedule|schedule_hrtimeout*|__switch_to";

static const char native_plumbing[] =
	"_start|__libc_start_*|start_thread|thread_start|clone|clone3|__clone*|__GI___clone*|"
	"execute_native_thread_routine|*std::thread::_State_impl*|*std::_Function_handler*|"
	"*std::__invoke*|*pybind11::*|ffi_call*|*syscall_cancel*|*__futex_abstimed_wait*|"
	"futex_wait|do_futex_wait*|__new_sem_wait_slow*|__pthread_cond_wait_common";

static const char interpreter_plumbing[] =
	"*PyEval_Eval*|_PyEval_Vector*|*PyObject_*Call*|*PyObject_Vectorcall*|*PyVectorcall_*|"
	"_PyFunction_*|cfunction_*|method_vectorcall*|slot_*|do_call_core*|call_function*|"
	"function_code_fastcall*|pymain_*|Py_BytesMain|Py_RunMain|*PyRun_*|pyrun_*|run_mod*|"
	"run_eval_code_obj*|pythread_wrapper|thread_run|t_bootstrap|main";

static const struct {
	const char *functions, *file;
} python_plumbing[] = {
	{ "*_bootstrap|*_bootstrap_inner|run|Thread.run", "*/threading.py" },
	{ "run|BaseProcess.run", "*/multiprocessing/process.py" },
	{ "*", "*/runpy.py|<frozen runpy>|<frozen importlib*" },
	{ "*_call_impl|*.inner", "*/torch/nn/modules/module.py" },
	{ "*wrapper|*decorate_context", "*/torch/*" },
};
// clang-format on

static bool matches(const char *patterns, const char *text)
{
	for (size_t len; *patterns; patterns += len + !!patterns[len]) {
		char pattern[64];

		len = strcspn(patterns, "|");
		/* Most patterns fail on their first letter. */
		if (*patterns != *text && *patterns != '*' && *patterns != '[')
			continue;
		*(char *)mempcpy(pattern, patterns, MIN(len, sizeof(pattern) - 1)) = '\0';
		if (!fnmatch(pattern, text, 0))
			return true;
	}
	return false;
}

static void find_communication(const struct frame *frame, struct frame_role *role)
{
	for (size_t i = 0; i < ARRAY_SIZE(communication); i++) {
		const char *file = communication[i].file;

		if (!!file != (frame->kind == FRAME_PYTHON) ||
		    (file && !matches(file, frame->file)) ||
		    !matches(communication[i].functions, frame->function))
			continue;
		role->comm = communication[i].comm;
		role->never_polls = communication[i].never_polls;
		role->operation = communication[i].operation ?:
					  frame->function + starts_with(frame->function, "PMPI_");
		role->serves_job = role->comm > COMM_DEVICE;
		return;
	}
}

static void judge_python(const struct frame *frame, struct frame_role *role)
{
	if (matches("*/site-packages/*|*/dist-packages/*", frame->file))
		role->origin = CODE_PYTHON_PACKAGE;
	else if (matches("*/lib/python3*|*/lib64/python3*|<frozen *", frame->file))
		role->origin = CODE_PYTHON_STANDARD;
	else
		role->origin = CODE_USER_PYTHON;
	role->starts_child = ends_with(frame->function, "_bootstrap") &&
			     ends_with(frame->file, "/multiprocessing/process.py");
	role->is_plumbing = role->starts_child;
	for (size_t i = 0; i < ARRAY_SIZE(python_plumbing); i++)
		role->is_plumbing |= matches(python_plumbing[i].file, frame->file) &&
				     matches(python_plumbing[i].functions, frame->function);
}

static void judge_native(const struct frame *frame, struct frame_role *role)
{
	const char *function = frame->function;

	role->is_interpreter = matches("python*|libpython*", path_basename(frame->module)) ||
			       starts_with(function, "_PyEval_");
	role->is_plumbing =
		matches(native_plumbing, function) ||
		(role->is_interpreter && (!*function || matches(interpreter_plumbing, function))) ||
		(!*function &&
		 matches("libc.so*|libc-*|libstdc++*|libffi*", path_basename(frame->module)));
	role->serves_job |= matches(job_services, function);
	if (!role->is_interpreter && !role->is_plumbing && !role->comm && *frame->module &&
	    !matches("[[]*|*/lib/*|*/lib64/*", frame->module))
		role->origin = CODE_USER_NATIVE;
}

struct frame_role frame_role_of(const struct frame *frame)
{
	struct frame_role role = {};

	if (frame->kind == FRAME_KERNEL) {
		role.freezes = matches(freezers, frame->function);
		role.is_plumbing = matches(kernel_plumbing, frame->function);
	} else if (frame->kind != FRAME_CUT) {
		find_communication(frame, &role);
		(frame->kind == FRAME_PYTHON ? judge_python : judge_native)(frame, &role);
	}
	return role;
}
