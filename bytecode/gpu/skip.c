/* Makes a dispatch do nothing if an earlier one has halted. The test stands at the top, as on the left, or as
 * late as a thread's first effect. Its own loads can then be in flight together with that of the status. They
 * are harmless: each still has its check.
 *
 *     ticket = load status               ticket = load status
 *     if earlier(ticket): return         if i >= n
 *     if i >= n                              if earlier(ticket): return
 *         trap                   =>          trap
 *     end                                end
 *     v = load x[i]                      v = load x[i]
 *     store y[i], v                      if earlier(ticket): return
 *                                        store y[i], v
 *
 * The comparison comes late too, since it is what waits for the status, and no compiler moves it past a
 * branch. */
#include "bytecode/gpu/teams.h"

enum { MOST_COPIES = 4 };

/* `halted` is a ticket or 0. */
static void return_if_earlier(bc_gpu_lowering *g, bc_builder *b, bc_ref halted) {
    bc_ref place = bc_op_int(b, BC_SUB, halted, 1);
    bc_if(b, bc_op2(b, BC_LT, place, bc_op_int(b, BC_SUB, bc_gpu_hidden(g, BC_GPU_TICKET, 0, 0), 1)));
    bc_emit_bare(b, BC_RETURN);
    bc_end(b);
}

/* A loop counts too, since it might never end on what a halted dispatch has left. */
static bool is_effect(const bc_code *code, const bc_inst *inst) {
    if (inst->op == BC_STORE) return bc_is_register(code, inst->src[0]);
    return !bc_op_is(inst->op, BC_IS_PURE) && inst->op != BC_LOAD && inst->op != BC_IF &&
           inst->op != BC_ELSE && inst->op != BC_END && inst->op != BC_RETURN;
}

static bool contains(const bc_code *code, const bc_inst *first, const bc_inst *end,
                     bool (*matches)(const bc_code *code, const bc_inst *inst)) {
    while (first < end && !matches(code, first)) first++;
    return first < end;
}

static bool cooperates(const bc_code *code, const bc_inst *inst) {
    (void)code;
    return bc_op_is(inst->op, BC_IS_WARP | BC_IS_BLOCK);
}

/* The first effect behind the last load that the test can pass. On the way, it is copied into `if`s with
 * effects. It passes the load's uses too, or a compiler would move the load down to them. */
static uint32_t find_place(const bc_code *code, const uint32_t *partners) {
    const bc_inst *insts = code->insts.at;
    uint32_t place = 0, copies = 0;
    for (uint32_t at = 0, end; at < code->insts.count; at = end) {
        end = bc_gpu_statement_end(insts, partners, at);
        if (contains(code, &insts[at], &insts[end], is_effect)) {
            bool is_one_arm = insts[at].op == BC_IF && partners[at] + 1 == end;
            if (!is_one_arm || contains(code, &insts[at], &insts[end], cooperates) || ++copies > MOST_COPIES)
                break;
        } else if (contains(code, &insts[at], &insts[end], bc_gpu_loads_from_device) || (place == at && at)) {
            place = end;
        }
    }
    return place;
}

static void write_tests(bc_gpu_lowering *g, bool is_late) {
    bc_code *code = g->code;
    bc_arena *scratch = bc_arena_child(g->arena);
    const uint32_t *partners = bc_partners(scratch, code);
    uint32_t place = is_late ? find_place(code, partners) : 0;
    bc_gpu_old_code old = bc_gpu_take_code(g);
    bc_builder b = bc_gpu_builder(g);
    bc_ref halted = bc_gpu_load_halted(g, &b);
    for (uint32_t at = 0, end; at < place; at = end) {
        end = bc_gpu_statement_end(old.at, partners, at);
        bc_gpu_keep(g, &old.at[at], 1);
        if (contains(code, &old.at[at], &old.at[end], is_effect)) return_if_earlier(g, &b, halted);
        bc_gpu_keep(g, &old.at[at + 1], end - at - 1);
    }
    return_if_earlier(g, &b, halted);
    if (place < old.count) bc_gpu_keep(g, &old.at[place], old.count - place);
    bc_arena_free(scratch);
}

void bc_gpu_skip_late(bc_gpu_lowering *g) {
    write_tests(g, true);
    g->skips_late = true;
}

void bc_gpu_skip_after_halt(bc_gpu_lowering *g) {
    write_tests(g, false);
}
