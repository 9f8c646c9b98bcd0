/* Runs workgroups one after another. Their threads take turns of uneven length, and wait for each other only
 * at barriers and warp instructions. */
#include "bytecode/eval.h"
#include "bytecode/support/error.h"
#include "tests/gpu_model/model.h"

enum { GARBAGE = 0xa5, WARP = BC_WARP_SIZE };

typedef struct model_array {
    char *data;
    uint64_t bytes;
} model_array;

typedef enum thread_state { READY, WAITING, RETURNED } thread_state;

typedef struct thread {
    thread_state state;
    uint32_t next;
    uint64_t iterations;
    uint64_t *values;
} thread;

typedef struct machine {
    const model_dispatch *d;
    const bc_code *code;
    bc_arena *arena;
    kvm_error *error;
    const uint32_t *partners;
    uint32_t *slots, slot_count; /* for each value, its place in a thread's `values`, from 1 */
    uint64_t *first_values;
    BC_LIST(bc_ref) builtins, own_arrays;
    model_array *arrays; /* for each slot; of a local array, the first thread's */
    thread *threads;
    uint32_t thread_count, turns;
} machine;

static _Noreturn void refuse(const machine *m, const bc_inst *inst, const char *objection) {
    bc_fail(m->error, KVM_ERROR_DEVICE, "the GPU code of '%s' has %s: '%s', from line %u",
            m->d->kernel->function->name, objection, bc_ops[inst->op].mnemonic, inst->loc.line);
    bc_throw(m->arena, KVM_ERROR_DEVICE);
}

static inline void require(const machine *m, bool holds, const bc_inst *inst, const char *objection) {
    if (!holds) refuse(m, inst, objection);
}

static uint64_t operand(const machine *m, const thread *t, const bc_inst *inst, unsigned k) {
    return k < inst->src_count ? t->values[m->slots[inst->src[k]]] : 0;
}

static void give(const machine *m, thread *t, const bc_inst *inst, uint64_t bits) {
    if (inst->dst_count) t->values[m->slots[inst->dst[0]]] = bits;
}

static void access_memory(const machine *m, thread *t, const bc_inst *inst) {
    const bc_value *value = &m->code->values.at[inst->src[0]];
    model_array array = m->arrays[m->slots[inst->src[0]]];
    kvm_scalar type = value->type.scalar;
    uint64_t element = operand(m, t, inst, 1);
    require(m, element < array.bytes / bc_element_size(value->type), inst, "a stray access");
    require(m, (uintptr_t)array.data % bc_scalar_size(type) == 0, inst, "a misaligned access");
    if (value->kind == BC_LOCAL_ARRAY) array.data += array.bytes * (size_t)(t - m->threads);
    uint64_t index = element * value->type.components + bc_access_component(inst);
    uint64_t old = bc_load_scalar(type, array.data, index), last = operand(m, t, inst, inst->src_count - 1u);
    if (inst->op != BC_LOAD && inst->op != BC_ATOMIC_LOAD) {
        require(m, value->type.access != KVM_IN, inst, "a write to an input");
        bc_store_scalar(type, array.data, index,
                        bc_eval_atomic(inst->op, type, old, operand(m, t, inst, 2), last));
    }
    give(m, t, inst, old);
}

static void follow_flow(const machine *m, thread *t, uint32_t i) {
    const bc_inst *inst = &m->code->insts.at[i];
    bool holds = !inst->src_count || operand(m, t, inst, 0);
    uint32_t partner = m->partners[i];
    if (inst->op == BC_RETURN) t->state = RETURNED;
    if (inst->op == BC_ELSE || (inst->op == BC_IF && !holds)) t->next = partner + 1;
    if (inst->op == BC_BREAK && holds) t->next = m->partners[partner] + 1;
    if ((inst->op == BC_CONTINUE && holds) ||
        (inst->op == BC_END && m->code->insts.at[partner].op == BC_LOOP))
        t->next = partner;
    if (inst->op == BC_LOOP)
        require(m, ++t->iterations <= m->d->most_iterations, inst, "more loop iterations than it may");
}

