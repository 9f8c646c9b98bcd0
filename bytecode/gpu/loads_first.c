/* In an innermost loop, moves the loads from the device's memory to the front of each run of statements.
 *
 *     a = load x[i]                  a = load x[i]
 *     s = max s, a                   j = add i, 256
 *     j = add i, 256        =>       b = load x[j]
 *     b = load x[j]                  s = max s, a
 *     s = max s, b                   s = max s, b
 *
 * A GPU's compiler schedules for itself, but strays little from the order that it is given once registers
 * are short. In as many registers, ptxas 13.0 then has up to 14 loads in flight where it had 4. */
#include "bytecode/analysis/loops.h"
#include "bytecode/gpu/teams.h"

/* A compiler cannot take these back for want of registers. */
enum { MOST_WORDS_PAST_BRANCH = 8 };

/* The latest runs, by their numbers, in which these things have happened to a register. */
typedef struct usage {
    uint32_t assigned_in; /* by an instruction that stays */
    uint32_t read_in;
    uint32_t needed_in; /* by a load that moves */
} usage;

typedef enum placing { STAYS, CAN_MOVE, MOVES } placing;

typedef struct mover {
    bc_code *code;
    const bc_inst *insts; /* the code as it was */
    const uint32_t *partners, *assignments;
    usage *values;
    uint8_t *placings;
    uint32_t run, stored_in; /* the latest run that has stored to the device's memory */
} mover;

/* Only arithmetic, plain accesses and `if`s of those make a run. So no load passes its check, a jump, a
 * barrier or a fence. */
static bool can_join_run(const mover *m, uint32_t first) {
    if (m->insts[first].op == BC_ELSE || m->insts[first].op == BC_END) return false;
    for (uint32_t at = first, end = bc_gpu_statement_end(m->insts, m->partners, first); at < end; at++) {
        bc_op op = m->insts[at].op;
        if (!bc_op_is(op, BC_IS_PURE) && op != BC_LOAD && op != BC_STORE && op != BC_IF && op != BC_ELSE &&
            op != BC_END)
            return false;
    }
    return true;
}

/* Nothing that a launch writes overlaps its `in` arrays. */
static bool can_move(const mover *m, const bc_inst *inst) {
    bool is_load = bc_gpu_loads_from_device(m->code, inst);
    if (inst->dst_count != 1 || (!is_load && !bc_op_is(inst->op, BC_IS_PURE))) return false;
    if (is_load && m->stored_in == m->run && bc_type_of(m->code, inst->src[0]).access != KVM_IN) return false;
    for (unsigned k = 0; k < inst->src_count; k++)
        if (m->values[inst->src[k]].assigned_in == m->run) return false;
    return m->assignments[inst->dst[0]] != BC_ASSIGNED_OFTEN && m->values[inst->dst[0]].read_in != m->run;
}

static void place(mover *m, uint32_t at, bool is_in_arm) {
    const bc_inst *inst = &m->insts[at];
    bool moves = !is_in_arm && can_move(m, inst);
    m->placings[at] = !moves ? STAYS : inst->op == BC_LOAD ? MOVES : CAN_MOVE;
    for (unsigned k = 0; k < inst->src_count; k++) m->values[inst->src[k]].read_in = m->run;
    for (unsigned k = 0; k < inst->dst_count && !moves; k++) m->values[inst->dst[k]].assigned_in = m->run;
    if (inst->op == BC_STORE && bc_is_register(m->code, inst->src[0])) m->stored_in = m->run;
}

/* Returns its end, which never parts the loads of a vector's components. */
static uint32_t find_run(mover *m, uint32_t first) {
    uint32_t at = first, words = 0, most_words = BC_GPU_MOST_LOADED_WORDS;
    for (m->run++; can_join_run(m, at);) {
        const bc_inst *inst = &m->insts[at];
        if (inst->op == BC_IF) most_words = MOST_WORDS_PAST_BRANCH;
        if (words >= most_words && (inst->op != BC_LOAD || !bc_access_component(inst))) break;
        for (uint32_t end = bc_gpu_statement_end(m->insts, m->partners, at); at < end; at++)
            place(m, at, inst->op == BC_IF);
        if (m->placings[at - 1] == MOVES) words += bc_gpu_word_count(bc_scalar_of(m->code, inst->dst[0]));
    }
    return at;
}

static void reorder(mover *m, uint32_t first, uint32_t end) {
    for (uint32_t at = end; at-- > first;) {
        const bc_inst *inst = &m->insts[at];
        if (m->placings[at] == CAN_MOVE && m->values[inst->dst[0]].needed_in == m->run)
            m->placings[at] = MOVES;
        for (unsigned k = 0; k < inst->src_count && m->placings[at] == MOVES; k++)
            m->values[inst->src[k]].needed_in = m->run;
    }
    bc_inst *next = &m->code->insts.at[first];
    for (uint32_t at = first; at < end; at++)
        if (m->placings[at] == MOVES) *next++ = m->insts[at];
    for (uint32_t at = first; at < end; at++)
        if (m->placings[at] != MOVES) *next++ = m->insts[at];
}

void bc_gpu_put_loads_first(bc_code *code) {
    if (!bc_contains(code, BC_LOOP)) return;
    bc_arena *scratch = bc_arena_child(code->arena);
    mover m = {.code = code,
               .insts = bc_duplicate(scratch, code->insts.at, code->insts.count, sizeof(bc_inst)),
               .partners = bc_partners(scratch, code),
               .assignments = bc_find_assignments(scratch, code),
               .values = BC_NEW(scratch, usage, code->values.count),
               .placings = BC_NEW(scratch, uint8_t, code->insts.count)};
    bc_loops loops = bc_find_loops(scratch, code);
    BC_EACH (const bc_loop_facts, loop, loops.all)
        for (uint32_t at = loop->first, end; loop->is_innermost && at < loop->last; at = end + (end == at)) {
            end = find_run(&m, at);
            reorder(&m, at, end);
        }
    bc_arena_free(scratch);
}
