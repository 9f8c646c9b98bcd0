/* Atomics. On memory that no other thread of the machine sees they are plain loads and stores, and updates of
 * one place land once for the group. Elsewhere, neighbouring lanes that name one element share one locked
 * instruction. */
#include "bytecode/eval.h"
#include "exec_cpu/interp/program.h"
#include "exec_cpu/native/compiler/generator.h"

typedef struct update {
    gen_access access;
    ir indices, expected, values, olds; /* spilled lanes */
} update;

static ir updated(generator *g, bc_op op, kvm_scalar type, ir old, ir expected, ir value) {
    if (bc_atomic_operation(op) != BC_NOP)
        return gen_operate(g, bc_atomic_operation(op), type, type, old, value, NULL);
    if (op == BC_ATOMIC_CAS) return gen_choose(g, gen_compare(g, LLVMIntEQ, old, expected), value, old);
    return op == BC_ATOMIC_LOAD ? old : value;
}

static ir read_operand(generator *g, bc_ref operand, ir spilled, ir lane) {
    if (!spilled) return gen_read(g, operand).at[0];
    LLVMTypeRef type = gen_scalar_type(bc_scalar_of(&g->code, operand));
    return gen_load(g, type, gen_offset(g, type, spilled, lane));
}

static ir index_of(generator *g, const update *u, ir lane) {
    return gen_spilled_lane(g, u->indices, gen_scalar_type(u->access.index.type), lane);
}

/* What one lane makes of `old`, which becomes its result. */
static ir update_value(generator *g, const update *u, ir lane, ir old) {
    const gen_access *a = &u->access;
    const bc_inst *inst = a->inst;
    ir expected = inst->op == BC_ATOMIC_CAS ? read_operand(g, inst->src[2], u->expected, lane) : NULL;
    ir value =
        inst->op == BC_ATOMIC_LOAD ? NULL : read_operand(g, inst->src[inst->src_count - 1], u->values, lane);
    if (u->olds) gen_store(g, old, gen_offset(g, a->scalar, u->olds, lane));
    return updated(g, inst->op, a->stored, old, expected, value);
}

static void update_element(generator *g, const update *u, ir lane, ir index) {
    ir address = gen_address(g, &u->access, index);
    gen_store(g, update_value(g, u, lane, gen_load(g, u->access.scalar, address)), address);
}

static void update_lane(generator *g, ir lane, void *context) {
    update_element(g, context, lane, index_of(g, context, lane));
}

/* Loads limit this, so one brings two indices. */
static void update_pair(generator *g, const update *u, unsigned lane) {
    ir pair = gen_spilled_lane(g, u->indices, LLVMInt64Type(), gen_u32(lane / 2));
    update_element(g, u, gen_u32(lane), gen_op_int(g, LLVMAnd, pair, UINT32_MAX));
    update_element(g, u, gen_u32(lane + 1), gen_op_int(g, LLVMLShr, pair, 32));
}

static ir spill_unless_uniform(generator *g, unsigned slot, bc_ref operand) {
    return gen_is_uniform(gen_shape_of(g, operand)) ? NULL : gen_spill(g, slot, gen_read(g, operand));
}

static update begin_update(generator *g, const bc_inst *inst) {
    update u = {.access = gen_begin_access(g, inst)};
    kvm_scalar type = u.access.stored;
    u.indices = gen_spill(g, 0, u.access.index);
    if (inst->op == BC_ATOMIC_CAS) u.expected = spill_unless_uniform(g, 1, inst->src[2]);
    if (inst->op != BC_ATOMIC_LOAD) u.values = spill_unless_uniform(g, 2, inst->src[inst->src_count - 1]);
    if (inst->dst_count) u.olds = gen_spill(g, 3, gen_uniform(type, gen_constant(type, 0)));
    return u;
}

static void end_update(generator *g, const update *u) {
    if (u->olds) gen_assign(g, u->access.inst, 0, gen_reload(g, u->olds, u->access.stored));
}

/* Writing the lanes out pays where the memory is sure to be near. */
static void update_privately(generator *g, const bc_inst *inst) {
    const cpu_request_value *array = &g->values[inst->src[0]];
    update u = begin_update(g, inst);
    ir_block done = gen_block(g);
    if (!bc_is_64(u.access.index.type) && (array->is_tally || array->kind != BC_REGISTER)) {
        ir_block partial = gen_block(g);
        gen_unless(g, gen_all(g, gen_active(g)), partial, GEN_EVEN);
        for (unsigned lane = 0; lane < g->width; lane += 2) update_pair(g, &u, lane);
        gen_jump(g, done, partial);
    }
    gen_each_lane(g, update_lane, &u);
    gen_enter(g, done);
    end_update(g, &u);
}

