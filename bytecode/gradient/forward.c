/* Running a slice of the kernel forward.
 *
 * The backward code recomputes values, often many times, so that must change nothing. Most loads see what the
 * array held before the launch, and simply load it again. The others are **late**. For those the stage first
 * **records**: it runs the kernel once with its writes, on working copies, and keeps what they loaded.
 * Outside loops a register keeps it. In a loop it goes to the thread's column of the **log**, whose size an
 * earlier stage has counted. A replay then reads the log in the same order. */
#include "bytecode/gradient/stage.h"

bc_ref ad_value(ad_stage *s, const ad_node *node) {
    switch (node->op) {
    case AD_CONSTANT: return bc_constant(s->b.code, node->type, node->bits);
    case AD_BUILTIN: return ad_builtin(s, (bc_builtin)node->bits, node->axis);
    case AD_ARRAY: return ad_bind(s, AD_PRIMAL, node->array, 0);
    case AD_PARAM: {
        bc_ref whole = ad_bind(s, AD_PRIMAL, s->tree->arrays.at[node->bits], 0);
        return bc_component(s->b.code, whole, node->component);
    }
    default: return node->emitted.value;
    }
}

/* ---- Memory ---- */

static bc_ref run_load(ad_stage *s, const ad_node *load) {
    if (!load->facts.is_late) return ad_load(s, ad_element_of(s, AD_PRIMAL, load));
    if (s->purpose == AD_REPLAYING && load->activity.snapshot) return ad_read_snapshot(s, load);
    if (s->purpose == AD_REPLAYING)
        return load->activity.has_log ? ad_read_log(s, load->type) : load->emitted.kept;
    bc_ref value = ad_load(s, ad_element_of(s, AD_WORKING, load));
    if (s->purpose == AD_COUNTING_ROWS && load->activity.has_log) ad_skip_rows(s, ad_words(load->type));
    if (s->purpose == AD_KEEPING_LOADS && load->activity.has_log) ad_write_log(s, value);
    if (s->purpose == AD_KEEPING_LOADS && load->activity.is_kept && !load->activity.has_log)
        bc_assign(&s->b, load->emitted.kept, value);
    return value;
}

static void check_adder(ad_stage *s, const ad_node *add) {
    bc_builder *b = &s->b;
    bc_ref own = bc_op_int(b, BC_ADD, ad_thread_in_launch(s), 1);
    bc_ref other = ad_emit_access(s, BC_ATOMIC_XCHG, ad_element_of(s, AD_ADDERS, add), own, true);
    bc_ref is_alone = bc_op2(b, BC_OR, bc_op_int(b, BC_EQ, other, 0), bc_op2(b, BC_EQ, other, own));
    ad_refuse_unless(s, is_alone, bc_sprintf(s->tree->arena, AD_ADDITIONS_CAUSE, add->array->name),
                     AD_ADDITIONS_HINT);
}

static void run_write(ad_stage *s, const ad_node *write) {
    const ad_array *array = write->array;
    if (ad_is_extreme(write)) {
        ad_run_extreme(s, write);
    } else if (s->purpose == AD_COUNTING_TIES && ad_is_block_extreme(write) && array->takes) {
        ad_count_block_tie(s, write);
    } else if (write->op == AD_CLEAR) {
        ad_clear(s, array->space, ad_bind(s, AD_WORKING, array, 0), ad_u32(s, 0), array->cells);
    } else if (array->slice == s->tree->slice) {
        if (array->checks_adders && write->op == BC_ATOMIC_ADD) check_adder(s, write);
        ad_element element = ad_element_of(s, AD_WORKING, write);
        ad_emit_access(s, write->op, element, ad_value(s, ad_written_value(write)), false);
    }
    if (s->purpose == AD_KEEPING_LOADS && ad_marks_writes(array))
        ad_store(s, ad_element_of(s, AD_WRITTEN, write), ad_u32(s, 1));
}

