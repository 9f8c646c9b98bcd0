/* The terms of an exact sum. The array's data is the worker's cpu_terms, and a group appends its lanes there.
 */
#include "exec_cpu/native/compiler/generator.h"
#include "exec_cpu/sums/terms.h"

typedef struct appender {
    ir terms;
    ir cells, values; /* spilled lanes */
} appender;

static ir field(generator *g, ir terms, size_t offset) {
    return gen_offset(g, LLVMInt8Type(), terms, gen_u32((uint32_t)offset));
}

static ir count_of(generator *g, ir terms) {
    return gen_load(g, LLVMInt32Type(), field(g, terms, offsetof(cpu_terms, count)));
}

/* Takes the next `count` places of the list. */
static void reserve(generator *g, ir terms, uint32_t count, ir *cells, ir *values) {
    ir first = count_of(g, terms);
    gen_store(g, gen_op_int(g, LLVMAdd, first, count), field(g, terms, offsetof(cpu_terms, count)));
    *cells = gen_offset(g, LLVMInt32Type(), field(g, terms, offsetof(cpu_terms, cells)), first);
    *values = gen_offset(g, LLVMDoubleType(), field(g, terms, offsetof(cpu_terms, values)), first);
}

static void append_lane(generator *g, ir lane, void *context) {
    const appender *a = context;
    ir cell, value;
    reserve(g, a->terms, 1, &cell, &value);
    gen_store(g, gen_spilled_lane(g, a->cells, LLVMInt32Type(), lane), cell);
    gen_store(g, gen_spilled_lane(g, a->values, LLVMDoubleType(), lane), value);
}

static void append_group(generator *g, const bc_inst *inst, ir terms) {
    gen_value cells = gen_read_lanes(g, inst->src[1]), values = gen_read_lanes(g, inst->src[2]);
    EACH_GROUP_VECTOR(p, g) {
        cells.at[p] = gen_op_int(g, LLVMMul, cells.at[p], g->values[inst->src[0]].components);
        cells.at[p] = gen_op_int(g, LLVMAdd, cells.at[p], bc_access_component(inst));
        if (values.type == KVM_F32) values.at[p] = gen_cast(g, LLVMFPExt, values.at[p], LLVMDoubleType());
    }
    values.type = KVM_F64;
    ir_block partial = g->is_full ? NULL : gen_block(g);
    if (partial) gen_unless(g, gen_all(g, gen_active(g)), partial, GEN_EVEN);
    ir first_cell, first_value;
    reserve(g, terms, g->width, &first_cell, &first_value);
    gen_spill_to(g, first_cell, cells);
    gen_spill_to(g, first_value, values);
    if (!partial) return;
    ir_block done = gen_block(g);
    gen_jump(g, done, partial);
    gen_each_lane(g, append_lane, &(appender){terms, gen_spill(g, 0, cells), gen_spill(g, 1, values)});
    gen_enter(g, done);
}

void gen_add_terms(generator *g, const bc_inst *inst) {
    ir terms = g->registers[inst->src[0]].input;
    ir_block done = gen_block(g);
    if (bc_is_64(bc_scalar_of(&g->code, inst->src[1]))) {
        gen_help(g, inst, gen_active(g));
    } else {
        append_group(g, inst, terms);
        gen_unless(g, gen_compare(g, LLVMIntUGE, count_of(g, terms), gen_u32(CPU_DRAIN_AT)), done,
                   GEN_MOSTLY);
        gen_call_helper(g, inst, gen_u32(0));
    }
    /* The helper leaves terms in the list only if memory has run out. */
    gen_unless(g, gen_compare(g, LLVMIntEQ, count_of(g, terms), gen_u32(0)), g->finished, GEN_RARELY);
    gen_enter(g, done);
    kvm_scalar type = g->values[inst->src[0]].scalar;
    if (inst->dst_count) gen_assign(g, inst, 0, gen_uniform(type, gen_constant(type, 0)));
}
