/* Atomics. On memory that no other thread of the machine sees they are plain loads and stores, and updates of
 * one place land once for the group. The rest are the interpreter's, which combines neighbouring lanes. */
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
    LLVMTypeRef type = gen_type(bc_scalar_of(&g->code, operand), GEN_GROUP);
    return gen_load(g, type, gen_offset(g, type, spilled, lane));
}

static void update_element(generator *g, const update *u, ir lane, ir index) {
    const gen_access *a = &u->access;
    const bc_inst *inst = a->inst;
    ir address = gen_address(g, a, index), old = gen_load(g, a->scalar, address);
    ir expected = inst->op == BC_ATOMIC_CAS ? read_operand(g, inst->src[2], u->expected, lane) : NULL;
    ir value =
        inst->op == BC_ATOMIC_LOAD ? NULL : read_operand(g, inst->src[inst->src_count - 1], u->values, lane);
    gen_store(g, updated(g, inst->op, a->stored, old, expected, value), address);
    if (u->olds) gen_store(g, old, gen_offset(g, a->scalar, u->olds, lane));
}

static void update_lane(generator *g, ir lane, void *context) {
    const update *u = context;
    update_element(g, u, lane,
                   gen_spilled_lane(g, u->indices, gen_type(u->access.index.type, GEN_GROUP), lane));
}

/* Loads limit this, so one brings two indices. */
static void update_pair(generator *g, const update *u, unsigned lane) {
    ir pair = gen_spilled_lane(g, u->indices, LLVMInt64Type(), gen_u32(lane / 2));
    update_element(g, u, gen_u32(lane), gen_op_int(g, LLVMAnd, pair, UINT32_MAX));
    update_element(g, u, gen_u32(lane + 1), gen_op_int(g, LLVMLShr, pair, 32));
}

static ir spill_unless_uniform(generator *g, unsigned slot, bc_ref operand) {
    return gen_is_uniform(g->registers[operand].shape) ? NULL : gen_spill(g, slot, gen_read(g, operand));
}

static void update_privately(generator *g, const bc_inst *inst) {
    update u = {.access = gen_begin_access(g, inst)};
    kvm_scalar type = u.access.stored;
    u.indices = gen_spill(g, 0, u.access.index);
    if (inst->op == BC_ATOMIC_CAS) u.expected = spill_unless_uniform(g, 1, inst->src[2]);
    if (inst->op != BC_ATOMIC_LOAD) u.values = spill_unless_uniform(g, 2, inst->src[inst->src_count - 1]);
    if (inst->dst_count) u.olds = gen_spill(g, 3, gen_uniform(type, gen_constant(type, 0)));
    ir_block done = gen_block(g);
    if (!bc_is_64(u.access.index.type)) {
        ir_block partial = gen_block(g);
        gen_unless(g, gen_all(g, gen_active(g)), partial, GEN_EVEN);
        for (unsigned lane = 0; lane < g->width; lane += 2) update_pair(g, &u, lane);
        gen_jump(g, done, partial);
    }
    gen_each_lane(g, update_lane, &u);
    gen_enter(g, done);
    if (u.olds) gen_assign(g, inst, 0, gen_reload(g, u.olds, type));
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
    EACH_PART(p, g)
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
    bool is_one_place = array->kind != BC_LOCAL_ARRAY && gen_is_uniform(g->registers[inst->src[1]].shape);
    if (is_one_place && inst->op == BC_ATOMIC_ADD && bc_is_int(array->scalar))
        add_to_one_place(g, inst, is_private);
    else if (is_one_place && is_private && bc_is_order_free(&g->code, inst))
        combine_in_one_place(g, inst);
    else if (is_private)
        update_privately(g, inst);
    else
        gen_help(g, inst, gen_active(g));
}

void gen_atomic(generator *g, const bc_inst *inst) {
    const cpu_request_value *array = &g->values[inst->src[0]];
    if (!array->is_tally) {
        update_as(g, inst, array->kind == BC_SHARED_ARRAY || array->kind == BC_LOCAL_ARRAY);
        return;
    }
    ir_block direct = gen_block(g), done = gen_block(g);
    ir flag = gen_load(g, LLVMInt8Type(),
                       gen_in_frame(g, array->place + (uint32_t)offsetof(cpu_array, is_private)));
    gen_unless(g, gen_compare(g, LLVMIntNE, flag, gen_int(flag, 0)), direct, GEN_RARELY);
    update_as(g, inst, true);
    gen_jump(g, done, direct);
    update_as(g, inst, false);
    gen_enter(g, done);
}
