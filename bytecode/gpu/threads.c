/* What a thread starts with: its arguments, its place in the launch, and arrays of zeros. */
#include "bytecode/gpu/large_locals.h"

static bc_ref hardware_id(bc_builder *b, bc_builtin builtin, unsigned axis) {
    return bc_builtin_value(b->code, builtin) + 1 + axis;
}

static bool is_linear(const bc_gpu_lowering *g) {
    return g->interface.workgroup[0] == g->threads;
}

bc_ref bc_gpu_thread_number(const bc_gpu_lowering *g, bc_builder *b) {
    const uint32_t *size = g->interface.workgroup;
    bc_ref number = hardware_id(b, BC_LID, 0);
    for (uint32_t axis = 1, stride = size[0]; axis < 3; stride *= size[axis++])
        if (size[axis] > 1)
            number = bc_op2(b, BC_ADD, number, bc_op_int(b, BC_MUL, hardware_id(b, BC_LID, axis), stride));
    return number;
}

/* Exact for a thread's number, and spares the device a division. */
static bc_ref divided(bc_builder *b, bc_ref number, uint32_t divisor) {
    enum { SHIFT = 21 };
    if (!(divisor & (divisor - 1))) return bc_op_int(b, BC_SHR, number, __builtin_ctz(divisor));
    return bc_op_int(b, BC_SHR, bc_op_int(b, BC_MUL, number, (1 << SHIFT) / divisor + 1), SHIFT);
}

static bc_ref local_id(const bc_gpu_lowering *g, bc_builder *b, unsigned axis) {
    const uint32_t *block = g->interface.block;
    if (block[axis] == 1) return bc_u32(b, 0);
    if (!is_linear(g)) return hardware_id(b, BC_LID, axis);
    uint32_t stride = (axis > 0 ? block[0] : 1) * (axis > 1 ? block[1] : 1), span = stride * block[axis];
    bc_ref number = hardware_id(b, BC_LID, 0), id = divided(b, number, stride);
    if (span == bc_block_threads(g->kernel->function)) return id;
    if (!(block[axis] & (block[axis] - 1))) return bc_op_int(b, BC_AND, id, block[axis] - 1);
    return bc_op2(b, BC_SUB, id, bc_op_int(b, BC_MUL, divided(b, number, span), block[axis]));
}

static bc_ref block_id(bc_gpu_lowering *g, bc_builder *b, unsigned axis) {
    return bc_op2(b, BC_ADD, hardware_id(b, BC_BID, axis), bc_gpu_hidden(g, BC_GPU_FIRST_BLOCK, 0, axis));
}

static bc_ref block_start(bc_gpu_lowering *g, bc_builder *b, unsigned axis) {
    return bc_op_int(b, BC_MUL, block_id(g, b, axis), g->interface.block[axis]);
}

bc_ref bc_gpu_gid(bc_gpu_lowering *g, bc_builder *b, unsigned axis) {
    bc_ref start = block_start(g, b, axis);
    return bc_op2(b, BC_ADD, start, local_id(g, b, axis));
}

static bc_ref derive(bc_gpu_lowering *g, bc_builder *b, bc_value builtin) {
    unsigned axis = builtin.component - 1u;
    switch (builtin.bits) {
    case BC_GID: return bc_gpu_gid(g, b, axis);
    case BC_LID: return local_id(g, b, axis);
    case BC_BID: return block_id(g, b, axis);
    case BC_GDIM: return bc_gpu_hidden(g, BC_GPU_THREADS, 0, axis);
    case BC_LANE: return bc_op_int(b, BC_AND, bc_gpu_thread_number(g, b), BC_WARP_SIZE - 1);
    default: return divided(b, bc_gpu_thread_number(g, b), BC_WARP_SIZE);
    }
}

