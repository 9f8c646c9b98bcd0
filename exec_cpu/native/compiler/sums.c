/* The terms of an exact sum. The array's data is the worker's cpu_terms, and a group appends its lanes there.
 */
#include "exec_cpu/native/compiler/generator.h"
#include "exec_cpu/sums/terms.h"

/* The components of one element that neighbouring instructions add to. */
typedef struct element {
    gen_access access;
    ir terms;
    gen_value cells, values[KVM_MAX_COMPONENTS];
    ir spilled_cells, spilled_values[KVM_MAX_COMPONENTS];
} element;

static ir field(generator *g, const element *e, size_t offset) {
    return gen_offset(g, LLVMInt8Type(), e->terms, gen_u32((uint32_t)offset));
}

static ir count_of(generator *g, const element *e) {
    return gen_load(g, LLVMInt32Type(), field(g, e, offsetof(cpu_terms, count)));
}

static void increase(generator *g, ir counter, uint32_t amount) {
    gen_store(g, gen_op_int(g, LLVMAdd, gen_load(g, LLVMInt32Type(), counter), amount), counter);
}

/* Takes a scalar or a vector of each. */
static void append(generator *g, const element *e, ir cells, ir values) {
    ir first = count_of(g, e);
    uint32_t count = gen_is_vector(cells) ? gen_count_lanes(cells) : 1;
    if (e->access.stored == KVM_F32) values = gen_cast(g, LLVMFPExt, values, LLVMDoubleType());
    gen_store(g, cells, gen_offset(g, LLVMInt32Type(), field(g, e, offsetof(cpu_terms, cells)), first));
    gen_store(g, values, gen_offset(g, LLVMDoubleType(), field(g, e, offsetof(cpu_terms, values)), first));
    gen_store(g, gen_op_int(g, LLVMAdd, first, count), field(g, e, offsetof(cpu_terms, count)));
    if (e->access.count > 1) increase(g, field(g, e, offsetof(cpu_terms, whole_count)), count);
}

static void append_lane(generator *g, ir lane, void *context) {
    const element *e = context;
    ir cell = gen_spilled_lane(g, e->spilled_cells, LLVMInt32Type(), lane);
    for (unsigned k = 0; k < e->access.count; k++)
        append(g, e, gen_op_int(g, LLVMAdd, cell, k),
               gen_spilled_lane(g, e->spilled_values[k], e->access.scalar, lane));
}

/* Each lane's cell, followed by the others of its element. */
static ir spread_cells(generator *g, ir firsts, unsigned count) {
    unsigned lanes[KVM_MAX_COMPONENTS * MOST_VECTOR_LANES], length = count * g->vector_lanes;
    ir components[KVM_MAX_COMPONENTS * MOST_VECTOR_LANES];
    for (unsigned k = 0; k < length; k++) {
        lanes[k] = k / count;
        components[k] = gen_u32(k % count);
    }
    return gen_op(g, LLVMAdd, gen_shuffle(g, firsts, firsts, lanes, length),
                  LLVMConstVector(components, length));
}

static void append_vector(generator *g, const element *e, unsigned p) {
    ir values[KVM_MAX_COMPONENTS] = {NULL};
    unsigned count = e->access.count;
    for (unsigned k = 0; k < count; k++) values[k] = e->values[k].at[p];
    append(g, e, spread_cells(g, e->cells.at[p], count), gen_interleave(g, values, count));
}

static void append_group(generator *g, element *e) {
    const gen_access *a = &e->access;
    e->cells = gen_widen(g, a->index, GEN_LANES);
    EACH_GROUP_VECTOR(p, g)
    e->cells.at[p] = gen_op_int(g, LLVMAdd, gen_op_int(g, LLVMMul, e->cells.at[p], a->stride),
                                bc_access_component(a->inst));
    for (unsigned k = 0; k < a->count; k++) e->values[k] = gen_read_lanes(g, a->inst[k].src[2]);
    ir_block partial = g->is_full ? NULL : gen_block(g);
    if (partial) gen_unless(g, gen_all(g, gen_active(g)), partial, GEN_EVEN);
    EACH_GROUP_VECTOR(p, g) append_vector(g, e, p);
    if (!partial) return;
    ir_block done = gen_block(g);
    gen_jump(g, done, partial);
    e->spilled_cells = gen_spill(g, 0, e->cells);
    for (unsigned k = 0; k < a->count; k++) e->spilled_values[k] = gen_spill(g, 1 + k, e->values[k]);
    gen_each_lane(g, append_lane, e);
    gen_enter(g, done);
}

/* Terms for one cell are better side by side, where the accumulator folds them. */
static bool adds_whole_elements(const gen_access *a) {
    return a->count == a->stride && a->stored == KVM_F32 && !a->inst->dst_count && !bc_is_64(a->index.type) &&
           (a->index.shape.form == GEN_LANES || a->index.shape.slope);
}

unsigned gen_add_terms(generator *g, const bc_inst *inst) {
    element e = {.access = gen_begin_access(g, inst), .terms = g->registers[inst->src[0]].input};
    if (!adds_whole_elements(&e.access)) e.access.count = 1;
    ir_block done = gen_block(g);
    if (bc_is_64(e.access.index.type)) {
        gen_help(g, inst);
    } else {
        append_group(g, &e);
        gen_unless(g, gen_compare_int(g, LLVMIntUGE, count_of(g, &e), CPU_DRAIN_AT), done, GEN_MOSTLY);
        gen_call_helper(g, inst, gen_constant(KVM_U64, 0));
    }
    /* The helper leaves terms in the list only if memory has run out. */
    gen_unless(g, gen_compare_int(g, LLVMIntEQ, count_of(g, &e), 0), g->finished, GEN_RARELY);
    gen_enter(g, done);
    if (inst->dst_count)
        gen_assign(g, inst, 0, gen_uniform(e.access.stored, gen_constant(e.access.stored, 0)));
    return e.access.count;
}
