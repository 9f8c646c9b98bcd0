/* The function that runs a batch: a loop over its groups.
 *
 * A group that meets a barrier notes which, and gives way to the next. The verifier has proved that they all
 * meet the same one. The loop then runs again, and each group resumes behind it. Before
 * that, it runs as often as some group has given way in a loop; see turns.c. */
#include "exec_cpu/native/compiler/generator.h"

void gen_barrier(generator *g, const bc_inst *inst) {
    ir number = gen_u32((uint32_t)(inst - g->code.insts.at) + 1);
    ir_block combine = gen_block(g), resume = gen_block(g);
    if (inst->dst_count) gen_block_arrive(g, inst);
    gen_store(g, number, g->next_barrier);
    gen_jump(g, g->next_group, combine);

    if (!g->is_second_copy) LLVMAddCase(g->combine_switch, number, combine);
    if (inst->dst_count) gen_block_combine(g, inst);
    gen_jump(g, g->next_round, resume);

    LLVMAddCase(g->resume_switch, number, resume);
    g->is_full = g->starts_full;
    if (inst->dst_count) gen_block_leave(g, inst);
}

static void declare_function(generator *g) {
    LLVMTypeRef pointer = LLVMPointerType(LLVMInt8Type(), 0), u32 = LLVMInt32Type();
    LLVMTypeRef types[] = {pointer, pointer, pointer, u32, pointer, pointer, pointer};
    g->module = LLVMModuleCreateWithName("kernel");
    g->function =
        LLVMAddFunction(g->module, "kernel", LLVMFunctionType(u32, types, HANDLE_COUNT(types), false));
    g->b = LLVMCreateBuilder();
    g->prologue = LLVMCreateBuilder();
    LLVMPositionBuilderAtEnd(g->prologue, gen_block(g));
    g->stopped = gen_block(g);
    g->finished = gen_block(g);
    LLVMPositionBuilderAtEnd(g->b, g->stopped);
    LLVMBuildRet(g->b, gen_u32(1));
    LLVMPositionBuilderAtEnd(g->b, g->finished);
    LLVMBuildRet(g->b, gen_u32(0));
}

/* Returns the bits of the batch's active lanes. */
static ir read_parameters(generator *g) {
    enum { FRAME, ACTIVE, FIRST_GID, FIRST_LANE, STOP, BATCH, HELPER, COUNT };
    ir parameters[COUNT];
    LLVMGetParams(g->function, parameters);
    g->frame = parameters[FRAME];
    for (unsigned axis = 0; axis < 3; axis++)
        g->first_gid[axis] = gen_load(g, LLVMInt32Type(),
                                      gen_offset(g, LLVMInt32Type(), parameters[FIRST_GID], gen_u32(axis)));
    g->first_lane = g->request->batches_per_block > 1 ? parameters[FIRST_LANE] : gen_u32(0);
    g->stop = parameters[STOP];
    g->batch = parameters[BATCH];
    g->helper = parameters[HELPER];
    g->lengths = BC_NEW(g->arena, ir, g->code.insts.count);
    for (uint32_t i = 0; i < g->code.insts.count; i++)
        if (g->code.insts.at[i].op == BC_LEN)
            g->lengths[i] = gen_load(g, LLVMInt32Type(), gen_in_frame(g, g->code.insts.at[i].aux));
    return parameters[ACTIVE];
}

static bool are_all_groups_full(const generator *g) {
    const uint32_t *block = g->request->block;
    return g->request->has_whole_blocks && block[0] * block[1] * block[2] % g->width == 0;
}

enum { ALWAYS_COPIED = 24, LONGEST_COPIED = 400 };

/* Whether an `if` has a shortcut, outside the loops that have no barrier. */
static bool has_shortcuts(const generator *g) {
    if (g->code.insts.count > LONGEST_COPIED) return false;
    for (uint32_t i = 0; i < g->code.insts.count; i++) {
        bc_op op = g->code.insts.at[i].op;
        if (op == BC_IF && gen_has_shortcut(g, i)) return true;
        if (op == BC_LOOP && !gen_holds_barrier(g, i)) i = g->partners[i];
    }
    return false;
}

/* Whether the groups that need no mask get code of their own: if it is tiny, or if it is short and has
 * accesses that masks would slow. */
