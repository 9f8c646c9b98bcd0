/* A task is one piece of queued work; the API calls it an event.
 *
 * Each buffer keeps its tasks' uses in the order of submission. A use is granted once nothing before it
 * conflicts with it, and a task is due once all of its uses are. Then it fails with a buffer's mark, or goes
 * to the pool, to a device's queue or to a thread for host functions.
 *
 * A host function is one task, which holds its arguments. What it queues are its steps: tasks that are
 * ordered among themselves alone, and that the rest of the VM sees only through it. */
#ifndef VM_SCHED_TASK_H
#define VM_SCHED_TASK_H

#include "bytecode/code.h"
#include "vm/output/text.h"
#include "vm/sched/failure.h"

typedef struct vm_call vm_call;
typedef struct vm_lines vm_lines;

enum { VM_MAX_PATTERN = 32 };

/* The unfinished uses of a buffer. */
typedef struct vm_order {
    vm_list uses;
    vm_failure *mark;
} vm_order;

typedef struct vm_use {
    vm_link link; /* in `order` */
    vm_task *task;
    kvm_buffer *buffer;
    vm_order *order;
    bool writes;
    bool replaces; /* it writes every byte and reads none, so needs no contents and clears a mark */
    bool granted;
    uint64_t batch; /* a batch that holds this use's task, and that of every use before it */
} vm_use;

typedef enum vm_task_kind {
    VM_LAUNCH,
    VM_TRANSFER, /* an upload, download, copy or fill */
    VM_CALL,
    VM_TOUCH, /* does nothing but bring its buffers to the host */
    VM_SYNC
} vm_task_kind;

typedef enum vm_task_state {
    VM_BLOCKED,
    VM_READY,
    VM_RUNNING,
    VM_FINISHED, /* its buffers are free, but its output has yet to appear */
    VM_ENDED
} vm_task_state;

/* A launch, or one of its stages. The `memory` of each array argument is filled in just before it runs. */
typedef struct vm_launch {
    kvm_job job;
    vm_task *task;
    uint32_t arg_count;
    bool *is_in_scratch; /* for each argument of a stage; else NULL */
    kvm_kernel_arg *args;
    kvm_buffer **buffers; /* for each parameter; NULL for a scalar */
    vm_lines *lines;      /* NULL if nothing will be printed */
} vm_launch;

typedef struct vm_transfer {
    kvm_command_kind kind;
    uint32_t pattern_size;
    kvm_buffer *to, *from;
    uint64_t to_offset, from_offset, size;
    void *host;
    unsigned char pattern[VM_MAX_PATTERN];
} vm_transfer;

/* See claims.h. Each has a cache line to itself. */
typedef struct vm_partition {
    char gap[VM_CACHE_LINE - sizeof(atomic_uint_least64_t)];
    atomic_uint_least64_t claimed;
} vm_partition;

struct kvm_event {
    kvm_vm *vm;
    uint64_t id;          /* a step has its host function's */
    uint64_t step_number; /* rises from step to step */
    uint32_t references;
    uint32_t blockers; /* uses that are not granted, and buffers that are on their way */
    uint32_t stop;     /* atomic: it was cancelled, or part of it has failed */
    vm_task_kind kind;
    vm_task_state state;
    bool cancelled;
    bool awaited;    /* its progress is to be announced */
    bool has_handle; /* the host program holds its event */
    bool skips_wait; /* for room in the queue: it has waited, or is a tape's copy for work that has */
    bool may_print;
    bool ignores_marks;
    bool clears_marks; /* a touch that does so, as other writers always do */
    bool fetching;     /* a buffer is on its way from another device */
    bool retired;      /* it has left the unfinished ones */
    bool needs_room;   /* for scratch, under a memory limit: a later array must not take it first */

    vm_link in_sequence; /* the VM's unfinished tasks, or a host function's steps */
    vm_link in_stage;    /* the one list that it waits in: due, ready, fetching or notices */
    vm_link in_device;   /* a device's backlog */
    vm_link in_printers;

    const kvm_function *function; /* its module is retained */
    kvm_device *device;           /* where it runs; NULL for the host */
    vm_call *parent;              /* for a step */
    bc_loc origin;                /* a step's line */
    const char *caller_file;      /* of a launch that is no step, with the next; borrowed */
    uint32_t caller_line;
    const uint64_t *numbers; /* from the options, with the next; borrowed until it is submitted */
    size_t number_count;
    vm_failure *failure;
    vm_text output;
    vm_text epilogue; /* what the host function printed between this step and the next */
    uint64_t start_ns;
    uint64_t dropped_bytes; /* of arrays that the host function dropped between this step and the next */

    void (*on_end)(void *user, const kvm_error *error);
    void *on_end_user;
    bool has_pipe;
    int pipe[2];