static void take_turn(machine *m, thread *t) {
    for (uint32_t left = 1 + (++m->turns * 2654435761u >> 23); left && t->state == READY; left--) {
        if (t->next == m->code->insts.count) {
            t->state = RETURNED;
            return;
        }
        const bc_inst *inst = &m->code->insts.at[t->next++];
        if (bc_op_is(inst->op, BC_IS_PURE)) {
            const uint64_t operands[] = {operand(m, t, inst, 0), operand(m, t, inst, 1),
                                         operand(m, t, inst, 2)};
            const char *objection = NULL;
            give(m, t, inst, model_compute(m->d->kernel, m->d->target, inst, operands, &objection));
            require(m, !objection, inst, objection);
        } else if (bc_op_is(inst->op, BC_IS_FLOW)) {
            follow_flow(m, t, t->next - 1);
        } else if (bc_op_is(inst->op, BC_IS_ACCESS)) {
            access_memory(m, t, inst);
        } else if (inst->op != BC_FENCE) {
            t->state = WAITING;
        }
    }
}

static const bc_inst *waits_at(const machine *m, const thread *t) {
    return t->state == WAITING ? &m->code->insts.at[t->next - 1] : NULL;
}

static uint64_t warp_result(const machine *m, const bc_inst *inst, const thread *lanes, uint32_t members,
                            unsigned lane) {
    kvm_scalar type = bc_scalar_of(m->code, inst->src[0]);
    uint64_t own = operand(m, &lanes[lane], inst, 0), result = own,
             source = operand(m, &lanes[lane], inst, 1);
    if (inst->op == BC_WARP_SHFL) {
        require(m, source < WARP && (members >> source & 1), inst, "a shuffle from a lane that is no member");
        return operand(m, &lanes[source], inst, 0);
    }
    uint32_t ayes = 0, equal = 0;
    bc_op fold = inst->op == BC_WARP_ADD ? BC_ADD : inst->op == BC_WARP_MIN ? BC_MIN : BC_MAX;
    for (unsigned other = 0; other < WARP; other++) {
        if (!(members >> other & 1)) continue;
        uint64_t value = operand(m, &lanes[other], inst, 0);
        ayes |= (uint32_t)(value != 0) << other;
        equal |= (uint32_t)(value == own) << other;
        if (other != lane && inst->op >= BC_WARP_ADD) result = bc_eval(fold, type, type, result, value, 0);
    }
    switch (inst->op) {
    case BC_WARP_BALLOT: return ayes;
    case BC_WARP_ANY: return ayes != 0;
    case BC_WARP_ALL: return ayes == members;
    case BC_WARP_MATCH: return equal;
    default: return result;
    }
}

/* Returns whether the warp goes on. All of its lanes must be members. */
static bool meet_in_warp(const machine *m, thread *lanes, uint32_t width) {
    const bc_inst *inst = waits_at(m, lanes);
    if (!inst || !bc_op_is(inst->op, BC_IS_WARP)) return false;
    uint32_t members = UINT32_MAX >> (WARP - width);
    uint64_t results[WARP];
    for (unsigned lane = 0; lane < width; lane++)
        if (waits_at(m, &lanes[lane]) != inst) return false;
    require(m, width == WARP || !m->d->target->needs_whole_warps, inst, "a partial warp");
    for (unsigned lane = 0; lane < width; lane++) {
        require(m, operand(m, &lanes[lane], inst, inst->src_count - 1u) == members, inst,
                "a wrong member mask");
        results[lane] = warp_result(m, inst, lanes, members, lane);
    }
    for (unsigned lane = 0; lane < width; lane++) {
        give(m, &lanes[lane], inst, results[lane]);
        lanes[lane].state = READY;
    }
    return true;
}

