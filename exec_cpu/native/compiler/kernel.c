/* The function that runs a series: for each batch and each phase, a loop over the groups.
 *
 * A group that meets a barrier notes which, and gives way to the next. The verifier has proved that they all
 * meet the same one. Then the loop of the phase behind it runs, and each group resumes there. Before that, a
 * loop runs again as often as some group has given way in it; see turns.c. */
#include "exec_cpu/native/compiler/generator.h"

#include <stddef.h>
#include <string.h>

static void declare_function(generator *g) {
    LLVMTypeRef pointer = LLVMPointerType(LLVMInt8Type(), 0), u32 = LLVMInt32Type();
    LLVMTypeRef types[] = {pointer, pointer, pointer, u32, pointer, pointer, pointer};
    g->module = LLVMModuleCreateWithName("kernel");
    g->function =
        LLVMAddFunction(g->module, "kernel", LLVMFunctionType(u32, types, HANDLE_COUNT(types), false));
    unsigned readable = LLVMGetEnumAttributeKindForName("dereferenceable", strlen("dereferenceable"));
    LLVMAddAttributeAtIndex(
        g->function, 1, LLVMCreateEnumAttribute(LLVMGetGlobalContext(), readable, g->request->frame_size));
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
    enum { FRAME, ACTIVE, SERIES, FIRST_LANE, STOP, BATCH, HELPER, COUNT };
    ir parameters[COUNT];
    LLVMGetParams(g->function, parameters);
    g->frame = parameters[FRAME];
    g->series = parameters[SERIES];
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

static ir new_cleared(generator *g, LLVMTypeRef type) {
    ir variable = gen_new_variable(g, type);
    gen_store(g, LLVMConstNull(type), variable);
    return variable;
}

static void declare_variables(generator *g) {
    gen_declare_values(g);
    g->active = gen_new_mask(g);
    g->masks = BC_NEW(g->arena, gen_masks, g->code.insts.count);
    g->crossings = BC_NEW(g->arena, ir_block, g->code.insts.count);
    g->group = gen_new_variable(g, LLVMInt32Type());
    g->threads = gen_new_variable(g, LLVMInt64Type());
    g->trips = gen_new_variable(g, LLVMInt32Type());
    g->next_barrier = new_cleared(g, LLVMInt32Type());
    g->next_turns = gen_new_for_each_group(g, LLVMInt32Type());
    g->has_turns_left = new_cleared(g, LLVMInt1Type());
}

static void enter_copy(generator *g, gen_phase *phase, gen_copy *copy, bool is_second, ir resume_at) {
    g->copy = copy;
    gen_clear_registers(g, phase);
    phase->resume_switches[is_second] = LLVMBuildSwitch(g->b, resume_at, phase->next_group, 0);
}

/* Sends a group to the copy that suits it, or past the phase if it has no thread. */
static void choose_copy(generator *g, gen_phase *phase, ir active, ir resume_at) {
    LLVMTypeRef type = LLVMIntType(g->width);
    ir number = gen_op_int(g, LLVMUDiv, gen_get(g, g->group), g->width);
    ir bits = gen_load(g, type, gen_offset(g, type, active, number));
    gen_store(g, LLVMBuildZExtOrBitCast(g->b, bits, LLVMInt64Type(), ""), g->threads);
    bool is_always_full = gen_are_all_groups_full(g);
    if (g->fast) {
        ir_block partial = is_always_full ? phase->next_group : gen_block(g);
        /* Lanes past one block's threads pad its last warp, or are for blocks that a batch may lack. */
        const uint32_t *block = g->request->block;
        if (!is_always_full || phase->lanes > block[0] * block[1] * block[2])
            gen_unless(g, gen_compare_int(g, LLVMIntEQ, bits, UINT64_MAX), partial, GEN_RARELY);
        enter_copy(g, phase, g->fast, false, resume_at);
        if (is_always_full) return;
        LLVMPositionBuilderAtEnd(g->b, partial);
    }
    gen_unless(g, gen_compare_int(g, LLVMIntNE, bits, 0), phase->next_group, GEN_EVEN);
    enter_copy(g, phase, &g->general, g->fast != NULL, resume_at);
}

/* Has every group that gave way in a loop take its next turn, until none is left. Then goes on. */
static void repeat_turns(generator *g, ir is_repeated, ir_block top) {
    ir again = gen_get(g, g->has_turns_left);
    gen_store(g, again, is_repeated);
    gen_store(g, gen_constant(KVM_BOOL, false), g->has_turns_left);
    gen_store(g, gen_u32(0), g->group);
    gen_unless(g, gen_not(g, again), top, GEN_EVEN);
}

static ir take_turn(generator *g, ir is_repeated, ir barrier) {
    ir place = gen_of_group(g, g->next_turns), loop = gen_load(g, LLVMInt32Type(), place);
    gen_store(g, gen_u32(GEN_NO_TURN), place);
    gen_store(g, gen_u32(0), g->trips);
    return gen_choose(g, gen_get(g, is_repeated), loop, barrier);
}

static void loop_over_groups(generator *g, gen_phase *phase, ir active) {
    ir_block top = gen_block(g);
    phase->next_group = gen_block(g);
    LLVMPositionBuilderAtEnd(g->b, phase->start);
    ir barrier = gen_get(g, g->next_barrier), is_repeated = new_cleared(g, LLVMInt1Type());
    gen_store(g, gen_u32(0), g->next_barrier);
    gen_store(g, gen_u32(0), g->group);
    gen_jump(g, top, phase->next_group);

    if (phase->lanes > g->width) {
        ir next = gen_op_int(g, LLVMAdd, gen_get(g, g->group), g->width);
        gen_store(g, next, g->group);
        gen_unless(g, gen_compare_int(g, LLVMIntEQ, next, phase->lanes), top, GEN_EVEN);
    }
    if (phase->takes_turns) repeat_turns(g, is_repeated, top);
    phase->end_switch = LLVMBuildSwitch(g->b, gen_get(g, g->next_barrier), g->next_batch, 0);

    LLVMPositionBuilderAtEnd(g->b, top);
    choose_copy(g, phase, active, phase->takes_turns ? take_turn(g, is_repeated, barrier) : barrier);
}

/* What happens once all of the groups are there. */
static void pass_barrier(generator *g, uint32_t i) {
    ir_block passing = gen_block(g);
    LLVMAddCase(gen_phase_at(g, i)->end_switch, gen_u32(i + 1), passing);
    LLVMPositionBuilderAtEnd(g->b, passing);
    if (g->code.insts.at[i].dst_count) gen_block_combine(g, &g->code.insts.at[i]);
    gen_store(g, gen_u32(i + 1), g->next_barrier); /* so that LLVM knows it */
    LLVMBuildBr(g->b, gen_phase_at(g, i + 1)->start);
}

void gen_resume(generator *g, const gen_phase *phase, uint32_t number) {
    ir_block resumed = gen_block(g);
    ir choice = phase->resume_switches[g->is_second_copy];
    if (choice) LLVMAddCase(choice, gen_u32(number), resumed);
    LLVMPositionBuilderAtEnd(g->b, resumed);
}

static void write_copy(generator *g, gen_copy *copy, bool starts_full) {
    g->copy = copy;
    g->starts_full = starts_full;
    gen_body(g);
    g->is_second_copy = true;
}

static ir in_series(generator *g, size_t offset, unsigned k) {
    return gen_offset(g, LLVMInt32Type(), g->series, gen_u32((uint32_t)(offset / sizeof(uint32_t)) + k));
}

static ir read_series(generator *g, size_t offset, unsigned k) {
    return gen_load(g, LLVMInt32Type(), in_series(g, offset, k));
}

/* Goes on at the start of a batch. */
static void loop_over_batches(generator *g) {
    ir_block top = gen_block(g);
    ir left = gen_new_variable(g, LLVMInt32Type());
    g->next_batch = g->request->runs_series ? gen_block(g) : g->finished;
    if (g->request->runs_series) {
        gen_store(g, read_series(g, offsetof(cpu_series, count), 0), left);
        gen_jump(g, top, g->next_batch);
        gen_store(g, gen_op_int(g, LLVMSub, gen_get(g, left), 1), left);
        gen_unless(g, gen_compare_int(g, LLVMIntNE, gen_get(g, left), 0), g->finished, GEN_EVEN);
        gen_poll(g);
        for (unsigned axis = 0; axis < 2; axis++)
            gen_store(g,
                      gen_op(g, LLVMAdd, read_series(g, offsetof(cpu_series, first_gid), axis),
                             read_series(g, offsetof(cpu_series, steps), axis)),
                      in_series(g, offsetof(cpu_series, first_gid), axis));
    }
    gen_enter(g, top);
    for (unsigned axis = 0; axis < 3; axis++)
        g->first_gid[axis] = read_series(g, offsetof(cpu_series, first_gid), axis);
}

void gen_kernel(generator *g) {
    declare_function(g);
    ir_block start = gen_block(g);
    LLVMPositionBuilderAtEnd(g->b, start);
    ir active = read_parameters(g);
    declare_variables(g);
    loop_over_batches(g);
    BC_EACH (gen_phase, phase, g->phases) phase->start = gen_block(g);
    LLVMBuildBr(g->b, g->phases.at->start);
    BC_EACH (gen_phase, phase, g->phases) loop_over_groups(g, phase, active);
    for (uint32_t i = 0; i < g->code.insts.count; i++)
        if (bc_op_is(g->code.insts.at[i].op, BC_IS_BLOCK)) pass_barrier(g, i);
    if (g->fast) write_copy(g, g->fast, true);
    if (!g->fast || g->has_both) write_copy(g, &g->general, false);
    LLVMBuildBr(g->prologue, start);
}