/* Also sets `numbers`, for each array, to its parameter. */
static void adopt_params(bc_gpu_lowering *g, bc_builder *b, uint32_t *numbers) {
    bc_code *code = g->code;
    const bc_ref *next = code->params.at;
    code->params.at = NULL;
    code->params.count = code->params.capacity = 0;
    for (uint32_t p = 0; p < g->kernel->function->params.count; p++) {
        kvm_type type = g->kernel->function->params.at[p].type;
        for (unsigned component = 0; component == 0 || component < bc_component_count(type); component++) {
            bc_ref param = *next++, input = type.scalar == KVM_BOOL ? bc_temporary(b, KVM_U32) : param;
            if (input != param) bc_emit(b, BC_NE, param, input, bc_u32(b, 0), BC_NONE);
            numbers[param] = p;
            bc_gpu_add_input(g, input,
                             (bc_gpu_input){.kind = type.rank ? BC_GPU_ARRAY : BC_GPU_SCALAR,
                                            .component = (uint8_t)component,
                                            .index = p});
        }
    }
}

void bc_gpu_name_threads(bc_gpu_lowering *g) {
    bc_code *code = g->code;
    bc_arena *scratch = bc_arena_child(g->arena);
    uint32_t values = code->values.count, *numbers = BC_NEW(scratch, uint32_t, values);
    const uint32_t *uses = bc_count_uses(scratch, code);
    bc_ref *replacements = BC_NEW(scratch, bc_ref, values);
    bc_gpu_old_code old = bc_gpu_take_code(g);
    bc_builder b = bc_gpu_builder(g);
    adopt_params(g, &b, numbers);
    for (bc_ref ref = 0; ref < values; ref++) {
        bc_value value = code->values.at[ref];
        replacements[ref] = value.kind == BC_BUILTIN && uses[ref] ? derive(g, &b, value) : ref;
        if (value.kind != BC_TABLE || g->target->keeps_tables) continue;
        code->values.at[ref].kind = BC_REGISTER;
        bc_gpu_add_input(g, ref, (bc_gpu_input){.kind = BC_GPU_TABLE, .index = (uint32_t)value.bits});
    }
    for (uint32_t i = 0; i < old.count; i++) {
        bc_inst inst = old.at[i];
        for (unsigned k = 0; k < inst.src_count; k++) inst.src[k] = replacements[inst.src[k]];
        if (inst.op == BC_LEN) {
            inst.op = BC_COPY;
            inst.src[0] = bc_gpu_hidden(g, BC_GPU_LENGTH, numbers[inst.src[0]], inst.aux);
            inst.aux = 0;
        }
        bc_gpu_keep(g, &inst, 1);
    }
    bc_arena_free(scratch);
}

uint32_t bc_gpu_visit_scalars(const bc_gpu_lowering *g, bc_builder *b, bc_ref array, bc_gpu_visitor *visit,
                              void *context) {
    /* A driver keeps a small array in registers only if its indices are constants. */
    enum { MOST_UNROLLED = 32, MOST_TRIPS = 254, LONG_UNROLLED = 8, MOST_LONG_TRIPS = 8192 };
    bc_value value = b->code->values.at[array];
    bool is_shared = value.kind == BC_SHARED_ARRAY;
    uint32_t length = (uint32_t)value.bits, stride = is_shared ? g->threads : 1;
    uint32_t rounds = (length + stride - 1) / stride;
    uint32_t unrolled = rounds <= MOST_UNROLLED ? rounds : (rounds + MOST_TRIPS - 1) / MOST_TRIPS;
    /* Lavapipe takes milliseconds to compile each indexed access. */
    if (!is_shared && bc_gpu_has_large_locals(g) && unrolled > LONG_UNROLLED && rounds > MOST_UNROLLED)
        unrolled = LONG_UNROLLED * ((rounds - 1) / (LONG_UNROLLED * MOST_LONG_TRIPS) + 1);
    uint32_t trips = unrolled ? (rounds + unrolled - 1) / unrolled : 0;
    bc_ref first = is_shared ? bc_gpu_thread_number(g, b) : bc_u32(b, 0), trip = BC_NONE;
    if (trips > 1) {
        trip = bc_variable(b, bc_u32(b, 0));
        bc_loop(b);
        bc_break(b, bc_op2(b, BC_LE, bc_u32(b, trips), trip));
        first = bc_op2(b, BC_ADD, first, bc_op_int(b, BC_MUL, trip, (int64_t)unrolled * stride));
    }
    for (uint32_t round = 0; round < unrolled; round++) {
        bool may_pass_end = ((trips - 1) * unrolled + round + 1) * stride > length;
        bc_ref element = bc_op_int(b, BC_ADD, first, (int64_t)round * stride);
        if (may_pass_end) bc_if(b, bc_op_int(b, BC_LT, element, length));
        for (unsigned c = 0; c < value.type.components; c++) visit(b, array, element, c, context);
        if (may_pass_end) bc_end(b);
    }
    if (trips <= 1) return 0;
    bc_emit(b, BC_ADD, trip, trip, bc_u32(b, 1), BC_NONE);
    bc_end(b);
    return trips + 1;
}