/* No thread can go on by itself. Returns false if all have returned. */
static bool meet_in_block(const machine *m) {
    const bc_inst *inst = NULL;
    uint32_t present = 0, ayes = 0;
    for (thread *t = m->threads; t < m->threads + m->thread_count; t++) {
        if (t->state == RETURNED) continue;
        if (!inst) inst = waits_at(m, t);
        require(m, bc_op_is(waits_at(m, t)->op, BC_IS_BLOCK), waits_at(m, t),
                "a warp instruction that some lanes miss");
        require(m, waits_at(m, t) == inst, inst, "threads at different barriers");
        present++;
        ayes += operand(m, t, inst, 0) != 0;
    }
    if (!inst) return false;
    require(m, present == m->thread_count || m->d->target->barriers_ignore_exits, inst,
            "a barrier that some threads miss");
    for (thread *t = m->threads; t < m->threads + m->thread_count; t++) {
        if (t->state == RETURNED) continue;
        give(m, t, inst, inst->op == BC_BLOCK_ALL ? ayes == present : ayes != 0);
        t->state = READY;
    }
    return true;
}

static void start_workgroup(machine *m, const uint32_t group[3]) {
    const uint32_t *size = m->d->kernel->interface->workgroup;
    BC_EACH (const bc_ref, ref, m->own_arrays) {
        model_array array = m->arrays[m->slots[*ref]];
        memset(array.data, GARBAGE,
               array.bytes * (m->code->values.at[*ref].kind == BC_LOCAL_ARRAY ? m->thread_count : 1));
    }
    for (uint32_t n = 0; n < m->thread_count; n++) {
        const uint32_t id[] = {n % size[0], n / size[0] % size[1], n / size[0] / size[1]};
        thread *t = &m->threads[n];
        *t = (thread){.values = t->values};
        memcpy(t->values, m->first_values, (m->slot_count + 1) * sizeof *t->values);
        BC_EACH (const bc_ref, ref, m->builtins) {
            const bc_value *builtin = &m->code->values.at[*ref];
            for (unsigned axis = 0; axis < 3; axis++)
                if (builtin->component == axis + 1)
                    t->values[m->slots[*ref]] = builtin->bits == BC_LID ? id[axis] : group[axis];
        }
    }
}

static void run_workgroup(machine *m) {
    for (bool moved = true, backwards = false; moved || meet_in_block(m); backwards = !backwards) {
        moved = false;
        for (uint32_t n = 0; n < m->thread_count; n++) {
            thread *t = &m->threads[backwards ? m->thread_count - 1 - n : n];
            moved |= t->state == READY;
            take_turn(m, t);
        }
        for (uint32_t n = 0; n < m->thread_count; n += WARP)
            moved |= meet_in_warp(m, &m->threads[n], m->thread_count - n < WARP ? m->thread_count - n : WARP);
    }
}

static void place_value(machine *m, bc_ref ref) {
    if (m->slots[ref]) return;
    const bc_value *value = &m->code->values.at[ref];
    uint32_t slot = m->slots[ref] = ++m->slot_count;
    m->first_values[slot] =
        value->kind == BC_CONSTANT ? value->bits : 0xa5a5a5a5a5a5a5a5 & bc_type_mask(value->type.scalar);
    if (value->kind == BC_BUILTIN) BC_PUSH(m->arena, m->builtins, ref);
    if (value->kind == BC_TABLE) {
        const bc_table *table = &m->d->kernel->module->tables.at[value->bits];
        m->arrays[slot] = (model_array){(char *)table->data, table->size};
    } else if (value->kind == BC_SHARED_ARRAY || value->kind == BC_LOCAL_ARRAY) {
        uint64_t bytes = value->bits * bc_element_size(value->type);
        m->arrays[slot] = (model_array){
            bc_alloc(m->arena, value->kind == BC_LOCAL_ARRAY ? m->thread_count : 1, bytes), bytes};
        BC_PUSH(m->arena, m->own_arrays, ref);
    }
}

