/* A running host function. Only its own thread touches any of this, and nothing here wants the lock held.
 * A function that fails fills in the machine's error, to which the interpreter adds the place. */
#ifndef VM_HOST_MACHINE_H
#define VM_HOST_MACHINE_H

#include "vm/host/program.h"
#include "vm/sched/steps.h"

/* A buffer, and what the host may do to it without waiting. Arguments that share a buffer share one. */
typedef struct vm_storage {
    uint64_t references;
    kvm_buffer *buffer;
    bool can_load, can_store;
    char *bytes; /* the buffer's, while one of those is set */
    bool is_table;
    uint64_t remote_accesses; /* single scalars moved since queued work last wrote it */
    uint64_t local_cells;     /* while NaNs are checked, the scalars of a `local` array; else 0 */
    struct vm_nan *nans;      /* a note for each of those, once one has held a NaN */
} vm_storage;

typedef struct vm_array {
    uint64_t references;
    vm_storage *storage;
    uint64_t offset;
    kvm_type type;
    uint32_t shape[KVM_MAX_RANK];
} vm_array;

typedef union vm_slot {
    uint64_t bits;
    vm_array *array; /* a reference, or NULL before the first assignment */
} vm_slot;

/* The arguments or the results of a function, with one slot for each component. */
enum { VM_MAX_PASSED = BC_MAX_OPERANDS * KVM_MAX_COMPONENTS };

typedef struct vm_frame {
    const vm_program *program;
    const vm_op *at; /* the operation that is running; in a caller, its CALL */
    size_t base;     /* its first slot */
} vm_frame;

typedef struct vm_machine {
    kvm_vm *vm;
    kvm_module *module;
    vm_call *call;
    vm_frame *frames;
    size_t depth, frame_capacity;
    vm_slot *slots;
    size_t slot_count, slot_capacity;
    vm_array **tables;             /* each is made when it is first needed */
    vm_slot passed[VM_MAX_PASSED]; /* on their way into or out of a function; arrays are references */
    kvm_error error;

    struct vm_nan *nans; /* notes for the slots; NULL until there is a NaN */
    size_t nan_capacity;

    bool is_traced;                /* tapes are recording it */
    uint32_t node_count;           /* that it has made */
    uint32_t nodes[VM_MAX_PASSED]; /* the list of bytecode/gradient/host.h */
} vm_machine;

/* ---- interpret.c ---- */

/* Takes the arguments from `passed`, and on success leaves the results there. */
kvm_status vm_interpret(vm_machine *m, kvm_function *function);

/* Releases the arrays among the first `count` passed values, which match `params`. */
void vm_drop_passed(vm_machine *m, const bc_param *params, uint32_t count);

static inline unsigned vm_slots_of(kvm_type type) {
    return type.rank ? 1 : type.components;
}

static inline uint32_t vm_count_slots(const bc_param *params, uint32_t count) {
    uint32_t slots = 0;
    for (uint32_t i = 0; i < count; i++) slots += vm_slots_of(params[i].type);
    return slots;
}

/* ---- arrays.c ---- */

kvm_status vm_array_alloc(vm_machine *m, kvm_type type, const uint32_t *shape, vm_array **array);
/* An argument. `sibling` is NULL, or an array in the same buffer. */
kvm_status vm_array_view(vm_machine *m, const kvm_value *value, const vm_array *sibling, vm_array **array);
/* A view of row `index`, which must be in bounds. */
kvm_status vm_array_row(vm_machine *m, const vm_array *whole, uint32_t index, vm_array **array);
kvm_status vm_array_table(vm_machine *m, uint32_t table, vm_array **array);

static inline vm_array *vm_array_retain(vm_array *array) {
    if (array) array->references++;
    return array;
}

/* Only while its storage can be loaded. */
static inline char *vm_array_memory(const vm_array *array) {
    return array->storage->bytes + array->offset;
}

/* Accepts NULL. */
void vm_array_release(vm_machine *m, vm_array *array);

kvm_value vm_array_value(const vm_array *array);

/* Waits for the queued work that stands in the way of a load or a store. */
kvm_status vm_array_await(vm_machine *m, vm_array *array, bool to_store, bc_loc loc);

/* ---- trace.c: only for a call that is traced. A tape's failure is its own. ---- */

/* Before the function runs, and after it has succeeded. */
void vm_trace_start(vm_machine *m);
void vm_trace_end(vm_machine *m);

void vm_trace_hook(vm_machine *m, const bc_code *code, const bc_inst *inst, vm_slot *slots);
/* Before the launch is submitted. */
void vm_trace_launch(vm_machine *m, const bc_inst *inst, const vm_task *launch);

/* ---- nans.c: only for a call that is checked for NaNs ---- */

kvm_status vm_run_probe(vm_machine *m, const bc_inst *nop);
/* Before the atomic changes its element or its result. */
kvm_status vm_probe_atomic(vm_machine *m, const bc_inst *inst, uint64_t old, uint64_t updated);

/* ---- remote.c ---- */

/* Whether to leave the array on the device that has it, and move only the scalar that a load or store names.
 */
bool vm_array_stays_remote(vm_machine *m, const vm_array *array);
kvm_status vm_remote_load(vm_machine *m, const vm_array *array, uint64_t scalar, uint64_t *bits, bc_loc loc);
kvm_status vm_remote_store(vm_machine *m, const vm_array *array, uint64_t scalar, uint64_t bits, bc_loc loc);

/* ---- effects.c: each runs one instruction, whose operands number `slots` ---- */

kvm_status vm_host_launch(vm_machine *m, const bc_inst *inst, const vm_slot *slots);
/* For a CALL: queues the device's routine for the func, if it has one for these arguments. */
kvm_status vm_host_try_routine(vm_machine *m, const bc_inst *inst, const vm_slot *slots, bool *is_queued);
kvm_status vm_host_fill(vm_machine *m, const bc_inst *inst, const vm_slot *slots);
kvm_status vm_host_copy(vm_machine *m, const bc_inst *inst, const vm_slot *slots);
kvm_status vm_host_print(vm_machine *m, const bc_code *code, const bc_inst *inst, const vm_slot *slots);
kvm_status vm_host_sync(vm_machine *m);

/* Queues a step, which may be NULL for want of memory. */
kvm_status vm_host_submit(vm_machine *m, vm_task *step, bc_loc loc);

/* KVM_ERROR_CANCELLED once the call has been cancelled or a step has failed. */
kvm_status vm_host_check_stop(vm_machine *m);

#endif
