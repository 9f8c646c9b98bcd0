/* The frame of compiled code. It is laid out before there is any, so that a launch can leave room for it. */
#include "exec_cpu/interp/compiler.h"
#include "exec_cpu/native/native.h"

/* LLVM's time grows faster than the code does. */
enum { MOST_INSTS = 12000, MOST_SAVED_BYTES = 2 << 20 };

static bool is_barrier(const bc_inst *inst) {
    return bc_op_is(inst->op, BC_IS_BLOCK);
}

/* Which registers may hold a value across a barrier: those that more than one stretch mentions. A stretch
 * ends at a barrier, and at either end of a loop that holds one. */
static bool *find_saved(bc_arena *arena, const bc_code *code) {
    const uint32_t *partners = bc_partners(arena, code);
    uint32_t *barriers_before = BC_NEW(arena, uint32_t, code->insts.count + 1);
    for (uint32_t i = 0; i < code->insts.count; i++)
        barriers_before[i + 1] = barriers_before[i] + is_barrier(&code->insts.at[i]);
    uint32_t *stretches = BC_NEW(arena, uint32_t, code->values.count);
    bool *saved = BC_NEW(arena, bool, code->values.count);
    for (uint32_t i = 0, stretch = 1; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        for (unsigned k = 0; k < inst->src_count; k++)
            saved[inst->src[k]] |= stretches[inst->src[k]] && stretches[inst->src[k]] != stretch;
        bool bounds_loop =
            inst->op == BC_LOOP || (inst->op == BC_END && code->insts.at[partners[i]].op == BC_LOOP);
        stretch += is_barrier(inst) || (bounds_loop && barriers_before[i] != barriers_before[partners[i]]);
        for (unsigned k = 0; k < inst->dst_count; k++) {
            saved[inst->dst[k]] |= stretches[inst->dst[k]] && stretches[inst->dst[k]] != stretch;
            stretches[inst->dst[k]] = stretch;
        }
    }
    return saved;
}

static uint32_t add_input(cpu_compiler *c, cpu_input input, bool is_array) {
    input.offset =
        is_array ? cpu_reserve(c, sizeof(cpu_array)) : cpu_reserve_register(c, input.type, false).offset;
    BC_PUSH(c->arena, c->program->inputs, input);
    return input.offset;
}

static uint32_t place_input(cpu_compiler *c, bc_ref v) {
    const bc_kernel *kernel = c->program->kernel;
    const bc_value *value = &c->code->values.at[v];
    cpu_input input = {.type = value->type.scalar};
    switch ((bc_value_kind)value->kind) {
    case BC_CONSTANT: return 0;
    case BC_BUILTIN:
        if (value->bits != BC_GDIM) return 0;
        input.kind = CPU_INPUT_GDIM;
        input.detail = value->part - 1u;
        break;
    case BC_TABLE: {
        const bc_table *table = &kernel->module->tables.at[value->bits];
        input.kind = CPU_INPUT_TABLE;
        input.data = table->data;
        input.bits = table->size / bc_element_size(table->type);
        break;
    }
    case BC_SHARED_ARRAY:
    case BC_LOCAL_ARRAY:
        input.kind = CPU_INPUT_OWN_ARRAY;
        cpu_reserve(c, CPU_ARRAY_MARGIN);
        input.param = cpu_reserve_own_array(c, value);
        cpu_reserve(c, CPU_ARRAY_MARGIN);
        input.bits = value->bits;
        break;
    case BC_REGISTER: {
        bc_param_part part = bc_find_param(kernel, v);
        input.kind = value->type.rank ? CPU_INPUT_ARRAY : CPU_INPUT_SCALAR;
        input.param = part.param;
        input.detail = value->type.rank ? value->type.rank : part.component;
    }
    }
    return add_input(c, input, value->type.rank);
}

static bool place_values(cpu_compiler *c, uint32_t *places) {
    const uint32_t *uses = bc_count_uses(c->scratch, c->code);
    const uint32_t *assignments = bc_find_assignments(c->scratch, c->code);
    const bool *saved = find_saved(c->scratch, c->code);
    uint64_t saved_bytes = 0;
    for (bc_ref v = 0; v < c->code->values.count; v++) {
        if (uses[v] && assignments[v] == BC_NEVER_ASSIGNED) places[v] = place_input(c, v);
        if (!saved[v]) continue;
        uint32_t size = c->program->layout.lanes * (bc_is_64(bc_scalar_of(c->code, v)) ? 8 : 4);
        saved_bytes += size;
        if (saved_bytes > MOST_SAVED_BYTES) return false;
        places[v] = cpu_reserve(c, size);
    }
    return true;
}

static void place_the_rest(cpu_compiler *c, cpu_native_program *native) {
    uint32_t slots = CPU_FEWEST_SLOTS;
    for (uint32_t i = 0; i < c->code->insts.count; i++) {
        const bc_inst *inst = &c->code->insts.at[i];
        if (inst->src_count >= slots) slots = inst->src_count + 1u;
        if (inst->op == BC_LEN) native->lengths[i] = add_input(c, cpu_length_input(c, inst, 0), false);
        if (is_barrier(inst) && !native->collective)
            native->collective =
                cpu_reserve(c, (uint64_t)(CPU_SLOT_SCANS + c->program->layout.lanes / WARP) * CPU_SLOT_BYTES);
    }
    native->exchange = cpu_reserve(c, (uint64_t)slots * CPU_SLOT_BYTES);
    c->program->line_offset = cpu_reserve(c, c->program->line_size);
}

cpu_native_program *cpu_plan_native(const cpu_program *interpreted) {
    const bc_code *code = &interpreted->kernel->code;
    if (code->insts.count > MOST_INSTS) return NULL;
    cpu_native_program *native = BC_NEW(code->arena, cpu_native_program, 1);
    cpu_program *program = &native->program;
    *program = (cpu_program){.kernel = interpreted->kernel,
                             .isa = interpreted->isa,
                             .layout = interpreted->layout,
                             .line_size = interpreted->line_size};
    native->places = BC_NEW(code->arena, uint32_t, code->values.count);
    native->lengths = BC_NEW(code->arena, uint32_t, code->insts.count);
    cpu_compiler c = {.program = program,
                      .arena = code->arena,
                      .scratch = bc_arena_child(code->arena),
                      .code = code,
                      .offsets = native->places};
    cpu_reserve(&c, 1); /* so that no place is 0 */
    bool fits = place_values(&c, native->places);
    if (fits) {
        place_the_rest(&c, native);
        if (interpreted->tallies.count) cpu_find_tallies(&c);
        BC_PUSH(c.arena, program->setup, (cpu_step){.run = cpu_finish});
        BC_PUSH(c.arena, program->steps, (cpu_step){.run = cpu_call_native});
    }
    bc_arena_free(c.scratch);
    return fits ? native : NULL;
}