/* For each register that is assigned once and read only before the next flow instruction, its last reader. */
static const uint32_t *find_last_readers(const machine *m) {
    const bc_code *code = m->code;
    const uint32_t *assignments = bc_find_assignments(m->arena, code);
    uint32_t *readers = BC_NEW(m->arena, uint32_t, code->values.count);
    for (uint32_t i = 0, straight_from = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        for (unsigned k = 0; k < inst->src_count; k++) {
            uint32_t assigned = assignments[inst->src[k]], *reader = &readers[inst->src[k]];
            *reader = *reader != BC_NONE && assigned >= straight_from && assigned < i ? i : BC_NONE;
        }
        if (bc_op_is(inst->op, BC_IS_FLOW)) straight_from = i;
    }
    return readers;
}

/* Such registers share slots, or else a large kernel would take megabytes for each thread. */
static void place_operands(machine *m) {
    const uint32_t *last_readers = find_last_readers(m);
    BC_LIST(uint32_t) spare = {0};
    for (uint32_t i = 0; i < m->code->insts.count; i++) {
        const bc_inst *inst = &m->code->insts.at[i];
        for (unsigned k = 0; k < inst->src_count; k++) place_value(m, inst->src[k]);
        if (!inst->dst_count) continue;
        bc_ref result = inst->dst[0];
        if (spare.count && last_readers[result] && last_readers[result] != BC_NONE)
            m->slots[result] = spare.at[--spare.count];
        place_value(m, result);
        for (unsigned k = 0; k < inst->src_count; k++) {
            bool repeated = false;
            for (unsigned j = 0; j < k; j++) repeated |= inst->src[j] == inst->src[k];
            if (last_readers[inst->src[k]] == i && !repeated)
                BC_PUSH(m->arena, spare, m->slots[inst->src[k]]);
        }
    }
}

static void place_values(machine *m) {
    const bc_gpu_input *inputs = bc_gpu_inputs(m->d->kernel->interface);
    for (uint32_t k = 0; k < m->code->params.count; k++) {
        uint32_t slot = m->slots[m->code->params.at[k]] = ++m->slot_count;
        memcpy(&m->first_values[slot], (const char *)m->d->arguments + inputs[k].offset, inputs[k].size);
        if (!bc_gpu_is_array(inputs[k].kind)) continue;
        m->arrays[slot].bytes = m->d->array_bytes[k];
        memcpy(&m->arrays[slot].data, &m->first_values[slot], sizeof(char *));
    }
    place_operands(m);
}

void model_run(bc_arena *arena, const model_dispatch *dispatch, kvm_error *error) {
    const bc_code *code = &dispatch->kernel->code;
    const uint32_t *size = dispatch->kernel->interface->workgroup, *grid = dispatch->grid;
    bc_arena *scratch = bc_arena_child(arena);
    machine m = {.d = dispatch,
                 .code = code,
                 .arena = scratch,
                 .error = error,
                 .partners = bc_partners(scratch, code),
                 .slots = BC_NEW(scratch, uint32_t, code->values.count),
                 .first_values = BC_NEW(scratch, uint64_t, code->values.count + 1),
                 .arrays = BC_NEW(scratch, model_array, code->values.count + 1),
                 .thread_count = size[0] * size[1] * size[2]};
    place_values(&m);
    m.threads = BC_NEW(scratch, thread, m.thread_count);
    for (uint32_t n = 0; n < m.thread_count; n++)
        m.threads[n].values = BC_NEW(scratch, uint64_t, m.slot_count + 1);
    for (uint32_t n = grid[0] * grid[1] * grid[2]; n--;) {
        start_workgroup(&m, (const uint32_t[]){n % grid[0], n / grid[0] % grid[1], n / grid[0] / grid[1]});
        run_workgroup(&m);
    }
    bc_arena_free(scratch);
}