    /* What runs in a launch's place, if there are any; see bytecode/transform/stages.h. */
    vm_launch *stages;
    uint64_t scratch_size;
    uint32_t stage_count;

    /* In the pool: */
    uint32_t stage;      /* the one that is running */
    kvm_buffer *scratch; /* of the stages */
    uint64_t
        most_chunks; /* that are worth a claim each; 1 if it is quicker run than handed to another thread */
    kvm_plan plan;
    atomic_uint_least64_t claimed; /* pieces, if it has no partitions */
    vm_partition *partitions;
    uint32_t partition_count;
    uint64_t partitions_chosen; /* a bit for each that a thread has started in */
    atomic_uint_least64_t done; /* pieces; progress.c says what it holds in a queue */
    uint32_t runners;
    bool is_finishing; /* the first plan's pieces have all run */
    bool on_offer;     /* it is in the ready list */

    uint32_t use_count;
    vm_use *uses;
    union {
        vm_launch launch;
        vm_transfer transfer;
        vm_call *call;
    };
};

/* NOLINTNEXTLINE(bugprone-macro-parentheses): `use` is declared */
#define VM_EACH_USE(use, task) for (vm_use *use = (task)->uses; use < (task)->uses + (task)->use_count; use++)

/* ---- Before submission; these need no lock ---- */

/* A task with one reference and room for `max_uses`, or NULL. `*extra` gets `extra_size` zeroed bytes. */
vm_task *vm_task_new(kvm_vm *vm, vm_task_kind kind, size_t max_uses, size_t extra_size, void **extra);

/* A task has one use for each buffer, however often it names it. */
void vm_task_use(vm_task *task, kvm_buffer *buffer, bool writes, bool replaces);

/* Frees a task that was never submitted. Accepts NULL. */
void vm_task_discard(vm_task *task);

/* Enters the VM and submits, taking the task; then gives its event, or else waits for it if `waits`. */
kvm_status vm_task_run(vm_task *task, bool waits, kvm_event **event, kvm_error *error);
/* The same for a tape's own work, which no tape is to record. */
kvm_status vm_task_run_unrecorded(vm_task *task, bool waits, kvm_event **event, kvm_error *error);

static inline vm_launch *vm_task_stage(vm_task *launch, uint32_t stage) {
    return launch->stages ? &launch->stages[stage] : &launch->launch;
}

/* Under the lock. The store is atomic for those who read without it. */
static inline void vm_set_queued(kvm_vm *vm, uint32_t count) {
    __atomic_store_n(&vm->queued, count, __ATOMIC_RELAXED);
}

static inline bool vm_task_is_stopped(const vm_task *task) {
    return __atomic_load_n(&task->stop, __ATOMIC_RELAXED);
}

/* Whether it is sure to take well under a millisecond: too little for anyone to look at its progress. */
static inline bool vm_task_is_short(const vm_task *task) {
    enum { MOST_CHUNKS = 128 };
    return task->most_chunks <= MOST_CHUNKS;
}

/* ---- Locked ---- */

/* Waits for room in the queue, and checks that no buffer is mapped. May let go of the lock. */
kvm_status vm_task_admit(vm_task *task, kvm_error *error);

/* Queues the task. The scheduler takes one of its references. */
void vm_task_submit(vm_task *task);

/* Runs a task that has just been submitted here and now, if it is due and sure to be brief. May let go of the
 * lock. */
void vm_task_run_inline(vm_task *task);

/* Removes one blocker. */
void vm_task_unblock(vm_task *task);

/* Keeps the first error that a task meets, and stops the rest of it. */
void vm_task_fail(vm_task *task, kvm_status status, const kvm_error *error);

/* The same with another task's failure, so that the two are reported as one. */
void vm_task_share_failure(vm_task *task, vm_failure *failure);

/* Gives the task the first mark of its buffers, if there is one. Its uses must be granted. */
bool vm_task_inherit_mark(vm_task *task);

void vm_task_cancel(vm_task *task);

/* Takes back a ready task that has been stopped, so that it need not wait for a thread only to end. */
void vm_task_unqueue(vm_task *task);

/* The task has run, or never will: frees its buffers for the next. For a launch that has printed, lets go of
 * the lock. */
void vm_task_finish(vm_task *task);

/* Lets the host program see that a finished task has ended. */
void vm_task_publish(vm_task *task);

/* Makes its descriptor readable. */
void vm_task_signal_pipe(vm_task *task);

/* An ended task's status, which now counts as collected. */
kvm_status vm_task_collect(vm_task *task, kvm_error *error);

void vm_task_release(vm_task *task);

/* Follows up all that has happened: moves due tasks on, and, unless this thread is inside one, runs
 * callbacks. Whoever changes a task calls this before long. May let go of the lock. */
void vm_run_scheduler(kvm_vm *vm);

#endif
