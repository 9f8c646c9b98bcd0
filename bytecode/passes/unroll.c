/* Writes out the trips of a short loop in which threads cooperate, as in a tree of shuffles or barriers. Its
 * distances then become constants, which decide lanes and bounds. */
#include "bytecode/eval.h"
#include "bytecode/passes/passes.h"

enum { MOST_TRIPS = 10, LONGEST_LOOP = 48, LONGEST_APPROACH = 16, MOST_GROWTH = 512 };

/* A register's constant, which holds only in the attempt that found it. */
typedef struct known {
    uint32_t attempt;
    uint64_t bits;
} known;

typedef struct unroller {
    bc_code *code;
    known *knowns; /* for each value */
    uint32_t attempt;
    bool gains;    /* in this attempt, a known register has met work that remains */
    uint32_t room; /* for more instructions */
} unroller;

static bool find_constant(const unroller *u, bc_ref v, uint64_t *bits) {
    bool is_constant = bc_is_constant(u->code, v);
    *bits = is_constant ? u->code->values.at[v].bits : u->knowns[v].bits;
    return is_constant || u->knowns[v].attempt == u->attempt;
}

static bool reads_known(const unroller *u, const bc_inst *inst) {
    for (unsigned k = 0; k < inst->src_count; k++)
        if (u->knowns[inst->src[k]].attempt == u->attempt) return true;
    return false;
}

static void evaluate(unroller *u, const bc_inst *inst, bool always_runs) {
    uint64_t in[3] = {0};
    bool is_known = always_runs && bc_can_eval(inst->op);
    for (unsigned k = 0; is_known && k < inst->src_count; k++)
        is_known = find_constant(u, inst->src[k], &in[k]);
    u->gains |= !is_known && inst->op != BC_BREAK && reads_known(u, inst);
    for (unsigned k = 0; k < inst->dst_count; k++) u->knowns[inst->dst[k]].attempt = 0;
    if (!is_known) return;
    kvm_scalar type = bc_scalar_of(u->code, inst->src[inst->op == BC_SELECT]);
    u->knowns[inst->dst[0]] = (known){
        u->attempt, bc_eval(inst->op, type, bc_scalar_of(u->code, inst->dst[0]), in[0], in[1], in[2])};
}

/* The END of a loop that cooperates and has only one jump; else NULL. It holds no other loop, and no
 * `block.*` instruction, whose code is long. */
static const bc_inst *find_end(const bc_inst *loop) {
    bool cooperates = false;
    unsigned depth = 0, jumps = 0;
    for (const bc_inst *inst = loop + 1; inst <= loop + LONGEST_LOOP && inst->op != BC_LOOP; inst++) {
        if (inst->op == BC_END && !depth) return cooperates && jumps == 1 ? inst : NULL;
        if (bc_op_is(inst->op, BC_IS_BLOCK) && inst->op != BC_BARRIER) return NULL;
        depth += (inst->op == BC_IF) - (inst->op == BC_END);
        jumps += inst->op == BC_BREAK || inst->op == BC_CONTINUE;
        cooperates |= inst->op == BC_WARP_SHFL || inst->op == BC_BARRIER;
    }
    return NULL;
}

/* How many of the body's instructions a thread goes through before it leaves, if constants decide; else 0. */
static uint32_t count_steps(unroller *u, const bc_inst *start, const bc_inst *loop, const bc_inst *end) {
    u->attempt++;
    const bc_inst *inst = loop;
    while (inst > start && loop - inst < LONGEST_APPROACH && !bc_op_is(inst[-1].op, BC_IS_FLOW)) inst--;
    for (; inst < loop; inst++) evaluate(u, inst, true);
    u->gains = false;
    for (uint32_t trip = 0, steps = 0, depth = 0; trip <= MOST_TRIPS; trip++)
        for (inst = loop + 1; inst < end; inst++) {
            uint64_t leaves = 0;
            if (inst->op == BC_CONTINUE) return 0;
            if (inst->op == BC_BREAK &&
                (depth || !inst->src_count || !find_constant(u, inst->src[0], &leaves)))
                return 0;
            steps++;
            if (leaves) return steps;
            depth += (inst->op == BC_IF) - (inst->op == BC_END);
            evaluate(u, inst, !depth);
        }
    return 0;
}

bool bc_unroll(bc_code *code) {
    if (!bc_contains(code, BC_LOOP)) return false;
    bc_arena *scratch = bc_arena_child(code->arena);
    unroller u = {.code = code, .knowns = BC_NEW(scratch, known, code->values.count), .room = MOST_GROWTH};
    uint32_t count = code->insts.count;
    const bc_inst *old = bc_duplicate(scratch, code->insts.at, count, sizeof *old);
    code->insts.count = 0;
    for (const bc_inst *inst = old; inst < old + count; inst++) {
        const bc_inst *end = inst->op == BC_LOOP ? find_end(inst) : NULL;
        uint32_t steps = end ? count_steps(&u, old, inst, end) : 0;
        if (!steps || !u.gains || steps > u.room) {
            BC_PUSH(code->arena, code->insts, *inst);
            continue;
        }
        u.room -= steps;
        for (const bc_inst *next = inst + 1; steps--; next = next + 1 == end ? inst + 1 : next + 1)
            if (next->op != BC_BREAK) bc_add_copy(code, next);
        inst = end;
    }
    bc_arena_free(scratch);
    if (u.room == MOST_GROWTH) return false;
    bc_split_registers(code);
    return true;
}
