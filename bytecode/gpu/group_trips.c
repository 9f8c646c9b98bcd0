/* Runs a small loop that loads from the device's memory several trips at a time, so that their loads are in
 * flight together. A poll or a trip's fuel is then paid once for the group.
 *
 *     for i in a, n, s               while i + 3 * s < n
 *         v = load x[i]                  v = load x[i];  sum = add sum, v;  i = add i, s
 *         sum = add sum, v    =>         ...four times in all
 *     end                            end
 *                                    the loop as it was, for the last four trips at most
 *
 * Trips keep their order, so sums keep their bits. Groups of 8, 12 or 16 are followed by groups of 4. */
#include "bytecode/analysis/loops.h"
#include "bytecode/gpu/passes.h"

enum {
    MOST_TRIPS = 16,
    FEW_TRIPS = 4,
    MOST_COST = 256, /* of a group, in simple instructions */
    MOST_GROWTH = 8192
};

typedef struct grouper {
    const bc_gpu_lowering *lowering;
    bc_builder b;
    const bc_inst *insts; /* the code as it was */
    const uint64_t *costs;
    bc_loops loops;
    bc_ref *bounds;            /* for each loop: what its bound is a copy of */
    const bc_loop_facts *loop; /* the current one */
} grouper;

/* Whether the counter moves towards a fixed bound, and nothing else ends the loop but a trap. */
static bool is_plain(const grouper *g) {
    const bc_loop_facts *loop = g->loop;
    if (!loop->counter || !loop->is_innermost || !bc_is_invariant(&g->loops, loop, loop->bound)) return false;
    for (uint32_t at = loop->first + 1; at < loop->last; at++) {
        bc_op op = g->insts[at].op;
        if ((op == BC_BREAK) != (at == loop->exit) || op == BC_CONTINUE || op == BC_RETURN ||
            bc_op_is(op, BC_IS_WARP | BC_IS_BLOCK))
            return false;
    }
    bc_counting c = loop->counting;
    bool follows = c.counter_is_first ? c.update == BC_SUB || c.update == BC_STEP_DOWN
                                      : c.update == BC_ADD || c.update == BC_STEP_UP;
    return follows && c.test == BC_LE && !c.updates_first && !bc_is_64(c.test_type);
}

/* 1 if there is nothing to gain. */
static uint32_t choose_trips(const grouper *g) {
    const bc_code *code = g->b.code;
    uint64_t cost = g->costs[g->loop->last] - g->costs[g->loop->first], words = 0;
    for (const bc_inst *inst = &g->insts[g->loop->first]; inst < &g->insts[g->loop->last]; inst++) {
        if (!bc_gpu_loads_from_device(code, inst)) continue;
        words += bc_gpu_word_count(bc_scalar_of(code, inst->dst[0]));
        /* A wide index is checked and added to the array's address on each trip, which takes registers too.
         */
        if (bc_is_64(bc_scalar_of(code, inst->src[1]))) words += 4;
    }
    uint32_t trips = words ? MOST_TRIPS : 1;
    while (trips > 1 && (trips * cost > MOST_COST || trips * words > BC_GPU_MOST_LOADED_WORDS ||
                         trips > g->loop->most_trips))
        trips -= trips > FEW_TRIPS ? FEW_TRIPS : trips / 2;
    return trips;
}

/* Whether x comes before y, in the direction in which the loop counts; or, with BC_LE, is not behind it. */
static bc_ref precedes(grouper *g, bc_op order, bc_ref x, bc_ref y) {
    bool down = g->loop->counting.counter_is_first;
    return bc_op2(&g->b, order, down ? y : x, down ? x : y);
}

/* Whether the counter rises to a length by a constant, which are both below 2^31. */
static bool stays_low(const grouper *g) {
    const bc_gpu_lowering *lowering = g->lowering;
    const bc_code *code = lowering->code;
    bc_ref step = g->loop->counter->step;
    if (lowering->pipeline.target->wide || g->loop->counter->op != BC_STEP_UP ||
        g->loop->counting.test_type != KVM_U32 || !bc_is_constant(code, step) ||
        code->values.at[step].bits > INT32_MAX)
        return false;
    for (uint32_t k = 0; k < code->params.count; k++)
        if (code->params.at[k] == g->bounds[g->loop - g->loops.all.at])
            return lowering->inputs.at[k].kind == BC_GPU_LENGTH;
    return false;
}

/* A group adds its steps plainly, where a `for` stops at its bound. So its last step must not wrap, which may
 * leave one more trip for the loop behind it. Nothing reads a `for`'s counter afterwards. */
static bc_ref bound_for_groups(grouper *g) {
    bc_builder *b = &g->b;
    const bc_loop_facts *loop = g->loop;
    if (!bc_is_step(loop->counter->op) || stays_low(g)) return loop->bound;
    kvm_scalar type = loop->counting.test_type;
    bool down = loop->counting.counter_is_first;
    uint32_t least = bc_is_signed(type) ? 1u << 31 : 0;
    bc_ref last = bc_op2(b, down ? BC_ADD : BC_SUB, bc_constant(b->code, type, least - down),
                         bc_bits(b, type, loop->counter->step));
    return bc_op2(b, down ? BC_MAX : BC_MIN, loop->bound, last);
}