/* ---- Operations ---- */

/* Written code has no instruction for the step of a `for` that stops on its bound. */
static bc_ref run_step(bc_builder *b, bool rises, bc_ref counter, bc_ref step, bc_ref bound) {
    kvm_scalar type = bc_unsigned(bc_scalar_of(b->code, counter));
    bc_ref gap = bc_bits(b, type, bc_op2(b, BC_SUB, rises ? bound : counter, rises ? counter : bound));
    bc_ref has_room = bc_op2(b, BC_LT, bc_bits(b, type, step), gap);
    return bc_op3(b, BC_SELECT, has_room, bc_op2(b, rises ? BC_ADD : BC_SUB, counter, step), bound);
}

static bc_ref run_operation(ad_stage *s, const ad_node *node) {
    bc_builder *b = &s->b;
    if (node->op == BC_LEN) return ad_length(s, node->src[0]->array, node->axis);
    bc_ref src[3] = {BC_NONE, BC_NONE, BC_NONE};
    for (unsigned k = 0; k < node->count && (!k || node->op != AD_RESULT); k++)
        src[k] = ad_value(s, node->src[k]);
    if (node->op == AD_RESULT || node->op == AD_ROUNDED || node->op == BC_STOP_GRADIENT) return src[0];
    if (bc_is_step(node->op)) return run_step(b, node->op == BC_STEP_UP, src[0], src[1], src[2]);
    if (node->op == BC_RAND_U32 || node->op == BC_RAND_F32) {
        bc_ref dst[] = {bc_temporary(b, node->op == BC_RAND_U32 ? KVM_U32 : KVM_F32),
                        bc_temporary(b, KVM_U64)};
        bc_emit_copy(
            b, &(bc_inst){.op = (uint16_t)node->op, .dst_count = 2, .src_count = 1, .dst = dst, .src = src});
        return dst[node->result];
    }
    bc_ref result = node->type ? bc_temporary(b, node->type) : BC_NONE;
    bc_emit(b, node->op, result, src[0], src[1], src[2]);
    return result;
}

/* ---- Control ---- */

/* NOLINTBEGIN(misc-no-recursion): as deep as the tree */

static void run_if(ad_stage *s, const ad_node *branch) {
    const ad_construct *construct = branch->construct;
    AD_EACH (join, construct->values)
        if (ad_in_slice(s->tree, join)) join->emitted.value = bc_temporary(&s->b, join->type);
    bc_if(&s->b, ad_value(s, branch->src[0]));
    for (unsigned arm = 0; arm < 2; arm++) {
        if (arm) bc_else(&s->b);
        ad_run_region(s, construct->arms[arm]);
        AD_EACH (join, construct->values)
            if (ad_in_slice(s->tree, join))
                bc_assign(&s->b, join->emitted.value, ad_value(s, join->src[arm]));
    }
    bc_end(&s->b);
}

ad_nodes ad_start_carried(ad_stage *s, const ad_node *loop) {
    ad_nodes carried = {0};
    AD_EACH (node, loop->construct->values) {
        if (!ad_in_slice(s->tree, node)) continue;
        node->emitted.value = bc_variable(&s->b, ad_value(s, node->src[0]));
        BC_PUSH(s->tree->arena, carried, node);
    }
    return carried;
}

void ad_begin_trips(ad_stage *s, const ad_node *loop) {
    const ad_region *body = loop->construct->arms[0];
    bc_loop(&s->b);
    ad_run_nodes(s, body, 0, loop->construct->head);
    s->b.loc = loop->loc;
    if (!ad_is_constant(loop->src[0], false)) bc_break(&s->b, ad_value(s, loop->src[0]));
    ad_run_nodes(s, body, loop->construct->head, body->nodes.count);
}

