/* Arrays that a kernel only updates with one atomic operation, whose order and grouping cannot matter. No
 * thread can tell when such updates land, so they gather in the frame. */
#include "bytecode/eval.h"
#include "exec_cpu/interp/compiler.h"
#include "exec_cpu/interp/handlers.h"

void cpu_find_tallies(cpu_compiler *c) {
    typedef const bc_inst *access;
    access *first = BC_NEW(c->scratch, access, c->code->values.count);
    bool *is_otherwise_used = BC_NEW(c->scratch, bool, c->code->values.count);
    BC_EACH (const bc_inst, inst, c->code->insts) {
        if (!bc_op_is(inst->op, BC_IS_ACCESS)) continue;
        bc_ref array = inst->src[0];
        if (!first[array]) first[array] = inst;
        is_otherwise_used[array] |= inst->op != first[array]->op || !bc_is_order_free(c->code, inst);
    }
    BC_EACH (const bc_ref, param, c->code->params) {
        if (!first[*param] || is_otherwise_used[*param]) continue;
        cpu_tally tally = {c->offsets[*param], cpu_reserve(c, TALLY_BYTES),
                           bc_find_param(c->program->kernel, *param).param, first[*param]->op};
        BC_PUSH(c->arena, c->program->tallies, tally);
    }
}

static kvm_type type_of(const cpu_batch *batch, const cpu_tally *tally) {
    return batch->program->kernel->function->params.at[tally->param].type;
}

void cpu_open_tallies(cpu_batch *batch) {
    BC_EACH (const cpu_tally, tally, batch->program->tallies) {
        cpu_array *array = (cpu_array *)(batch->frame + tally->array);
        kvm_type type = type_of(batch, tally);
        uint64_t size = array->count * bc_element_size(type);
        if (!size || size > TALLY_BYTES) continue;
        *array = (cpu_array){batch->frame + tally->totals, array->count, true};
        bc_store_scalar(type.scalar, array->data, 0,
                        bc_identity(bc_atomic_operation(tally->op), type.scalar));
        for (uint64_t done = bc_scalar_size(type.scalar); done < size; done *= 2)
            memcpy(array->data + done, array->data, done < size - done ? done : size - done);
    }
}

void cpu_close_tallies(cpu_batch *batch) {
    BC_EACH (const cpu_tally, tally, batch->program->tallies) {
        const cpu_array *own = (const cpu_array *)(batch->frame + tally->array);
        if (!own->is_private) continue;
        kvm_type type = type_of(batch, tally);
        kvm_region region = batch->job->args[tally->param].array;
        uint64_t nothing = bc_identity(bc_atomic_operation(tally->op), type.scalar);
        size_t size = bc_scalar_size(type.scalar);
        for (uint64_t k = 0; k < own->count * type.components; k++) {
            uint64_t total = size == 8 ? ((const uint64_t *)own->data)[k] : ((const uint32_t *)own->data)[k];
            if (total != nothing)
                cpu_update(tally->op, type.scalar, (char *)region.memory + region.offset + k * size, total);
        }
    }
}
