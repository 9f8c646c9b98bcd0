/* The VM's own state, its lock and its lifetime.
 *
 * One lock guards the scheduler: every task, every list here, and each buffer's order and replicas. It is
 * never held across a callback, a kernel or a call to an executor. A function in vm/ that takes a task or
 * is declared under "Locked" wants it held, and may let go of it meanwhile only where it says so. */
#ifndef VM_VM_H
#define VM_VM_H

#include "bytecode/settings.h"
#include "vm/support/list.h"
#include "vm/support/memory.h"
#include "vm/support/process.h"

#include <kvmrt/executor.h>
#include <stdatomic.h>
#include <uv.h>

typedef struct kvm_event vm_task;
typedef struct vm_cache vm_cache;
typedef struct vm_failure vm_failure;

/* Threads that share one kind of work, and sleep while there is none. */
typedef struct vm_workers {
    uv_cond_t wake_up;
    uint32_t size, sleeping;
    uint32_t wake_ups; /* wake-ups that no sleeper has answered yet */
} vm_workers;

/* See sched/pool.c. */
typedef struct vm_pool {
    vm_workers workers;
    vm_list ready;       /* tasks with pieces to claim */
    vm_list spare, busy; /* workbenches */
    uint32_t running;    /* threads inside a task */
    uint32_t watching;   /* threads that are awake, and will look at `ready` unasked */
    unsigned offer;      /* a copy of the VM's, on a line that no spinning thread reads */
} vm_pool;

/* The threads of host functions that nobody waits for. See host/call.c. */
typedef struct vm_callers {
    vm_workers workers;
    vm_list ready;
    uint32_t ready_count;
    uint32_t coming; /* threads that have been woken, and have yet to look at `ready` */
} vm_callers;

/* See output/timeline.c. */
enum { VM_SPAN_KINDS = KVM_SPAN_HOST + 1, VM_TRACKS_PER_KIND = 32 };
typedef struct vm_timeline {
    uint64_t origin_ns;
    atomic_bool is_paused;
    vm_list waiting;
    uint64_t recorded, delivered;
    bool delivering;
    uint32_t flushers;
    uint64_t track_ends[VM_SPAN_KINDS][VM_TRACKS_PER_KIND];
    uint32_t extra_tracks;
} vm_timeline;

/* See tape/hooks.h. */
typedef struct vm_tapes {
    atomic_bool is_recording;
    bool is_turn_taken;
    vm_list recording;    /* changes only in a turn */
    vm_task *call;        /* the host function that was last submitted in a turn, until the next */
    uint64_t last_number; /* that kvm_tape_note_number gave; changes only in a turn */
} vm_tapes;

struct kvm_vm {
    /* These never change. */
    kvm_vm_options options; /* with the defaults filled in */
    bc_settings settings;
    vm_cache *cache;
    vm_process process;

    uv_mutex_t drivers_lock; /* guards the next three; taken before `lock` */
    vm_list drivers;
    bool searched_path;
    vm_list devices;

    uv_mutex_t lock;
    uint64_t handles;   /* that the host program holds: the VM, modules, buffers and events */
    uint32_t api_calls; /* calls of the API in progress */
    bool released;      /* by the host program */
    bool silenced;      /* on_output and on_span are never called again */
    bool closing;       /* its threads are to end */
    vm_list threads;
    vm_list callbacks; /* the threads that are inside one */

    uint64_t last_id, last_step, last_batch;
    vm_list unfinished;    /* in order of submission, until their callbacks have returned */
    uint32_t queued;       /* those that have not ended; see `vm_set_queued` */
    uint32_t needing_room; /* of those, the launches that have `needs_room` */
    uint32_t wake_below;   /* a submitter waits for `queued` to fall below this */
    vm_list due;           /* tasks whose turn has come */
    vm_list printers;      /* tasks that may print, in order */
    vm_task *printing;     /* the one whose output is being delivered */
    vm_list notices;       /* ended tasks whose callbacks have yet to run */
    vm_list dead_buffers, dead_modules;
    vm_list uncollected;   /* failures, in order of submission */
    vm_failure *no_memory; /* stands in for one that cannot be allocated */
    uint64_t buffer_bytes, machine_bytes;
    uint64_t released_bytes; /* of buffers that only queued work keeps alive */
    uint64_t scratch_bytes;  /* the part of `buffer_bytes` that is scratch */
    vm_list idle_scratch;    /* the longest idle first */

    uv_cond_t changed; /* for every thread in vm_await */
    uint32_t sleepers;

    vm_pool pool;
    vm_callers callers;
    vm_timeline timeline;
    vm_tapes tapes;
    atomic_uint_least64_t buffer_count; /* of all that have been made */

    /* Spinning threads read these without the lock, so they have a cache line to themselves. */
    char gap_before[VM_CACHE_LINE];
    atomic_uint news;      /* rises when a waiter should look again */
    atomic_uint offer;     /* odd while the pool has work for another thread; rises with each change */
    atomic_bool is_urgent; /* that work is known to be worth sharing */
    char gap_after[VM_CACHE_LINE];
};

void vm_lock(kvm_vm *vm);
/* First wakes the threads that ready work needs. */
void vm_unlock(kvm_vm *vm);

/* What every call of the API starts with. `vm` is NULL if the handle called `what` was. */
kvm_status vm_check_handle(const kvm_vm *vm, const char *what, kvm_error *error);
#define VM_OF(handle) ((handle) ? (handle)->vm : NULL)

/* A call of the API takes the lock with the first. The second runs the scheduler, unlocks, and frees the VM
 * if nothing is left of it. */
void vm_enter(kvm_vm *vm);
void vm_leave(kvm_vm *vm);

/* ---- Locked ---- */

/* The lock is let go between these two. */
typedef struct vm_callback {
    vm_link link;
    uv_thread_t thread;
} vm_callback;
void vm_callback_begin(kvm_vm *vm, vm_callback *callback);
void vm_callback_end(kvm_vm *vm, vm_callback *callback);

bool vm_in_callback(const kvm_vm *vm);
/* KVM_ERROR_STATE in a callback. */
kvm_status vm_check_may_wait(const kvm_vm *vm, kvm_error *error);

/* Frees the VM, lock and all, and returns true, if nothing can reach it any more. */
bool vm_close_if_abandoned(kvm_vm *vm);

#endif
