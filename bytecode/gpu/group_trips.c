/* Runs a small loop that loads from the device's memory several trips at a time, so that their loads are in
 * flight together. A poll or a trip's fuel is then paid once for the group.
 *
 *     for i in a, n, s               while i + 3 * s < n
 *         v = load x[i]                  v = load x[i];  sum = add sum, v;  i = add i, s
 *         sum = add sum, v    =>         ...four times in all
 *     end                            end
 *                                    the loop as it was, for the last three trips at most
 *
 * Trips keep their order, so sums keep their bits. Groups of 8 or 16 are followed by groups of 4. */
#include "bytecode/analysis/loops.h"
#include "bytecode/gpu/passes.h"

enum {
    MOST_TRIPS = 16,
    FEW_TRIPS = 4,
    MOST_COST = 256,        /* of a group, in simple instructions */
    MOST_LOADED_WORDS = 32, /* likewise; each needs a register */
    MOST_GROWTH = 8192
};

typedef struct grouper {
    bc_builder b;
    const bc_inst *insts; /* the code as it was */
    const uint32_t *partners;
    const uint64_t *costs;
    bc_loops loops;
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

/* The copy that `versions` leaves for threads that may trap. */
static bool is_fallback(const grouper *g) {
    uint32_t first = g->loop->first;
    return first >= 2 && g->insts[first - 1].op == BC_ELSE && g->insts[first - 2].op == BC_END &&
           g->insts[g->partners[first - 2]].op == BC_LOOP &&
           g->insts[g->partners[first - 2]].origin == g->insts[first].origin;
}

/* 1 if there is nothing to gain. */
static uint32_t choose_trips(const grouper *g) {
    const bc_code *code = g->b.code;
    uint64_t cost = g->costs[g->loop->last] - g->costs[g->loop->first], words = 0;
    for (const bc_inst *inst = &g->insts[g->loop->first]; inst < &g->insts[g->loop->last]; inst++) {
        if (inst->op != BC_LOAD || !bc_is_register(code, inst->src[0])) continue;
        words += bc_gpu_word_count(bc_scalar_of(code, inst->dst[0]));
        /* A wide index is checked and added to the array's address on each trip, which takes registers too.
         */
        if (bc_is_64(bc_scalar_of(code, inst->src[1]))) words += 4;
    }
    uint32_t trips = words ? MOST_TRIPS : 1;
    while (trips > 1 &&
           (trips * cost > MOST_COST || trips * words > MOST_LOADED_WORDS || trips > g->loop->most_trips))
        trips /= 2;
    return trips;
}

/* Whether x comes before y, in the direction in which the loop counts; or, with BC_LE, is not behind it. */
static bc_ref precedes(grouper *g, bc_op order, bc_ref x, bc_ref y) {
    bool down = g->loop->counting.counter_is_first;
    return bc_op2(&g->b, order, down ? y : x, down ? x : y);
}

/* A counter before this limit has that many trips to go. If none has, it is the counter itself. */
static bc_ref find_limit(grouper *g, uint32_t trips) {
    bc_builder *b = &g->b;
    const bc_loop_facts *loop = g->loop;
    kvm_scalar type = loop->counting.test_type;
    bool down = loop->counting.counter_is_first;
    bc_ref counter = bc_bits(b, type, loop->counter->variable),
           step = bc_bits(b, KVM_U32, loop->counter->step);
    bc_ref distance = bc_op2(b, BC_SUB, down ? counter : loop->bound, down ? loop->bound : counter);
    bc_ref reach = bc_op_int(b, BC_MUL, step, trips - 1);
    bc_ref fits = bc_op2(b, BC_LT, reach, bc_bits(b, KVM_U32, distance));
    fits = bc_op2(b, BC_AND, fits, bc_op_int(b, BC_LE, step, UINT32_MAX / (trips - 1)));
    fits = bc_op2(b, BC_AND, fits, precedes(g, BC_LT, counter, loop->bound));
    return bc_select(b, fits, bc_op2(b, down ? BC_ADD : BC_SUB, loop->bound, bc_bits(b, type, reach)),
                     counter);
}

static void copy_trip(grouper *g, bool is_last) {
    const bc_loop_facts *loop = g->loop;
    for (uint32_t at = loop->first + 1; at < loop->last; at++) {
        if (at == loop->exit) continue;
        bc_inst *copy = bc_add_copy(g->b.code, &g->insts[at]);
        if (at != loop->counter->operation || !bc_is_step(copy->op) || is_last) continue;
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
    for (uint32_t trip = 1; trip <= trips; trip++) copy_trip(g, trip == trips);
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
    if (trips <= FEW_TRIPS) return marks_of_rest(g, trips - 1);
    write_groups(g, FEW_TRIPS, marks_of_rest(g, trips / FEW_TRIPS - 1));
    return marks_of_rest(g, FEW_TRIPS - 1);
}

bool bc_gpu_group_trips(bc_gpu_lowering *lowering) {
    bc_code *code = lowering->code;
    if (!bc_contains(code, BC_LOOP)) return false;
    bc_arena *scratch = bc_arena_child(code->arena);
    grouper g = {.partners = bc_partners(scratch, code),
                 .costs = bc_gpu_sum_costs(scratch, lowering),
                 .loops = bc_find_loops(scratch, code)};
    bc_gpu_old_code old = bc_gpu_take_code(lowering);
    g.insts = old.at;
    for (uint32_t at = 0; at < old.count; at++) {
        bc_inst inst = old.at[at];
        g.loop = inst.op == BC_LOOP ? bc_loop_at(&g.loops, at) : NULL;
        g.b = (bc_builder){code, inst.loc, inst.origin};
        if (g.loop && code->insts.count < at + MOST_GROWTH && is_plain(&g) && !is_fallback(&g)) {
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
