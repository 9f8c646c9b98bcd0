/* The backward code of accesses. A load **gives** to its element's adjoint. A write **takes** that adjoint
 * for the value that it wrote, and a store leaves it zero. Many threads may give to one element, and the
 * result must not depend on their order:
 *
 *   the element is one thread's      a plain addition
 *   the array is only read           an exact sum, or a gather (gather.c)
 *   it is also written               an exact sum in AD_TERMS, since the adjoint itself is still being taken
 *   a block wrote it, and reads it   each warp adds to a copy of its own, and a write takes from all copies
 */
#include "bytecode/gradient/stage.h"

/* ---- The warps' copies ---- */

bool ad_updates_copies(const ad_tree *tree, const ad_region *region) {
    AD_EACH_WITHIN (node, tree, region)
        if (node->activity.is_active && node->facts.is_late && ad_has_copies(tree, node->array)) return true;
    return false;
}

/* Where this block's copies start. */
static bc_ref first_copy(ad_stage *s, const ad_array *array) {
    bc_builder *b = &s->b;
    if (!array->cells || s->context->shares_copies) return ad_u32(s, 0);
    bc_ref block = ad_block_in_launch(s);
    return bc_op_int(b, BC_MUL, block, (int64_t)array->cells * ad_count_warps(s->tree->kernel));
}

static ad_element in_copy(ad_stage *s, const ad_node *access, bc_ref warp) {
    bc_builder *b = &s->b;
    ad_element element = ad_element_of(s, AD_COPIES, access);
    bc_ref start = bc_op2(b, BC_MUL, warp, ad_count_cells(s, access->array));
    start = bc_op2(b, BC_ADD, start, first_copy(s, access->array));
    return ad_cell(element.array, bc_op2(b, BC_ADD, start, element.indices[0]));
}

static bc_ref is_first_of(ad_stage *s, bc_ref lanes) {
    return bc_op2(&s->b, BC_EQ, bc_op1(&s->b, BC_CTZ, lanes), ad_builtin(s, BC_LANE, 0));
}

/* For the first lane of each set of peers, the sum of their terms. In each round a lane adds what its next
 * peer holds, and every second one then drops out. */
static bc_ref add_among_peers(ad_stage *s, bc_ref peers, bc_ref term) {
    bc_builder *b = &s->b;
    bc_ref own = bc_op2(b, BC_SHL, ad_u32(s, 1), ad_builtin(s, BC_LANE, 0)),
           before = bc_op_int(b, BC_SUB, own, 1);
    bc_ref rank = bc_op1(b, BC_POPCNT, bc_op2(b, BC_AND, peers, before));
    bc_ref later = bc_op2(b, BC_AND, peers, bc_op1(b, BC_NOT, bc_op2(b, BC_OR, before, own)));
    bc_ref sum = bc_variable(b, term);
    bc_loop(b);
    bc_ref has_next = bc_op_int(b, BC_NE, later, 0);
    bc_break(b, bc_op1(b, BC_NOT, bc_op1(b, BC_WARP_ANY, has_next)));
    bc_ref more = bc_op2(b, BC_ADD, sum, bc_op2(b, BC_WARP_SHFL, sum, bc_op1(b, BC_CTZ, later)));
    bc_emit(b, BC_SELECT, sum, has_next, more, sum);
    bc_ref staying = bc_op1(b, BC_WARP_BALLOT, bc_op_int(b, BC_EQ, bc_op_int(b, BC_AND, rank, 1), 0));
    bc_emit(b, BC_AND, later, later, staying, BC_NONE);
    bc_emit(b, BC_SHR, rank, rank, ad_u32(s, 1), BC_NONE);
    bc_end(b);
    return sum;
}

static void give_to_copy(ad_stage *s, const ad_node *load, bc_ref term) {
    bc_builder *b = &s->b;
    ad_element element = in_copy(s, load, ad_builtin(s, BC_WARP, 0));
    bool agree = ad_index_variance(load) != AD_VARYING, differ = ad_differs_in_block(s->tree, load);
    if (!differ) {
        bc_ref peers =
            agree ? bc_op1(b, BC_WARP_ACTIVE, BC_NONE) : bc_op1(b, BC_WARP_MATCH, element.indices[0]);
        term = agree ? bc_op1(b, BC_WARP_ADD, term) : add_among_peers(s, peers, term);
        bc_if(b, is_first_of(s, peers));
    }
    ad_add_to(s, element, term);
    if (!differ) bc_end(b);
}

/* ---- Loads ---- */

/* In a loop, the lanes that all read one element send one term. */
static void give_to_sum(ad_stage *s, const ad_node *load, bc_ref term) {
    bc_builder *b = &s->b;
    bool combines = load->region->loop && ad_index_variance(load) != AD_VARYING;
    if (combines) {
        term = bc_op1(b, BC_WARP_ADD, term);
        bc_if(b, is_first_of(s, bc_op1(b, BC_WARP_ACTIVE, BC_NONE)));
    }
    ad_emit_access(s, BC_ATOMIC_ADD, ad_element_of(s, ad_sum_role(load->array), load), term, false);
    if (combines) bc_end(b);
}

