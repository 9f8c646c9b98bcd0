/* One call of kvm_tape_gradient: a sweep over the tape from its end to its start.
 *
 * A value is **varied** if it depends on an input, and **useful** if the loss depends on it. Work between the
 * two is **active**, and only that is differentiated. A value is **relevant** if active work depends on it in
 * any way, and only those are ever recomputed.
 *
 * A sweep changes neither the tape nor a buffer of the user's. Each buffer that it owns lies in one of the
 * slots below, so that it can be freed after a throw. Everything here runs under bc_try on its arena. */
#ifndef VM_TAPE_SWEEP_H
#define VM_TAPE_SWEEP_H

#include "bytecode/gradient/clearing.h"
#include "vm/tape/byte_sets.h"
#include "vm/tape/derivatives.h"
#include "vm/tape/tape.h"

enum { VM_MOST_IN_FLIGHT = 256 };

typedef struct vm_bytes {
    kvm_buffer *buffer;
    uint64_t offset, size;
} vm_bytes;

typedef struct vm_swept_storage {
    uint64_t size;
    vm_byte_set varied, useful;
    bool is_relevant, is_input;
    vm_byte_set bases;    /* where there has been one; see bytecode/gradient/gradient.h */
    uint8_t shown_planes; /* of those, by the work that the sweep has met on its way back */

    kvm_scalar scalar;    /* of its floats, once it has had an adjoint */
    kvm_buffer *adjoint;  /* NULL for zeros */
    char *adjoint_memory; /* while the host may use the adjoint without waiting */
    kvm_buffer *replayed; /* stands in for the buffer while a segment runs again */
} vm_swept_storage;

typedef struct vm_swept_entry {
    uint64_t inputs,
        outputs; /* of a launch, as in a bc_adjoint_request; otherwise `outputs` is 1 if active */
    const vm_adjoint *adjoint;
    const kvm_error *refusal; /* in its place, if the launch has none */
    bool is_relevant;
} vm_swept_entry;

/* An input or an output: a range of a storage, or some nodes. */
typedef struct vm_port {
    kvm_type type;
    uint32_t storage;
    uint64_t offset, size;
    const uint32_t *nodes;
    uint32_t start;     /* of an input array: the entry before which it is varied */
    kvm_buffer *result; /* of an input array */
} vm_port;

/* A backward stage that only zeroes a box of its argument. */
typedef struct vm_clearing {
    const kvm_function *kernel; /* NULL for none */
    uint32_t threads[3];
    kvm_value array;
    bc_box box;
    const vm_tape_launch *origin;
} vm_clearing;

typedef struct vm_sweep {
    const kvm_tape *tape;
    kvm_vm *vm;
    bc_arena *arena;
    kvm_error error;
    kvm_gradient_options options;

    BC_LIST(vm_port) outputs;
    BC_LIST(vm_port) inputs;
    vm_port **starts; /* the inputs, in the order of their `start` */

    BC_LIST(vm_swept_storage) storages; /* the tape's, and then those of ports that it never met */
    vm_swept_entry *entries;
    bool *is_relevant; /* for each use, as its entry starts */
    bool *is_varied;   /* for each node */
    double *adjoints;  /* likewise */

    BC_LIST(vm_snapshot *) recomputed; /* for each use of the segment at hand, if it has been run again */
    uint32_t first_recomputed;
    BC_LIST(kvm_buffer *) temporaries; /* of the entry at hand */
    kvm_buffer *zeros;                 /* only ever read */

    vm_clearing clearing; /* that has been put off */
    vm_spares spares;
    kvm_device *device; /* of the latest launch, or NULL */
    kvm_module *adders;
    kvm_event *in_flight[VM_MOST_IN_FLIGHT];
    uint64_t submitted, ended;
    uint64_t asked_ns; /* when `should_stop` was last called */
} vm_sweep;

static inline void vm_check(vm_sweep *s, kvm_status status) {
    if (status) bc_throw(s->arena, s->error.status = status);
}