/* All at once, since one may be another's next. */
void ad_advance(ad_stage *s, ad_nodes carried) {
    bc_ref *next = BC_NEW(s->tree->arena, bc_ref, carried.count);
    for (uint32_t k = 0; k < carried.count; k++)
        next[k] = bc_variable(&s->b, ad_value(s, carried.at[k]->src[1]));
    for (uint32_t k = 0; k < carried.count; k++) bc_assign(&s->b, carried.at[k]->emitted.value, next[k]);
}

void ad_end_trips(ad_stage *s, const ad_node *loop, ad_nodes carried) {
    s->b.loc = loop->loc;
    bc_ref done = bc_variable(&s->b, ad_value(s, loop->src[1]));
    ad_advance(s, carried);
    if (!ad_is_constant(loop->src[1], false)) bc_break(&s->b, done);
    bc_end(&s->b);
}

static void run_loop(ad_stage *s, const ad_node *loop) {
    ad_nodes carried = ad_start_carried(s, loop);
    ad_begin_trips(s, loop);
    ad_end_trips(s, loop, carried);
    AD_EACH (node, carried) node->exit->emitted.value = node->emitted.value;
}

void ad_run_nodes(ad_stage *s, const ad_region *region, uint32_t first, uint32_t end) {
    for (uint32_t k = first; k < end; k++) {
        ad_node *node = region->nodes.at[k];
        if (!ad_in_slice(s->tree, node)) continue;
        s->b.loc = node->loc;
        if (node->activity.has_log && !ad_is_load(node)) node->emitted.cursor = bc_variable(&s->b, s->cursor);
        if (node->op == BC_IF)
            run_if(s, node);
        else if (node->op == BC_LOOP)
            run_loop(s, node);
        else if (ad_is_write(node))
            run_write(s, node);
        else if (node->op == BC_BARRIER && node->activity.snapshot)
            node->emitted.value = ad_take_snapshots(s, node);
        else
            node->emitted.value = ad_is_load(node) ? run_load(s, node) : run_operation(s, node);
    }
}

void ad_run_region(ad_stage *s, const ad_region *region) {
    ad_run_nodes(s, region, 0, region->nodes.count);
}

/* NOLINTEND(misc-no-recursion) */

/* ---- Recording ---- */

static bool is_wanted(const ad_node *node, ad_purpose purpose) {
    if (purpose == AD_COUNTING_ROWS) return node->activity.has_log;
    if (purpose == AD_KEEPING_LOADS)
        return node->activity.is_kept || node->activity.has_log ||
               (ad_is_write(node) && !ad_is_extreme(node) && ad_marks_writes(node->array));
    return (ad_is_extreme(node) || ad_is_block_extreme(node)) && node->array->takes;
}

static bool shares_writes(const ad_tree *tree) {
    AD_EACH (node, tree->nodes)
        if (ad_in_slice(tree, node) && ad_is_write(node) && !node->array->is_owned && !ad_is_extreme(node))
            return true;
    return false;
}

void ad_record(ad_stage *s, ad_purpose purpose) {
    ad_tree *tree = s->tree;
    ad_begin_slice(tree);
    AD_EACH (node, tree->nodes) {
        if (is_wanted(node, purpose)) ad_need(tree, node);
        if (node->activity.is_kept && !node->activity.has_log)
            node->emitted.kept = bc_variable(&s->b, ad_zero(s, node->type));
    }
    ad_close_slice(tree, tree->root, AD_RECORDING);
    bool synchronizes = tree->synchronizes && shares_writes(tree);
    AD_EACH (node, tree->nodes)
        if (synchronizes && ad_is_barrier(node)) ad_need(tree, node);
    ad_close_slice(tree, tree->root, AD_RECORDING);
    ad_check_repeats(tree);
    s->purpose = purpose;
    ad_run_region(s, tree->root);
    s->purpose = AD_REPLAYING;
    if (synchronizes) ad_emit_effect(s, tree->kernel->facts.needs_whole_blocks ? BC_BARRIER : BC_WARP_SYNC);
}