/* A counter before this limit has that many trips to go. If none has, it is the counter itself. */
static bc_ref find_limit(grouper *g, uint32_t trips) {
    bc_builder *b = &g->b;
    const bc_loop_facts *loop = g->loop;
    kvm_scalar type = loop->counting.test_type;
    bool down = loop->counting.counter_is_first;
    bc_ref counter = bc_bits(b, type, loop->counter->variable),
           step = bc_bits(b, KVM_U32, loop->counter->step);
    bc_ref bound = bound_for_groups(g);
    bc_ref distance = bc_op2(b, BC_SUB, down ? counter : bound, down ? bound : counter);
    bc_ref reach = bc_op_int(b, BC_MUL, step, trips - 1);
    bc_ref fits = bc_op2(b, BC_LT, reach, bc_bits(b, KVM_U32, distance));
    fits = bc_op2(b, BC_AND, fits, bc_op_int(b, BC_LE, step, UINT32_MAX / (trips - 1)));
    fits = bc_op2(b, BC_AND, fits, precedes(g, BC_LT, counter, bound));
    return bc_select(b, fits, bc_op2(b, down ? BC_ADD : BC_SUB, bound, bc_bits(b, type, reach)), counter);
}

static void copy_trip(grouper *g) {
    const bc_loop_facts *loop = g->loop;
    for (uint32_t at = loop->first + 1; at < loop->last; at++) {
        if (at == loop->exit) continue;
        bc_inst *copy = bc_add_copy(g->b.code, &g->insts[at]);
        if (at != loop->counter->operation || !bc_is_step(copy->op)) continue;
        copy->op = copy->op == BC_STEP_UP ? BC_ADD : BC_SUB;
        copy->src_count = 2;
    }
}

static void write_groups(grouper *g, uint32_t trips, uint32_t marks) {
    bc_builder *b = &g->b;
    bc_ref limit = find_limit(g, trips);
    bc_emit(b, BC_LOOP, BC_NONE, BC_NONE, BC_NONE, BC_NONE)->aux = marks;
    bc_ref counter = bc_bits(b, g->loop->counting.test_type, g->loop->counter->variable);
    bc_break(b, precedes(g, BC_LE, limit, counter));
    for (uint32_t trip = 0; trip < trips; trip++) copy_trip(g);
    bc_end(b);
}

/* What is left of a `for` is too brief to poll or pause in. Another loop's counter might wrap. */
static uint32_t marks_of_rest(const grouper *g, uint32_t most_trips) {
    const bc_inst *head = &g->insts[g->loop->first];
    return head->is_counted ? (most_trips + BC_GPU_LAST_ITERATIONS) << BC_GPU_ITERATIONS_SHIFT : head->aux;
}

/* Returns the marks for the loop that ends the work. */
static uint32_t write_all_groups(grouper *g, uint32_t trips) {
    write_groups(g, trips, g->insts[g->loop->first].aux);
    if (trips <= FEW_TRIPS) return marks_of_rest(g, trips);
    write_groups(g, FEW_TRIPS, marks_of_rest(g, trips / FEW_TRIPS - 1));
    return marks_of_rest(g, FEW_TRIPS);
}

bool bc_gpu_group_trips(bc_gpu_lowering *lowering) {
    bc_code *code = lowering->code;
    if (!bc_contains(code, BC_LOOP)) return false;
    bc_arena *scratch = bc_arena_child(code->arena);
    grouper g = {.lowering = lowering,
                 .costs = bc_gpu_sum_costs(scratch, lowering),
                 .loops = bc_find_loops(scratch, code)};
    g.bounds = BC_NEW(scratch, bc_ref, g.loops.all.count);
    for (uint32_t n = 0; n < g.loops.all.count; n++)
        if (g.loops.all.at[n].counter) g.bounds[n] = bc_source_of(&g.loops, code, g.loops.all.at[n].bound);
    bc_gpu_old_code old = bc_gpu_take_code(lowering);
    g.insts = old.at;
    for (uint32_t at = 0; at < old.count; at++) {
        bc_inst inst = old.at[at];
        g.loop = inst.op == BC_LOOP ? bc_loop_at(&g.loops, at) : NULL;
        g.b = (bc_builder){code, inst.loc, inst.origin};
        if (g.loop && code->insts.count < at + MOST_GROWTH && !inst.is_cold && is_plain(&g)) {
            uint32_t trips = choose_trips(&g);
            if (trips > 1) inst.aux = write_all_groups(&g, trips);
        }
        bc_gpu_keep(lowering, &inst, 1);
    }
    bc_arena_free(scratch);
    if (code->insts.count == old.count) return false;
    bc_split_registers(code);
    return true;
}