/* Without a race, an element that the launch writes is read by that thread alone, or by its block. */
static void give_late(ad_stage *s, const ad_node *load, bc_ref term) {
    bc_builder *b = &s->b;
    bc_if(b, bc_op_int(b, BC_EQ, ad_load(s, ad_element_of(s, AD_WRITTEN, load)), 0));
    give_to_sum(s, load, term);
    bc_else(b);
    if (ad_has_copies(s->tree, load->array))
        give_to_copy(s, load, term);
    else
        ad_add_to(s, ad_element_of(s, AD_ADJOINT, load), term);
    bc_end(b);
}

/* The gather collects what was read at its offset, and the last stage the rest. */
static void give_gathered(ad_stage *s, const ad_node *load, bc_ref term) {
    bc_builder *b = &s->b;
    const ad_gathered *gathered = load->emitted.gathered;
    if (ad_continues_total(s, load)) return;
    bc_ref is_at_offset = ad_is_at_offset(s, load), total = gathered->group->emitted.total;
    if (s->offset) {
        term = bc_op3(b, BC_SELECT, is_at_offset, term, ad_zero(s, load->type));
        bc_emit(b, BC_ADD, total, total, term, BC_NONE);
        return;
    }
    bc_if(b, bc_op1(b, BC_NOT, is_at_offset));
    give_to_sum(s, load, term);
    bc_end(b);
}

void ad_give(ad_stage *s, const ad_node *load, bc_ref term) {
    const ad_array *array = load->array;
    if (load->emitted.gathered)
        give_gathered(s, load, term);
    else if (ad_is_private(array))
        ad_add_to(s, ad_element_of(s, AD_ADJOINT, load), term);
    else if (array->space == AD_SHARED)
        give_to_copy(s, load, term);
    else if (load->facts.is_late)
        give_late(s, load, term);
    else
        give_to_sum(s, load, term);
    if (load->facts.is_late && ad_has_copies(s->tree, array)) ad_emit_effect(s, BC_WARP_SYNC);
}

/* ---- Updates ---- */

/* The load of a store's own element that is a term of the stored value, or NULL. */
static ad_node *find_own_term(const ad_node *store) {
    const ad_node *sum = ad_written_value(store);
    for (unsigned k = 0; k < sum->count; k++) {
        ad_node *term = sum->src[k];
        bool is_term = sum->op == BC_ADD || (sum->op == BC_SUB && !k) || (sum->op == BC_FMA && k == 2);
        if (is_term && term->op == BC_LOAD && term->array == store->array && ad_name_one_element(term, store))
            return term;
    }
    return NULL;
}

static bool is_overwritten_between(const ad_node *load, const ad_node *store) {
    AD_EACH (other, store->array->accesses)
        if (ad_is_write(other) && other->number > load->number && other->number < store->number &&
            !ad_are_apart(other, store))
            return true;
    return false;
}

void ad_find_updates(ad_context *context) {
    ad_tree *tree = context->tree;
    uint32_t *uses = BC_NEW(tree->arena, uint32_t, tree->nodes.count);
    context->is_update = BC_NEW(tree->arena, bool, tree->nodes.count);
    AD_EACH (node, tree->nodes)
        for (unsigned k = 0; node->activity.has_reverse && k < node->count; k++) uses[node->src[k]->number]++;
    AD_EACH (store, tree->nodes) {
        if (store->op != BC_STORE || !store->activity.has_reverse || !ad_is_private(store->array)) continue;
        ad_node *load = find_own_term(store);
        if (!load || !load->activity.is_active || load->facts.is_late || load->region != store->region)
            continue;
        if (uses[load->number] > 1 || uses[ad_written_value(store)->number] > 1) continue;
        if (is_overwritten_between(load, store)) continue;
        context->is_update[store->number] = true;
        load->activity.is_active = load->activity.has_reverse = false;
    }
}

static bool clears_adjoint(const ad_stage *s, const ad_node *write) {
    return ad_overwrites(write) && !s->context->is_update[write->number];
}

/* ---- Writes ---- */

/* If several threads store one value to an element, only one of them may take its adjoint. */
static bc_ref take_from(ad_stage *s, const ad_node *write, ad_element element, bool is_alone) {
    bc_ref zero = ad_zero(s, ad_written_value(write)->type);
    if (!clears_adjoint(s, write) || s->offset) return ad_load(s, element);
    if (!is_alone && ad_written_value(write)->activity.is_active)
        return ad_emit_access(s, BC_ATOMIC_XCHG, element, zero, true);
    bc_ref adjoint = ad_load(s, element);
    ad_store(s, element, zero);
    return adjoint;
}

