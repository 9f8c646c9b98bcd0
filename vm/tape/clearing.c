/* Putting off a stage that only zeroes part of an adjoint, in the hope that the next work on that adjoint
 * does it in passing (bytecode/gradient/clearing.h). One stage waits at a time. */
#include "vm/tape/sweep.h"

void vm_settle_clearing(vm_sweep *s, const kvm_buffer *adjoint) {
    vm_clearing due = s->clearing;
    if (!due.kernel || due.array.as.array.buffer != adjoint) return;
    s->clearing.kernel = NULL;
    vm_sweep_launch(s, due.kernel, due.threads, &due.array, due.origin);
}

void vm_put_off_clearing(vm_sweep *s, const vm_clearing *clearing) {
    vm_settle_clearing(s, s->clearing.array.as.array.buffer);
    s->clearing = *clearing;
}

void vm_forget_clearing(vm_sweep *s, const kvm_buffer *adjoint) {
    if (s->clearing.array.as.array.buffer == adjoint) s->clearing.kernel = NULL;
}

/* The parameter that is the same view as the waiting stage's, if no other has that buffer; or BC_NONE. */
static uint32_t find_viewer(const vm_sweep *s, const vm_tape_entry *entry, uint64_t params) {
    const kvm_value *array = &s->clearing.array;
    uint32_t found = BC_NONE;
    EACH_BIT (p, params) {
        kvm_type type = entry->launch->kernel->code->params.at[p].type;
        if (!type.rank) continue;
        const vm_tape_use *use = vm_entry_use(s->tape, entry, entry->launch->args[p].use);
        if (s->storages.at[use->storage].adjoint != array->as.array.buffer) continue;
        if (found != BC_NONE || !bc_same_shape(type, array->type) || use->offset != array->as.array.offset ||
            memcmp(entry->launch->args[p].shape, array->as.array.shape, type.rank * sizeof(uint32_t)) != 0)
            return BC_NONE;
        found = (uint32_t)p;
    }
    return found;
}

void vm_offer_clearing(vm_sweep *s, bc_arena *scratch, const vm_tape_entry *entry,
                       const vm_swept_entry *swept, bc_adjoint_stages *stages) {
    const bc_adjoint *adjoint = swept->adjoint->adjoint;
    uint32_t param = s->clearing.kernel ? find_viewer(s, entry, adjoint->adjoints) : BC_NONE;
    if (param != BC_NONE && swept->inputs >> param & 1 &&
        bc_absorb_clearing(scratch, adjoint, stages, param, &s->clearing.box))
        s->clearing.kernel = NULL;
}