/* ---- activity.c ---- */

/* Fills in `entries`, `is_relevant` and `is_varied`, or refuses. */
void vm_find_activity(vm_sweep *s);

/* Adds the place where a launch was queued to the sweep's error, and throws. */
_Noreturn void vm_fail_at_launch(vm_sweep *s, const vm_tape_launch *launch, kvm_status status);

/* ---- backward.c ---- */

/* Adds to the adjoint of an output. A seed without a buffer is a single 1. */
void vm_seed_array(vm_sweep *s, const vm_port *output, const kvm_value *seed);

/* Leaves the gradients in the inputs' `result`, and in `adjoints`. */
void vm_sweep_back(vm_sweep *s);

/* ---- clearing.c ---- */

void vm_put_off_clearing(vm_sweep *s, const vm_clearing *clearing);

/* The first comes before any other use of an adjoint's buffer, and the second before it is given away. */
void vm_settle_clearing(vm_sweep *s, const kvm_buffer *adjoint);
void vm_forget_clearing(vm_sweep *s, const kvm_buffer *adjoint);

/* Lets a launch's stages, which are about to run, take it over. */
void vm_offer_clearing(vm_sweep *s, bc_arena *scratch, const vm_tape_entry *entry,
                       const vm_swept_entry *swept, bc_adjoint_stages *stages);

/* ---- replay.c ---- */

/* For each segment, the later snapshots that running it again must reproduce. */
typedef BC_LIST(uint32_t) vm_witnesses;
const vm_witnesses *vm_find_witnesses(vm_sweep *s);

/* Recomputes the snapshots that the segment's adjoints read, unless the tape has them. */
void vm_replay(vm_sweep *s, uint32_t index, const vm_witnesses *witnesses);
/* Never throws. */
void vm_drop_recomputed(vm_sweep *s);

/* What a use of the segment at hand saw, for an adjoint that reads it. */
kvm_buffer *vm_snapshot_of(vm_sweep *s, const vm_tape_use *use);

/* ---- work.c: queueing work that no tape records ---- */

void vm_take_buffer(vm_sweep *s, kvm_buffer **slot, uint64_t size);
/* Empties the slot. Never throws. */
void vm_give_buffer(vm_sweep *s, kvm_buffer **slot);

/* A buffer that lives until vm_drop_temporaries, which never throws. */
kvm_buffer *vm_take_temporary(vm_sweep *s, uint64_t size);
void vm_drop_temporaries(vm_sweep *s);

/* At least so many zeros, to be read. They hold as long as a temporary. */
kvm_buffer *vm_zeros(vm_sweep *s, uint64_t size);

/* A NULL pattern is zeros, and so is a NULL buffer to copy from. */
void vm_sweep_fill(vm_sweep *s, vm_bytes to, const void *pattern, uint32_t pattern_size);
void vm_sweep_copy(vm_sweep *s, vm_bytes to, kvm_buffer *from, uint64_t from_offset);
/* Of f32 or f64. */
void vm_sweep_add(vm_sweep *s, kvm_scalar scalar, vm_bytes to, kvm_buffer *from, uint64_t from_offset);
/* It prints nothing. `origin` is the recorded launch that it stands for. */
void vm_sweep_launch(vm_sweep *s, const kvm_function *kernel, const uint32_t threads[3],
                     const kvm_value *args, const vm_tape_launch *origin);

/* These wait for all that has been queued. `to` must outlive a throw; and the memory that the second gives
 * holds until the next work on its buffer. */
void vm_read_bytes(vm_sweep *s, vm_bytes from, void *to);
char *vm_bring_to_host(vm_sweep *s, kvm_buffer *buffer);
void vm_await_work(vm_sweep *s);

/* Cancels what is in flight, and waits for it. Never throws. */
void vm_abandon_work(vm_sweep *s);

/* An argument of a recorded launch. An array has no buffer yet. */
kvm_value vm_recorded_argument(const vm_tape_launch *launch, uint32_t param);

#endif