static void prefetch_lane(generator *g, ir lane, void *context) {
    const update *u = context;
    gen_prefetch_line(g, gen_address(g, &u->access, index_of(g, u, lane)));
}

/* The active lanes whose left neighbour is inactive, or names another element. */
static ir find_run_starts(generator *g, const update *u, ir active) {
    gen_value indices = gen_widen(g, u->access.index, GEN_LANES), repeats = gen_active(g);
    unsigned one_back[MOST_VECTOR_LANES];
    for (unsigned k = 0; k < g->vector_lanes; k++) one_back[k] = g->vector_lanes - 1 + k;
    EACH_GROUP_VECTOR(p, g) {
        ir left = gen_shuffle(g, indices.at[p ? p - 1 : 0], indices.at[p], one_back, g->vector_lanes);
        repeats.at[p] = gen_held(g, gen_compare(g, LLVMIntEQ, indices.at[p], left));
    }
    ir continues = gen_op(g, LLVMAnd, gen_mask_bits(g, repeats), gen_op_int(g, LLVMShl, active, 1));
    return gen_op(g, LLVMAnd, active, gen_not(g, continues));
}

/* Applies the updates of some lanes, from `first` on, to a value that is not in memory. Most runs are one
 * lane. */
static ir apply_lanes(generator *g, const update *u, ir first, ir lanes, ir start) {
    ir rest = gen_new_variable(g, LLVMInt64Type()), current = gen_new_variable(g, u->access.scalar);
    gen_store(g, gen_without_lowest(g, lanes), rest);
    gen_store(g, update_value(g, u, first, start), current);
    ir_block top = gen_block(g), done = gen_block(g);
    gen_enter(g, top);
    ir left = gen_get(g, rest);
    gen_unless(g, gen_compare_int(g, LLVMIntNE, left, 0), done, GEN_MOSTLY);
    gen_store(g, update_value(g, u, gen_lowest_lane(g, left), gen_get(g, current)), current);
    gen_store(g, gen_without_lowest(g, left), rest);
    gen_jump(g, top, done);
    return gen_get(g, current);
}

/* An update that changes nothing writes nothing, so a maximum that is already reached costs only a load. */
static void compare_and_swap(generator *g, const update *u, ir first, ir lanes, ir address) {
    const gen_access *a = &u->access;
    LLVMTypeRef word = gen_scalar_type(bc_unsigned(a->stored));
    ir_block retry = gen_block(g), done = gen_block(g);
    gen_enter(g, retry);
    ir before = gen_load(g, word, address);
    LLVMSetOrdering(before, LLVMAtomicOrderingMonotonic);
    LLVMSetAlignment(before, bc_scalar_size(a->stored));
    ir after = gen_cast(g, LLVMBitCast,
                        apply_lanes(g, u, first, lanes, gen_cast(g, LLVMBitCast, before, a->scalar)), word);
    gen_unless(g, gen_compare(g, LLVMIntNE, after, before), done, GEN_EVEN);
    ir outcome = LLVMBuildAtomicCmpXchg(g->b, address, before, after, LLVMAtomicOrderingMonotonic,
                                        LLVMAtomicOrderingMonotonic, false);
    gen_unless(g, LLVMBuildExtractValue(g->b, outcome, 1, ""), retry, GEN_RARELY);
    gen_enter(g, done);
}

/* Integer sums need no retry. */
static void fetch_and_add(generator *g, const update *u, ir first, ir lanes, ir address) {
    ir total = apply_lanes(g, u, first, lanes, gen_constant(u->access.stored, 0));
    ir before =
        LLVMBuildAtomicRMW(g->b, LLVMAtomicRMWBinOpAdd, address, total, LLVMAtomicOrderingMonotonic, false);
    if (u->olds) apply_lanes(g, u, first, lanes, before);
}

