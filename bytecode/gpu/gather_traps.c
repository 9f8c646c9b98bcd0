/* One piece of code, at the kernel's end, records whichever trap a thread has met. Where a check fails, the
 * thread only notes the site and its values in registers. That keeps modules small, and the code that records
 * has a single access, for drivers that run both arms of every branch.
 *
 *     if i >= length                 loop
 *         note.trap i, length            if i >= length
 *         return                =>           site = 7; a = i; b = length
 *     end                                    break
 *     ...                                end
 *                                        ...
 *                                        break
 *                                    end
 *                                    if site != 0: record site, gid, a and b
 */
#include "bytecode/gpu/passes.h"

typedef struct gatherer {
    bc_gpu_lowering *g;
    bc_builder b;
    bc_ref record[BC_GPU_STATUS_WORDS];
    uint32_t words; /* of the longest record */
    bc_ref has_returned;
} gatherer;

typedef struct survey {
    uint32_t words;        /* of the longest record; 0 if nothing traps */
    uint32_t first_escape; /* the first outermost statement in which a thread may return with a note */
} survey;

static survey survey_notes(const bc_code *code) {
    survey found = {0, code->insts.count};
    uint32_t statement = 0, depth = 0;
    bool returns = false;
    for (uint32_t i = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        if (!depth) statement = i, returns = false;
        depth += (inst->op == BC_IF || inst->op == BC_LOOP) - (inst->op == BC_END);
        returns |= inst->op == BC_RETURN;
        uint32_t words = inst->op == BC_NOTE_TRAP ? bc_gpu_record_words(code, inst) : 0;
        if (found.words < words) found.words = words;
        if (found.words && returns && statement < found.first_escape) found.first_escape = statement;
    }
    return found;
}

static void take_note(gatherer *t, const bc_inst *note) {
    bc_builder *b = &t->b;
    bc_ref *next = &t->record[BC_GPU_RECORD_VALUES], words[2];
    bc_assign(b, t->record[BC_GPU_RECORD_SITE], bc_u32(b, note->aux));
    for (unsigned k = 0; k < note->src_count; k++)
        for (unsigned w = 0, count = bc_gpu_split(b, note->src[k], words); w < count; w++)
            bc_assign(b, *next++, words[w]);
}

/* A return becomes a break from each loop around it, and at last from one that only goes round once. */
static void emit_code(gatherer *t, const bc_inst *first, const bc_inst *end) {
    bc_builder *b = &t->b;
    struct {
        bool is_loop, in_loop, returns;
    } open[BC_MAX_LOWERED_NESTING + 1] = {{0}}, *top = open;
    for (const bc_inst *inst = first; inst < end; inst++) {
        b->loc = inst->loc;
        if (inst->op == BC_NOTE_TRAP) {
            take_note(t, inst);
        } else if (inst->op == BC_RETURN && t->has_returned != BC_NONE) {
            if (top->in_loop) bc_assign(b, t->has_returned, bc_bool(b, true));
            bc_break(b, BC_NONE);
            top->returns = true;
        } else {
            bc_gpu_keep(t->g, inst, 1);
        }
        if (inst->op == BC_IF || inst->op == BC_LOOP) {
            top++;
            top->is_loop = inst->op == BC_LOOP;
            top->in_loop = top->is_loop || top[-1].in_loop;
            top->returns = false;
        } else if (inst->op == BC_END && top > open) {
            if (top->is_loop && top->returns) bc_break(b, t->has_returned);
            top[-1].returns |= top->returns;
            top--;
        }
    }
}

/* The status starts as zeros, so one compare-and-swap claims the record, fills it, and then halts. */
static void emit_record(gatherer *t) {
    bc_gpu_lowering *g = t->g;
    bc_builder *b = &t->b;
    bc_if(b, bc_op_int(b, BC_NE, t->record[BC_GPU_RECORD_SITE], 0));
    bc_ref at = bc_variable(b, bc_u32(b, BC_GPU_STATUS_TRAP)), word = bc_gpu_hidden(g, BC_GPU_TICKET, 0, 0);
    for (unsigned axis = 0; axis < 3; axis++) t->record[BC_GPU_RECORD_GID + axis] = bc_gpu_gid(g, b, axis);
    bc_loop(b);
    bc_ref is_last = BC_NONE;
    for (uint32_t k = 0; k < t->words; k++) {
        is_last = bc_op_int(b, BC_EQ, at, BC_GPU_STATUS_TRAP + k);
        word = bc_select(b, is_last, t->record[k], word);
    }
    bc_ref old = bc_gpu_compare_and_swap(b, bc_gpu_hidden(g, BC_GPU_STATUS, 0, 0), at, 0, bc_u32(b, 0), word);
    bc_ref is_taken = bc_op_int(b, BC_NE, old, 0);
    bc_break(b, bc_op2(b, BC_OR, is_taken, bc_op_int(b, BC_EQ, at, BC_GPU_STATUS_HALTED)));
    bc_ref next = bc_op_int(b, BC_ADD, at, 1);
    bc_emit(b, BC_SELECT, at, is_last, bc_u32(b, BC_GPU_STATUS_HALTED), next);
    bc_end(b);
    bc_end(b);
}

void bc_gpu_gather_traps(bc_gpu_lowering *g) {
    survey found = survey_notes(g->code);
    if (!found.words) return;
    bc_gpu_old_code old = bc_gpu_take_code(g);
    gatherer t = {.g = g, .b = bc_gpu_builder(g), .words = found.words, .has_returned = BC_NONE};
    for (uint32_t k = 0; k < t.words; k++)
        if (k == BC_GPU_RECORD_SITE || k >= BC_GPU_RECORD_VALUES)
            t.record[k] = bc_variable(&t.b, bc_u32(&t.b, 0));
    emit_code(&t, old.at, old.at + found.first_escape);
    if (found.first_escape < old.count) {
        t.has_returned = bc_variable(&t.b, bc_bool(&t.b, false));
        bc_loop(&t.b);
        emit_code(&t, old.at + found.first_escape, old.at + old.count);
        bc_break(&t.b, BC_NONE);
        bc_end(&t.b);
        g->interface.upkeep++;
    }
    emit_record(&t);
    g->interface.upkeep += t.words + 1;
    g->interface.may_halt = true;
}
