/* `atomic.min` and `atomic.max`. The values that equal an element's final **extreme** share its adjoint, and
 * its earlier value is one of them. So two stages come first: one finds the extremes, and one counts the
 * **ties**. */
#include "bytecode/gradient/stage.h"

/* What each of the values that tie for an extreme gets, the element's earlier one among them. */
static bc_ref share_of(ad_stage *s, bc_ref adjoint, bc_ref ties, bc_ref earlier_ties) {
    bc_builder *b = &s->b;
    ties = bc_op2(b, BC_ADD, ties, bc_to(b, KVM_U32, earlier_ties));
    return bc_op2(b, BC_DIV, adjoint, bc_to(b, bc_scalar_of(b->code, adjoint), ties));
}

/* ---- In an array parameter ---- */

void ad_run_extreme(ad_stage *s, const ad_node *atomic) {
    ad_element extreme = ad_element_of(s, AD_EXTREMES, atomic);
    bc_ref value = ad_value(s, ad_written_value(atomic));
    if (s->purpose == AD_FINDING_EXTREMES) {
        ad_emit_access(s, atomic->op, extreme, value, false);
        return;
    }
    bc_if(&s->b, bc_op2(&s->b, BC_EQ, value, ad_load(s, extreme)));
    ad_emit_access(s, BC_ATOMIC_ADD, ad_element_of(s, AD_TIES, atomic), ad_u32(s, 1), false);
    bc_end(&s->b);
}

bc_ref ad_take_extreme(ad_stage *s, const ad_node *atomic) {
    bc_builder *b = &s->b;
    const ad_node *value = ad_written_value(atomic);
    bc_ref extreme = ad_load(s, ad_element_of(s, AD_EXTREMES, atomic));
    bc_ref earlier_ties = bc_op2(b, BC_EQ, ad_load(s, ad_element_of(s, AD_PRIMAL, atomic)), extreme);
    bc_ref adjoint = ad_load(s, ad_element_of(s, AD_ADJOINT, atomic));
    bc_ref share = share_of(s, adjoint, ad_load(s, ad_element_of(s, AD_TIES, atomic)), earlier_ties);
    bc_ref wins = bc_op2(b, BC_EQ, ad_value(s, value), extreme);
    return bc_op3(b, BC_SELECT, wins, share, ad_zero(s, value->type));
}

/* What is left of the adjoint for an element's earlier value. A NaN that nothing replaced keeps all. */
bc_ref ad_leave_extreme(ad_stage *s, const ad_array *array, bc_ref adjoint) {
    bc_builder *b = &s->b;
    bc_ref ties = ad_load_own(s, AD_TIES, array), earlier = ad_load_own(s, AD_PRIMAL, array);
    bc_ref earlier_ties = bc_op2(b, BC_EQ, earlier, ad_load_own(s, AD_EXTREMES, array));
    earlier_ties = bc_op2(b, BC_OR, earlier_ties, bc_op_int(b, BC_EQ, ties, 0));
    return bc_op3(b, BC_SELECT, earlier_ties, share_of(s, adjoint, ties, earlier_ties),
                  ad_zero(s, array->type.scalar));
}

/* ---- In a shared array ----
 * Its atomics run on the working copy, since the kernel reads their result. Nothing keeps the earlier value,
 * but that was the extreme unless some atomic has replaced another. The count of ties has a bit for this. */

#define REPLACED (UINT32_C(1) << 31)

static ad_element in_block(ad_stage *s, ad_role role, const ad_array *array, bc_ref cell) {
    bc_ref first = bc_op_int(&s->b, BC_MUL, ad_block_in_launch(s), array->cells);
    return ad_cell(ad_bind_flat(s, role, array), bc_op2(&s->b, BC_ADD, first, cell));
}

void ad_save_block_extremes(ad_stage *s, const ad_array *array) {
    bc_ref cell = ad_begin_for(s, ad_thread_in_block(s), array->cells);
    bc_ref extreme = ad_load(s, ad_cell(ad_bind(s, AD_WORKING, array, 0), cell));
    ad_store(s, in_block(s, AD_EXTREMES, array, cell), extreme);
    ad_end_for(s, cell, bc_block_threads(s->tree->kernel));
}

void ad_count_block_tie(ad_stage *s, const ad_node *atomic) {
    bc_builder *b = &s->b;
    bc_ref cell = ad_value(s, atomic->src[0]), value = ad_value(s, ad_written_value(atomic));
    bc_ref old = ad_emit_access(s, atomic->op, ad_element_of(s, AD_WORKING, atomic), value, true);
    bc_ref extreme = ad_load(s, in_block(s, AD_EXTREMES, atomic->array, cell));
    ad_element ties = in_block(s, AD_TIES, atomic->array, cell);
    bc_if(b, bc_op2(b, BC_EQ, value, extreme));
    ad_emit_access(s, BC_ATOMIC_ADD, ties, ad_u32(s, 1), false);
    bc_if(b, bc_op2(b, BC_NE, old, extreme));
    ad_emit_access(s, BC_ATOMIC_OR, ties, ad_u32(s, REPLACED), false);
    bc_end(b);
    bc_end(b);
}

bc_ref ad_share_block_extreme(ad_stage *s, const ad_node *write, bc_ref adjoint) {
    bc_builder *b = &s->b;
    bc_ref cell = ad_value(s, write->src[0]), ties = ad_load(s, in_block(s, AD_TIES, write->array, cell));
    bc_ref earlier_ties = bc_op_int(b, BC_LT, ties, REPLACED), wins = earlier_ties;
    if (ad_is_block_extreme(write)) {
        bc_ref extreme = ad_load(s, in_block(s, AD_EXTREMES, write->array, cell));
        wins = bc_op2(b, BC_EQ, ad_value(s, ad_written_value(write)), extreme);
    }
    bc_ref share = share_of(s, adjoint, bc_op_int(b, BC_AND, ties, REPLACED - 1), earlier_ties);
    return bc_op3(b, BC_SELECT, wins, share, ad_zero(s, write->array->type.scalar));
}