/* A locked instruction waits for its line, so all of the lines are asked for first. */
static void update_publicly(generator *g, const bc_inst *inst) {
    update u = begin_update(g, inst);
    if (!gen_is_uniform(u.access.index.shape)) gen_each_lane(g, prefetch_lane, &u);
    ir active = gen_mask_bits(g, gen_active(g)), rest = gen_new_variable(g, LLVMInt64Type());
    gen_store(g, find_run_starts(g, &u, active), rest);
    ir_block top = gen_block(g);
    gen_enter(g, top);
    ir starts = gen_get(g, rest), later = gen_without_lowest(g, starts), first = gen_lowest_lane(g, starts);
    ir end = gen_op(g, LLVMAnd, later, LLVMBuildNeg(g->b, later, ""));
    ir lanes = gen_op(g, LLVMAnd, active, gen_op(g, LLVMSub, end, gen_op(g, LLVMXor, starts, later)));
    bool is_sum = inst->op == BC_ATOMIC_ADD && bc_is_int(u.access.stored);
    (is_sum ? fetch_and_add : compare_and_swap)(g, &u, first, lanes,
                                                gen_address(g, &u.access, index_of(g, &u, first)));
    gen_store(g, later, rest);
    gen_unless(g, gen_compare_int(g, LLVMIntEQ, later, 0), top, GEN_MOSTLY);
    end_update(g, &u);
}

static ir add_once(generator *g, const gen_access *a, ir amount, bool is_private) {
    ir address = gen_address(g, a, a->index.at[0]);
    if (!is_private)
        return LLVMBuildAtomicRMW(g->b, LLVMAtomicRMWBinOpAdd, address, amount, LLVMAtomicOrderingMonotonic,
                                  false);
    ir old = gen_load(g, a->scalar, address);
    gen_store(g, gen_op(g, LLVMAdd, old, amount), address);
    return old;
}

static void add_to_one_place(generator *g, const bc_inst *inst, bool is_private) {
    gen_access a = gen_begin_access(g, inst);
    gen_value value = gen_read(g, inst->src[2]);
    ir before = add_once(g, &a, gen_total(g, BC_ADD, value), is_private);
    if (!inst->dst_count) return;
    value = gen_widen(g, value, GEN_LANES);
    gen_value olds = gen_scan(g, BC_ADD, value);
    EACH_GROUP_VECTOR(p, g)
    olds.at[p] = gen_op(g, LLVMAdd, gen_splat(g, before), gen_op(g, LLVMSub, olds.at[p], value.at[p]));
    gen_assign(g, inst, 0, olds);
}

static void combine_in_one_place(generator *g, const bc_inst *inst) {
    gen_access a = gen_begin_access(g, inst);
    ir total = gen_total(g, bc_atomic_operation(inst->op), gen_read(g, inst->src[2]));
    ir address = gen_address(g, &a, a.index.at[0]);
    gen_store(g, updated(g, inst->op, a.stored, gen_load(g, a.scalar, address), NULL, total), address);
}

static void update_as(generator *g, const bc_inst *inst, bool is_private) {
    const cpu_request_value *array = &g->values[inst->src[0]];
    bool is_one_place = array->kind != BC_LOCAL_ARRAY && gen_is_uniform(gen_shape_of(g, inst->src[1]));
    if (is_one_place && inst->op == BC_ATOMIC_ADD && bc_is_int(array->scalar))
        add_to_one_place(g, inst, is_private);
    else if (is_one_place && is_private && bc_is_order_free(&g->code, inst))
        combine_in_one_place(g, inst);
    else if (is_private)
        update_privately(g, inst);
    else
        update_publicly(g, inst);
}

unsigned gen_atomic(generator *g, const bc_inst *inst) {
    const cpu_request_value *array = &g->values[inst->src[0]];
    if (array->is_sum) return gen_add_terms(g, inst);
    if (array->kind == BC_SHARED_ARRAY || array->kind == BC_LOCAL_ARRAY) {
        update_as(g, inst, true);
        return 1;
    }
    ir_block direct = gen_block(g), done = gen_block(g);
    ir flag = gen_load(g, LLVMInt8Type(),
                       gen_in_frame(g, array->place + (uint32_t)offsetof(cpu_array, is_private)));
    gen_unless(g, gen_compare(g, LLVMIntNE, flag, gen_int(flag, 0)), direct,
               array->is_tally ? GEN_RARELY : GEN_EVEN);
    update_as(g, inst, true);
    gen_jump(g, done, direct);
    update_as(g, inst, false);
    gen_enter(g, done);
    return 1;
}