static bool is_worth_copying(const generator *g) {
    enum { INSTS_TO_AN_ACCESS = 16 };
    if (g->code.insts.count > LONGEST_COPIED) return false;
    if (g->code.insts.count <= ALWAYS_COPIED || g->has_shortcuts) return true;
    for (uint32_t i = 0, loop_end = 0, accesses = 0; i < g->code.insts.count; i++) {
        const bc_inst *inst = &g->code.insts.at[i];
        if (inst->op == BC_LOOP && g->lanes.diverges[i])
            i = g->partners[i];
        else if (inst->op == BC_LOOP && i >= loop_end)
            loop_end = g->partners[i];
        else if (bc_op_is(inst->op, BC_IS_ACCESS) && !gen_is_uniform(g->registers[inst->src[1]].shape) &&
                 (i < loop_end || ++accesses * INSTS_TO_AN_ACCESS >= g->code.insts.count))
            return true;
    }
    return false;
}

static void run_full_group(generator *g) {
    g->threads = gen_constant_mask(g, true);
    g->starts_full = true;
    gen_body(g);
}

static void run_group(generator *g, ir active) {
    LLVMTypeRef type = LLVMIntType(g->width);
    ir bits = gen_load(g, type, gen_offset(g, type, active, gen_op_int(g, LLVMUDiv, g->group, g->width)));
    bool always_full = are_all_groups_full(g);
    if (always_full || is_worth_copying(g)) {
        ir_block partial = gen_block(g);
        gen_unless(g, gen_compare(g, LLVMIntEQ, bits, gen_int(bits, UINT64_MAX)),
                   always_full ? g->next_group : partial, GEN_RARELY);
        run_full_group(g);
        g->is_second_copy = true;
        LLVMPositionBuilderAtEnd(g->b, partial);
        if (always_full && !g->has_shortcuts) {
            LLVMBuildUnreachable(g->b);
            return;
        }
    }
    gen_unless(g, gen_compare(g, LLVMIntNE, bits, gen_int(bits, 0)), g->next_group, GEN_EVEN);
    g->threads = gen_bits_mask(g, gen_cast(g, LLVMZExt, bits, LLVMInt32Type()));
    g->starts_full = false;
    gen_body(g);
}

/* Has every group that gave way in a loop take its next turn, until none is left. Then goes on. */
static void repeat_turns(generator *g, ir is_repeated, ir group, ir_block top) {
    ir again = gen_get(g, g->has_turns_left);
    gen_store(g, again, is_repeated);
    gen_store(g, gen_constant(KVM_BOOL, false), g->has_turns_left);
    gen_store(g, gen_u32(0), group);
    gen_unless(g, LLVMBuildNot(g->b, again, ""), top, GEN_EVEN);
}

static ir new_cleared(generator *g, LLVMTypeRef type) {
    ir variable = gen_new_variable(g, type);
    gen_store(g, LLVMConstNull(type), variable);
    return variable;
}

static ir take_turn(generator *g, ir is_repeated, ir barrier) {
    ir place = gen_of_group(g, g->next_turns), loop = gen_load(g, LLVMInt32Type(), place);
    gen_store(g, gen_u32(GEN_NO_TURN), place);
    g->trips = new_cleared(g, LLVMInt32Type());
    return gen_choose(g, gen_get(g, is_repeated), loop, barrier);
}

void gen_kernel(generator *g) {
    declare_function(g);
    ir_block start = gen_block(g), top = gen_block(g);
    g->next_round = gen_block(g);
    g->next_group = gen_block(g);
    g->has_shortcuts = has_shortcuts(g);
    g->crossings = BC_NEW(g->arena, ir_block, g->code.insts.count);
    LLVMPositionBuilderAtEnd(g->b, start);
    ir active = read_parameters(g), group = gen_new_variable(g, LLVMInt32Type());
    gen_declare_values(g);
    g->active = gen_new_mask(g);
    g->next_barrier = new_cleared(g, LLVMInt32Type());
    g->next_turns = gen_new_for_each_group(g, LLVMInt32Type());
    g->has_turns_left = new_cleared(g, LLVMInt1Type());
    ir is_repeated = new_cleared(g, LLVMInt1Type());

    gen_enter(g, g->next_round);
    ir barrier = gen_get(g, g->next_barrier);
    gen_store(g, gen_u32(0), g->next_barrier);
    gen_store(g, gen_u32(0), group);
    gen_jump(g, top, g->next_group);

    ir next = gen_op_int(g, LLVMAdd, gen_get(g, group), g->width);
    gen_store(g, next, group);
    gen_unless(g, gen_compare(g, LLVMIntEQ, next, gen_u32(g->request->lanes)), top, GEN_EVEN);
    if (g->takes_turns) repeat_turns(g, is_repeated, group, top);
    g->combine_switch = LLVMBuildSwitch(g->b, gen_get(g, g->next_barrier), g->finished, 0);

    LLVMPositionBuilderAtEnd(g->b, top);
    g->group = gen_get(g, group);
    g->resume_at = g->takes_turns ? take_turn(g, is_repeated, barrier) : barrier;
    run_group(g, active);
    LLVMBuildBr(g->prologue, start);
}