bc_ref_list bc_gpu_own_arrays(const bc_gpu_lowering *g) {
    bc_arena *scratch = bc_arena_child(g->arena);
    const uint32_t *uses = bc_count_uses(scratch, g->code);
    bc_ref_list arrays = {0};
    for (bc_ref ref = 0; ref < g->code->values.count; ref++) {
        bc_value_kind kind = g->code->values.at[ref].kind;
        if (uses[ref] && (kind == BC_SHARED_ARRAY || kind == BC_LOCAL_ARRAY)) BC_PUSH(g->arena, arrays, ref);
    }
    bc_arena_free(scratch);
    return arrays;
}

static void store_zero(bc_builder *b, bc_ref array, bc_ref element, unsigned component, void *context) {
    (void)context;
    bc_gpu_write(b, BC_STORE, array, element, component,
                 bc_constant(b->code, bc_widened(bc_scalar_of(b->code, array)), 0));
}

/* In the last block `gid` may wrap, so this compares within the block. */
static void leave_unless_started(bc_gpu_lowering *g, bc_builder *b) {
    uint32_t block_threads = bc_block_threads(g->kernel->function);
    if (g->kernel->function->facts.needs_whole_blocks || g->threads == 1) return;
    bc_ref outside = BC_NONE;
    if (block_threads < g->threads)
        outside = bc_op2(b, BC_LE, bc_u32(b, block_threads), bc_gpu_thread_number(g, b));
    for (unsigned axis = 0; axis < 3; axis++) {
        if (g->interface.block[axis] == 1) continue;
        bc_ref left = bc_op2(b, BC_SUB, bc_gpu_hidden(g, BC_GPU_THREADS, 0, axis), block_start(g, b, axis));
        bc_ref past = bc_op2(b, BC_LE, left, local_id(g, b, axis));
        outside = outside == BC_NONE ? past : bc_op2(b, BC_OR, outside, past);
    }
    bc_if(b, outside);
    bc_emit_bare(b, BC_RETURN);
    bc_end(b);
}

void bc_gpu_start_threads(bc_gpu_lowering *g) {
    bc_ref_list arrays = bc_gpu_own_arrays(g);
    bc_gpu_old_code old = bc_gpu_take_code(g);
    bc_builder b = bc_gpu_builder(g);
    bool has_shared = false;
    if (bc_gpu_has_large_locals(g)) g->interface.has_unbounded_loop = true;
    BC_EACH (const bc_ref, array, arrays) {
        if (bc_gpu_is_written_first(g, *array)) continue;
        has_shared |= g->code->values.at[*array].kind == BC_SHARED_ARRAY;
        bc_gpu_visit_scalars(g, &b, *array, store_zero, NULL);
    }
    if (has_shared) bc_emit_bare(&b, BC_BARRIER);
    leave_unless_started(g, &b);
    bc_gpu_keep(g, old.at, old.count);
}
