/* The frame of compiled code. It is laid out before there is any, so that a launch can leave room for it. */
#include "exec_cpu/interp/frame.h"
#include "exec_cpu/native/native.h"

/* LLVM's time grows faster than the code does. */
enum { MOST_INSTS = 12000, MOST_SAVED_BYTES = 2 << 20, MOST_STACK_BYTES = 16 << 10 };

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

static uint32_t reserve_input(cpu_program *program, kvm_type type) {
    return type.rank ? cpu_reserve(program, sizeof(cpu_array))
                     : cpu_reserve_register(program, type.scalar, false).offset;
}

/* Without barriers, each group can use the same few bytes of the stack, where LLVM may make registers of
 * them. */
static bool keeps_locals_on_stack(const bc_kernel *kernel) {
    uint64_t bytes = 0;
    BC_EACH (const bc_value, value, kernel->code.values)
        if (value->kind == BC_LOCAL_ARRAY) bytes += value->bits * bc_element_size(value->type);
    return !kernel->function->facts.needs_whole_blocks && bytes <= MOST_STACK_BYTES / WARP;
}

/* Constants and the thread's ids are in the code itself, and have no place. */
static uint32_t place_input(cpu_program *program, bc_ref v) {
    const bc_value *value = &program->kernel->code.values.at[v];
    if (value->kind == BC_CONSTANT || (value->kind == BC_BUILTIN && value->bits != BC_GDIM)) return 0;
    if (value->kind == BC_LOCAL_ARRAY && keeps_locals_on_stack(program->kernel)) return 0;
    if (value->kind == BC_SHARED_ARRAY || value->kind == BC_LOCAL_ARRAY) {
        cpu_reserve(program, CPU_ARRAY_MARGIN);
        uint32_t place = cpu_reserve_own_array(program, value);
        cpu_reserve(program, CPU_ARRAY_MARGIN);
        return place;
    }
    cpu_input input = cpu_launch_input(program->kernel, v, 0);
    input.offset = reserve_input(program, value->type);
    cpu_add_input(program, input);
    return input.offset;
}

static bool place_values(cpu_native_program *native, bc_arena *scratch) {
    cpu_program *program = &native->program;
    const bc_code *code = &program->kernel->code;
    const uint32_t *uses = bc_count_uses(scratch, code), *assignments = bc_find_assignments(scratch, code);
    const bool *saved = find_saved(scratch, code);
    uint64_t saved_bytes = 0;
    for (bc_ref v = 0; v < code->values.count; v++) {
        if (uses[v] && assignments[v] == BC_NEVER_ASSIGNED) native->places[v] = place_input(program, v);
        if (!saved[v]) continue;
        uint32_t size = program->layout.lanes * (bc_is_64(bc_scalar_of(code, v)) ? 8 : 4);
        saved_bytes += size;
        if (saved_bytes > MOST_SAVED_BYTES) return false;
        native->places[v] = cpu_reserve(program, size);
    }
    return true;
}

static void place_the_rest(cpu_native_program *native) {
    cpu_program *program = &native->program;
    const bc_code *code = &program->kernel->code;
    uint32_t slots = CPU_FEWEST_SLOTS;
    for (uint32_t i = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        if (inst->src_count >= slots) slots = inst->src_count + 1u;
        if (inst->op == BC_LEN) {
            native->lengths[i] = reserve_input(program, bc_scalar_type(KVM_U32));
            cpu_add_input(program, cpu_length_input(program->kernel, inst, native->lengths[i]));
        }
        if (is_barrier(inst) && !native->collective)
            native->collective = cpu_reserve(
                program, (uint64_t)(CPU_SLOT_WARPS + program->layout.lanes / WARP) * CPU_SLOT_BYTES);
    }
    native->exchange = cpu_reserve(program, (uint64_t)slots * CPU_SLOT_BYTES);
    program->line_offset = cpu_reserve(program, program->line_size);
}

/* Only a short kernel notices what a call costs. Arrays in the frame are cleared between two calls. */
static bool gains_from_series(const cpu_native_program *native) {
    enum { SHORT_KERNEL = 200 };
    const cpu_program *program = &native->program;
    BC_EACH (const bc_inst, inst, program->kernel->code.insts)
        if (inst->op == BC_LOOP) return false;
    return program->kernel->code.insts.count <= SHORT_KERNEL && !program->regions.count &&
           !native->collective && program->layout.batches_per_block == 1;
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
    cpu_reserve(program, 1); /* so that no place is 0 */
    bc_arena *scratch = bc_arena_child(code->arena);
    bool fits = place_values(native, scratch);
    bc_arena_free(scratch);
    if (!fits) return NULL;
    place_the_rest(native);
    program->runs_series = gains_from_series(native);
    if (interpreted->tallies.count) cpu_find_tallies(program, native->places);
    BC_PUSH(code->arena, program->setup, (cpu_step){.run = cpu_finish});
    BC_PUSH(code->arena, program->steps, (cpu_step){.run = cpu_call_native});
    return native;
}
