/* The log is an array of words, with a column for each thread. A thread's cursor is its next row. */
#include "bytecode/gradient/stage.h"

/* Snapshots need a block's columns side by side. Without barriers, a last block may lack most of its threads.
 */
bc_ref ad_thread_in_launch(ad_stage *s) {
    bc_builder *b = &s->b;
    if (s->tree->kernel->facts.needs_whole_blocks) {
        bc_ref first = bc_op_int(b, BC_MUL, ad_block_in_launch(s), bc_block_threads(s->tree->kernel));
        return bc_op2(b, BC_ADD, first, ad_thread_in_block(s));
    }
    bc_ref column = ad_builtin(s, BC_GID, 2);
    for (unsigned axis = 2; axis--;) {
        column = bc_op2(b, BC_MUL, column, ad_builtin(s, BC_GDIM, axis));
        column = bc_op2(b, BC_ADD, column, ad_builtin(s, BC_GID, axis));
    }
    return column;
}

static ad_element word_at(ad_stage *s, bc_ref row, uint32_t word, bc_ref column) {
    return (ad_element){.array = ad_bind(s, AD_LOG, NULL, 0),
                        .indices = {bc_op_int(&s->b, BC_ADD, row, word), column}};
}

/* A count stops at its greatest, for which no log can be had. */
void ad_skip_rows(ad_stage *s, uint32_t rows) {
    bc_ref so_far =
        s->purpose == AD_COUNTING_ROWS ? bc_op_int(&s->b, BC_MIN, s->cursor, UINT32_MAX - rows) : s->cursor;
    bc_emit(&s->b, BC_ADD, s->cursor, so_far, ad_u32(s, rows), BC_NONE);
}

void ad_write_log(ad_stage *s, bc_ref value) {
    bc_builder *b = &s->b;
    kvm_scalar type = bc_scalar_of(b->code, value);
    bc_ref bits = bc_bits(b, bc_unsigned(type), value), column = ad_thread_in_launch(s);
    for (uint32_t word = 0; word < ad_words(type); word++) {
        bc_ref part = bc_to(b, KVM_U32, word ? bc_op_int(b, BC_SHR, bits, 32) : bits);
        ad_store(s, word_at(s, s->cursor, word, column), part);
    }
    ad_skip_rows(s, ad_words(type));
}

static bc_ref read_at(ad_stage *s, kvm_scalar type, bc_ref row, bc_ref column) {
    bc_builder *b = &s->b;
    bc_ref bits = bc_to(b, bc_unsigned(type), ad_load(s, word_at(s, row, 0, column)));
    if (!bc_is_64(type)) return bc_bits(b, type, bits);
    bc_ref high = bc_op_int(b, BC_SHL, bc_to(b, KVM_U64, ad_load(s, word_at(s, row, 1, column))), 32);
    return bc_bits(b, type, bc_op2(b, BC_OR, high, bits));
}

bc_ref ad_read_log(ad_stage *s, kvm_scalar type) {
    bc_ref value = read_at(s, type, s->cursor, ad_thread_in_launch(s));
    ad_skip_rows(s, ad_words(type));
    return value;
}

void ad_need_log(ad_tree *tree, const ad_region *scope) {
    AD_EACH_WITHIN (node, tree, scope)
        if (node->activity.has_log) ad_need(tree, node);
}

/* ---- Snapshots ---- */

static void write_snapshot(ad_stage *s, const ad_snapshot *snapshot, bc_ref start) {
    bc_builder *b = &s->b;
    bc_assign(b, s->cursor, bc_op_int(b, BC_ADD, start, snapshot->first_row));
    bc_ref share = ad_begin_for(s, ad_u32(s, 0), snapshot->shares);
    bc_ref cell = bc_op_int(b, BC_MUL, share, bc_block_threads(s->tree->kernel));
    cell = bc_op_int(b, BC_MIN, bc_op2(b, BC_ADD, cell, ad_thread_in_block(s)), snapshot->array->cells - 1);
    ad_write_log(s, ad_load(s, ad_cell(ad_bind(s, AD_WORKING, snapshot->array, 0), cell)));
    ad_end_for(s, share, 1);
}

/* The threads may have logged different amounts, and must agree on the rows. */
bc_ref ad_take_snapshots(ad_stage *s, const ad_node *barrier) {
    bc_ref start = bc_op1(&s->b, BC_BLOCK_MAX, s->cursor);
    uint32_t rows = barrier->activity.snapshot->end_row;
    for (const ad_snapshot *each = barrier->activity.snapshot; each && s->purpose == AD_KEEPING_LOADS;
         each = each->before)
        write_snapshot(s, each, start);
    bc_assign(&s->b, s->cursor, start);
    ad_skip_rows(s, rows);
    return start;
}

bc_ref ad_read_snapshot(ad_stage *s, const ad_node *load) {
    bc_builder *b = &s->b;
    const ad_snapshot *snapshot = load->activity.snapshot;
    uint32_t threads = bc_block_threads(s->tree->kernel);
    bc_ref cell = ad_value(s, load->src[0]),
           row = bc_op_int(b, BC_ADD, snapshot->barrier->emitted.value, snapshot->first_row);
    if (snapshot->shares > 1) {
        row = bc_op2(b, BC_ADD, row,
                     bc_op_int(b, BC_MUL, bc_op_int(b, BC_DIV, cell, threads), ad_words(load->type)));
        cell = bc_op_int(b, BC_REM, cell, threads);
    }
    bc_ref first = bc_op_int(b, BC_MUL, ad_block_in_launch(s), threads);
    return read_at(s, load->type, row, bc_op2(b, BC_ADD, first, cell));
}