static bc_ref take(ad_stage *s, const ad_node *write) {
    const ad_array *array = write->array;
    bc_ref adjoint = BC_NONE;
    if (array->space == AD_GLOBAL || ad_is_private(array))
        adjoint = take_from(s, write, ad_element_of(s, AD_ADJOINT, write), array->has_owned_writes);
    for (uint32_t warp = 0; ad_has_copies(s->tree, array) && warp < ad_count_warps(s->tree->kernel); warp++) {
        bc_ref part =
            take_from(s, write, in_copy(s, write, ad_u32(s, warp)), ad_differs_in_block(s->tree, write));
        adjoint = adjoint == BC_NONE ? part : bc_op2(&s->b, BC_ADD, adjoint, part);
    }
    return adjoint;
}

void ad_reverse_write(ad_stage *s, const ad_node *write) {
    const ad_array *array = write->array;
    if (write->op != AD_CLEAR) {
        bc_ref adjoint = ad_is_extreme(write) ? ad_take_extreme(s, write) : take(s, write);
        if (array->has_block_extremes) adjoint = ad_share_block_extreme(s, write, adjoint);
        ad_accumulate(s, ad_written_value(write), adjoint);
    } else if (ad_is_private(array)) {
        ad_clear(s, AD_LOCAL, ad_bind(s, AD_ADJOINT, array, 0), ad_u32(s, 0), array->cells);
    } else {
        bc_ref copies = ad_bind(s, AD_COPIES, array, 0);
        ad_clear(s, AD_SHARED, copies, first_copy(s, array), array->cells * ad_count_warps(s->tree->kernel));
    }
}

/* ---- Whole elements ---- */

static bool is_plain(const ad_stage *s, const ad_node *access) {
    const ad_array *array = access->array;
    if (s->offset || array->has_extremes || ad_has_copies(s->tree, array)) return false;
    if (ad_is_load(access))
        return ad_is_private(array) && !access->emitted.gathered && access->emitted.total == BC_NONE;
    return !ad_overwrites(access) || array->has_owned_writes;
}

bool ad_reverse_element(ad_stage *s, ad_node *const *accesses, uint32_t count) {
    ad_node *parts[BC_MAX_ELEMENT_SCALARS];
    bc_ref adjoints[BC_MAX_ELEMENT_SCALARS];
    uint32_t used = 0;
    for (uint32_t k = 0; k < count; k++) {
        if (!is_plain(s, accesses[k])) return false;
        if (ad_is_load(accesses[k]) ? accesses[k]->emitted.adjoint != BC_NONE
                                    : accesses[k]->activity.has_reverse)
            parts[used++] = accesses[k];
    }
    for (uint32_t k = 0; k < used; k++) adjoints[k] = ad_load(s, ad_element_of(s, AD_ADJOINT, parts[k]));
    for (uint32_t k = 0; k < used; k++) {
        if (ad_is_write(parts[k])) ad_accumulate(s, ad_written_value(parts[k]), adjoints[k]);
        adjoints[k] = ad_is_write(parts[k]) ? ad_zero(s, ad_written_value(parts[k])->type)
                                            : bc_op2(&s->b, BC_ADD, adjoints[k], parts[k]->emitted.adjoint);
    }
    for (uint32_t k = 0; k < used; k++)
        if (ad_is_load(parts[k]) || clears_adjoint(s, parts[k]))
            ad_store(s, ad_element_of(s, AD_ADJOINT, parts[k]), adjoints[k]);
    return true;
}

/* ---- Merging ---- */

bc_ref ad_load_own(ad_stage *s, ad_role role, const ad_array *array) {
    return ad_load(s, ad_cell(ad_bind_flat(s, role, array), ad_builtin(s, BC_GID, 0)));
}

void ad_write_merge(ad_context *context, const ad_array *array) {
    ad_stage stage, *s = &stage;
    bc_builder *b = &s->b;
    ad_begin_stage(s, context, "merge");
    s->plan.over = array->number;
    memcpy(s->function.block, (uint32_t[]){BC_DEFAULT_BLOCK, 1, 1}, sizeof s->function.block);
    bc_ref cell = ad_builtin(s, BC_GID, 0), adjoint = ad_load_own(s, AD_ADJOINT, array);
    if (array->has_extremes) adjoint = ad_leave_extreme(s, array, adjoint);
    if (ad_has_terms(array)) adjoint = bc_op2(b, BC_ADD, adjoint, ad_load_own(s, AD_TERMS, array));
    for (uint32_t warp = 0; ad_has_copies(s->tree, array) && warp < ad_count_warps(s->tree->kernel); warp++) {
        bc_ref at = bc_op2(b, BC_ADD, bc_op_int(b, BC_MUL, ad_builtin(s, BC_GDIM, 0), warp), cell);
        adjoint = bc_op2(b, BC_ADD, adjoint, ad_load(s, ad_cell(ad_bind(s, AD_COPIES, array, 0), at)));
    }
    ad_store(s, ad_cell(ad_bind_flat(s, AD_ADJOINT, array), cell), adjoint);
    ad_end_stage(s);
}
