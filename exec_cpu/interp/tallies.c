/* Arrays that a kernel only updates with one atomic operation, whose order and grouping cannot matter. No
 * thread can tell when such updates land, so they gather in the frame. */
#include "bytecode/eval.h"
#include "exec_cpu/interp/frame.h"
#include "exec_cpu/interp/handlers.h"

typedef struct usage {
    bc_op op; /* of its first access; NOP if it has none */
    bool is_otherwise_used, repeats;
} usage;

static const usage *find_usages(bc_arena *arena, const bc_code *code) {
    usage *usages = BC_NEW(arena, usage, code->values.count);
    for (bc_ref v = 0; v < code->values.count; v++) usages[v].op = BC_NOP;
    const uint32_t *partners = bc_partners(arena, code);
    for (uint32_t i = 0, loop_end = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        if (inst->op == BC_LOOP && i >= loop_end) loop_end = partners[i];
        if (!bc_op_is(inst->op, BC_IS_ACCESS)) continue;
        usage *u = &usages[inst->src[0]];
        if (u->op == BC_NOP) u->op = inst->op;
        u->is_otherwise_used |= inst->op != u->op || !bc_is_order_free(code, inst);
        u->repeats |= i < loop_end;
    }
    return usages;
}

void cpu_find_tallies(cpu_program *program, const uint32_t *offsets) {
    const bc_code *code = &program->kernel->code;
    bc_arena *scratch = bc_arena_child(code->arena);
    const usage *usages = find_usages(scratch, code);
    BC_EACH (const bc_ref, param, code->params) {
        usage u = usages[*param];
        if (u.op == BC_NOP || u.is_otherwise_used) continue;
        cpu_tally tally = {offsets[*param], cpu_reserve(program, TALLY_BYTES),
                           bc_find_param(program->kernel, *param).param, u.op, u.repeats};
        BC_PUSH(code->arena, program->tallies, tally);
    }
    bc_arena_free(scratch);
}

static kvm_type type_of(const cpu_batch *batch, const cpu_tally *tally) {
    return batch->program->kernel->function->params.at[tally->param].type;
}

void cpu_open_tallies(cpu_batch *batch, uint64_t batches) {
    BC_EACH (const cpu_tally, tally, batch->program->tallies) {
        cpu_array *array = (cpu_array *)(batch->frame + tally->array);
        kvm_type type = type_of(batch, tally);
        uint64_t size = array->count * bc_element_size(type);
        if (!size || size > TALLY_BYTES || array->is_private) continue;
        /* Starting and landing each element costs about as much as one update saves. */
        if (!tally->repeats && batches <= array->count / batch->program->layout.lanes) continue;
        *array = (cpu_array){batch->frame + tally->totals, array->count, true, false};
        bc_store_scalar(type.scalar, array->data, 0,
                        bc_identity(bc_atomic_operation(tally->op), type.scalar));
        for (uint64_t done = bc_scalar_size(type.scalar); done < size; done *= 2)
            memcpy(array->data + done, array->data, done < size - done ? done : size - done);
    }
}

void cpu_close_tallies(cpu_batch *batch) {
    BC_EACH (const cpu_tally, tally, batch->program->tallies) {
        const cpu_array *own = (const cpu_array *)(batch->frame + tally->array);
        if (own->data != batch->frame + tally->totals) continue;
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
