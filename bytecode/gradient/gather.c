/* A stencil's threads read their neighbours, so its backward code would scatter. This stage gathers instead.
 * It has a thread for each element, which runs the backward code of each thread that read the element, and
 * keeps only what that one gives to it:
 *
 *     y[i] = a * x[i - 1] + b * x[i + 1]     =>     if i + 1 was a thread: total += a * d_y[i + 1]
 *                                                   if i - 1 was a thread: total += b * d_y[i - 1]
 *                                                   d_x[i] += total
 *
 * An index that is clamped or wraps round counts as its usual offset. What an edge reads elsewhere goes to an
 * exact sum in the next stage. This one only reads the other adjoints, so it must come first. */
#include "bytecode/gradient/stage.h"

enum {
    MOST_OFFSET = 1 << 20,
    MOST_SEARCH_DEPTH = 12,
    MOST_COMPARED_WRITES = 256,
    MOST_NODES = 1 << 20, /* times the offsets */
    /* The gather may cost this many times the kernel, and this many instructions for each atomic it saves. */
    KERNEL_COST = 4,
    ATOMIC_COST = 64
};

/* ---- Indices ---- */

/* `gid + offset` along an axis; or, with an axis of -1, only the offset. */
typedef struct usual_index {
    bool is_known, is_exact;
    int axis;
    uint32_t offset;
} usual_index;

static bool is_fixed(const ad_node *node) {
    return node->facts.variance == AD_SAME_IN_LAUNCH && !node->region->parent;
}

static bool follows_thread(usual_index index) {
    return index.is_known && index.axis >= 0;
}

/* Under a remainder, adding the `modulus` changes nothing.
 * NOLINTNEXTLINE(misc-no-recursion): bounded by MOST_SEARCH_DEPTH */
static usual_index find_usual(const ad_tree *tree, const ad_node *node, const ad_node *modulus,
                              unsigned depth) {
    const usual_index unknown = {0};
    uint32_t factor = 0;
    int axis = ad_followed_axis(tree, &node->facts.form, &factor);
    bool is_modulus = modulus && modulus->facts.form.rest &&
                      ad_differ_by_constant(&node->facts.form, &modulus->facts.form) &&
                      node->facts.form.offset == modulus->facts.form.offset;
    if (node->op == AD_CONSTANT || is_modulus)
        return (usual_index){true, !is_modulus, -1, is_modulus ? 0 : node->facts.form.offset};
    if (!node->facts.form.rest)
        return axis >= 0 && factor == 1 ? (usual_index){true, true, axis, node->facts.form.offset} : unknown;
    if (depth == MOST_SEARCH_DEPTH || !bc_is_int(node->type) || !node->count) return unknown;
    bool wraps = node->op == BC_MOD || node->op == BC_REM;
    ad_node *const *src = node->src + (node->op == BC_SELECT);
    if (!bc_is_int(src[0]->type)) return unknown;
    usual_index x = find_usual(tree, src[0], wraps ? src[1] : modulus, depth + 1);
    x.is_exact = false;
    switch (node->op) {
    case BC_TO:
    case BC_BITS:
    case BC_ABS:
    case BC_AND: return x;
    case BC_MOD:
    case BC_REM:
        if (src[1]->op == AD_CONSTANT && (int32_t)x.offset > (int64_t)(src[1]->bits / 2))
            x.offset -= (uint32_t)src[1]->bits;
        return follows_thread(x) ? x : unknown;
    case BC_ADD:
    case BC_SUB: {
        usual_index y = find_usual(tree, src[1], modulus, depth + 1);
        if (!x.is_known || !y.is_known || (y.axis >= 0 && (x.axis >= 0 || node->op == BC_SUB)))
            return unknown;
        return (usual_index){true, false, x.axis >= 0 ? x.axis : y.axis,
                             node->op == BC_ADD ? x.offset + y.offset : x.offset - y.offset};
    }
    case BC_MIN:
    case BC_MAX:
    case BC_SELECT:
    case AD_JOIN: {
        usual_index y = find_usual(tree, src[1], modulus, depth + 1);
        y.is_exact = false;
        return follows_thread(x) && (x.offset || !follows_thread(y)) ? x : follows_thread(y) ? y : unknown;
    }
    default: return unknown;
    }
}

static ad_gathered *describe(const ad_tree *tree, const ad_node *load) {
    ad_gathered found = {.is_exact = true};
    unsigned axes = 0;
    for (unsigned d = 0; d < ad_rank(load); d++) {
        found.axes[d] = -1;
        if (is_fixed(load->src[d])) continue;
        usual_index index = find_usual(tree, load->src[d], NULL, 0);
        int32_t offset = (int32_t)index.offset;
        if (!follows_thread(index) || axes >> index.axis & 1 || offset > MOST_OFFSET || offset < -MOST_OFFSET)
            return NULL;
        axes |= 1u << index.axis;
        found.axes[d] = index.axis;
        found.offset[index.axis] = offset;
        found.is_exact &= index.is_exact;
    }
    return axes == tree->spread_axes ? bc_duplicate(tree->arena, &found, 1, sizeof found) : NULL;
}

bc_ref ad_is_at_offset(ad_stage *s, const ad_node *load) {
    bc_builder *b = &s->b;
    const ad_gathered *gathered = load->emitted.gathered;
    bc_ref all = bc_int(b, KVM_BOOL, true);
    for (unsigned d = 0; !gathered->is_exact && d < ad_rank(load); d++) {
        int axis = gathered->axes[d];
        if (axis < 0) continue;
        bc_ref usual = bc_op_int(b, BC_ADD, ad_builtin(s, BC_GID, (unsigned)axis), gathered->offset[axis]);
        all = bc_op2(b, BC_AND, all, bc_op2(b, BC_EQ, bc_to(b, KVM_U32, ad_value(s, load->src[d])), usual));
    }
    return all;
}

/* ---- Whether one thread can run another's code ---- */

static bool exclude_each_other(const ad_node *a, const ad_node *b) {
    for (const ad_region *x = a->region; x->owner; x = x->parent)
        for (const ad_region *y = b->region; y->owner; y = y->parent)
            if (x->owner->src[0] == y->owner->src[0] &&
                (x == x->owner->construct->arms[0]) != (y == y->owner->construct->arms[0]))
                return true;
    return false;
}

/* If nothing writes an element that has been stored, each write's adjoint is there to be read. */
static bool has_plain_adjoints(const ad_array *array) {
    if (array->cells || array->gives_late || array->has_extremes ||
        array->accesses.count > MOST_COMPARED_WRITES)
        return false;
    AD_EACH (store, array->accesses) {
        if (!ad_overwrites(store)) continue;
        if (!array->has_owned_writes) return false;
        AD_EACH (other, array->accesses)
            if (other != store && ad_is_write(other) && !ad_are_apart(store, other) &&
                !exclude_each_other(store, other))
                return false;
    }
    return true;
}

static bool can_run_as_another_thread(ad_tree *tree) {
    AD_EACH_ARRAY (array, tree)
        if (array->takes && !has_plain_adjoints(array)) return false;
    ad_begin_slice(tree);
    ad_need_for_reverse(tree, tree->root);
    ad_close_slice(tree, tree->root, AD_ALL_TRIPS);
    AD_EACH (node, tree->nodes) {
        if (!node->activity.has_reverse && !ad_in_slice(tree, node)) continue;
        if (node->op == BC_LOOP || node->op == BC_CALL || node->facts.is_late || ad_op_is(node, BC_IS_THREAD))
            return false;
        if (node->op == AD_BUILTIN && node->bits >= BC_LANE) return false;
    }
    return true;
}

/* ---- Boxes of zeros ---- */

static bool find_swept(const ad_node *access, const ad_gathered *place, ad_swept *swept) {
    const ad_array *array = access->array;
    if (array->space != AD_GLOBAL || array->type.components > 1) return false;
    *swept = (ad_swept){.array = array->number};
    for (unsigned d = 0; d < ad_rank(access); d++) {
        if (place->axes[d] < 0) return false;
        swept->axes[d] = (uint32_t)place->axes[d];
        swept->offsets[d] = (uint32_t)place->offset[place->axes[d]];
    }
    return true;
}

void ad_note_clearing(ad_stage *s) {
    const ad_node *store = NULL;
    AD_EACH (node, s->tree->nodes) {
        if (node->activity.is_active || (store && ad_is_write(node) && node->activity.has_reverse)) return;
        if (ad_is_write(node) && node->activity.has_reverse) store = node;
    }
    if (!store || store->op != BC_STORE || store->region->parent || s->context->is_update[store->number])
        return;
    const ad_gathered *place = describe(s->tree, store);
    s->plan.only_clears = place && place->is_exact && find_swept(store, place, &s->plan.cleared);
}

/* An adjoint's element, or zero if it lies in the stale box. */
static bc_ref load_unless_stale(ad_stage *s, const ad_node *group, ad_element element) {
    bc_builder *b = &s->b;
    bc_ref before = ad_load(s, element);
    ad_swept swept;
    uint32_t most_params = s->function.params.count + s->tree->kernel->params.count + 1 + 2 * KVM_MAX_RANK;
    if (group->array->takes || most_params > BC_MAX_KERNEL_PARAMS ||
        !find_swept(group, group->emitted.gathered, &swept))
        return before;
    BC_PUSH(s->function.code.arena, s->plan.absorbs, swept);
    bc_ref is_stale = bc_op_int(b, BC_EQ, ad_bind(s, AD_STALE_ARRAY, NULL, 0), swept.array + 1);
    for (unsigned d = 0; d < ad_rank(group); d++) {
        bc_ref place = bc_op2(b, BC_SUB, element.indices[d], ad_bind(s, AD_STALE_FIRST, NULL, d));
        is_stale = bc_op2(b, BC_AND, is_stale, bc_op2(b, BC_LT, place, ad_bind(s, AD_STALE_COUNT, NULL, d)));
    }
    return bc_op3(b, BC_SELECT, is_stale, ad_zero(s, group->type), before);
}

/* ---- The stage ---- */

static bool is_same_index(const ad_node *a, const ad_node *b) {
    return a == b || (a->op == AD_CONSTANT && ad_is_constant(b, a->bits));
}

static bool share_elements(const ad_node *a, const ad_node *b) {
    for (unsigned d = 0; a->array == b->array && d < ad_rank(a); d++)
        if (a->emitted.gathered->axes[d] < 0 && !is_same_index(a->src[d], b->src[d])) return false;
    return a->array == b->array && a->component == b->component;
}

/* What a thread reads alone needs no gather. It joins one if that leaves the last stage a box to clear. */
static bool takes_own_loads(const ad_tree *tree) {
    unsigned writes = 0, shared = 0;
    AD_EACH (node, tree->nodes) {
        writes += ad_is_write(node) && node->activity.has_reverse;
        if (!node->activity.is_active || (node->op != AD_PARAM && !ad_is_load(node))) continue;
        const ad_gathered *place =
            node->op == AD_PARAM || node->array->is_written ? NULL : describe(tree, node);
        if (!place || !place->is_exact) return false;
        shared += !ad_is_private(node->array);
    }
    return writes == 1 && shared;
}

/* An array's loads must agree on the axes, so that one thread of the gather has each element. */
static ad_nodes choose_loads(ad_tree *tree) {
    ad_nodes loads = {0}, groups = {0};
    bool takes_own = takes_own_loads(tree);
    AD_EACH_ARRAY (array, tree) {
        const ad_gathered *first = NULL;
        AD_EACH (load, array->accesses) {
            if (!load->activity.is_active || (ad_is_private(array) && !takes_own)) continue;
            if (!(load->emitted.gathered = describe(tree, load))) continue;
            if (!first) first = load->emitted.gathered;
            if (memcmp(first->axes, load->emitted.gathered->axes, sizeof first->axes) != 0)
                load->emitted.gathered = NULL;
            if (!load->emitted.gathered) continue;
            AD_EACH (group, groups)
                if (share_elements(group, load)) load->emitted.gathered->group = group;
            if (!load->emitted.gathered->group)
                BC_PUSH(tree->arena, groups, load->emitted.gathered->group = load);
            BC_PUSH(tree->arena, loads, load);
        }
    }
    return loads;
}

/* Leaves active only what leads back to the loads at one offset; or, without one, to the rest. */
static void narrow_activity(ad_tree *tree, const int32_t *offset) {
    AD_EACH (node, tree->nodes) {
        const ad_gathered *gathered = node->emitted.gathered;
        bool leads = !offset && (node->op == AD_PARAM || ad_is_load(node));
        if (gathered)
            leads = offset ? !memcmp(offset, gathered->offset, sizeof gathered->offset) : !gathered->is_exact;
        for (unsigned k = 0; k < node->count; k++)
            leads |= node->src[k]->activity.is_active && ad_passes(node, k);
        node->activity.is_active = node->activity.is_on_path && leads;
    }
}

static void count_users(ad_nodes loads) {
    AD_EACH (load, loads) load->emitted.gathered->users = 0;
    AD_EACH (load, loads) load->emitted.gathered->group->emitted.gathered->users += load->activity.is_active;
}

bool ad_continues_total(const ad_stage *s, const ad_node *load) {
    const ad_gathered *gathered = load->emitted.gathered;
    return s->offset && load->activity.is_active && gathered->is_exact && !load->region->parent &&
           gathered->group->emitted.gathered->users == 1;
}

/* Opens an `if` on whether the launch had a thread so far back from this one, along an axis. */
static void if_there_was_thread(ad_stage *s, unsigned axis, int32_t offset) {
    bc_builder *b = &s->b;
    s->gid[axis] = bc_op_int(b, BC_SUB, ad_builtin(s, BC_GID, axis), offset);
    bool is_spread = s->tree->spread_axes >> axis & 1;
    bc_if(b, is_spread ? bc_op2(b, BC_LT, s->gid[axis], ad_bind(s, AD_THREADS, NULL, axis))
                       : bc_int(b, KVM_BOOL, true));
    if (offset > (int32_t)s->plan.more_threads[axis]) s->plan.more_threads[axis] = (uint32_t)offset;
}

static bool is_new(ad_stage *s, bc_map *seen, const int32_t *offset, unsigned axes) {
    return !(*bc_map_slot(s->tree->arena, seen, offset, axes * sizeof *offset))++;
}

/* Lanes differ along x, so that test is the dear one, and is made once for all the offsets that share it. */
static bool collect(ad_stage *s, ad_nodes loads) {
    bc_map seen = {0};
    AD_EACH (first, loads) {
        if (!is_new(s, &seen, first->emitted.gathered->offset, 1)) continue;
        if_there_was_thread(s, 0, first->emitted.gathered->offset[0]);
        AD_EACH (load, loads) {
            const int32_t *offset = load->emitted.gathered->offset;
            if (offset[0] != first->emitted.gathered->offset[0] || !is_new(s, &seen, offset, 3)) continue;
            if ((uint64_t)seen.count * s->tree->nodes.count > MOST_NODES) return false;
            for (unsigned axis = 1; axis < 3; axis++) if_there_was_thread(s, axis, offset[axis]);
            s->offset = offset;
            narrow_activity(s->tree, offset);
            count_users(loads);
            ad_reverse_kernel(s);
            s->offset = NULL;
            for (unsigned axis = 1; axis < 3; axis++) bc_end(&s->b);
        }
        bc_end(&s->b);
    }
    return true;
}

/* A load that every thread made shows that much of the array to be there. */
static bool is_surely_in_bounds(const ad_stage *s, const ad_node *group, unsigned dimension) {
    int axis = group->emitted.gathered->axes[dimension];
    AD_EACH (load, group->array->accesses) {
        if (!load->emitted.gathered || load->region->parent) continue;
        if (axis < 0 ? load->src[dimension] == group->src[dimension]
                     : load->emitted.gathered->is_exact &&
                           load->emitted.gathered->offset[axis] == (int32_t)s->plan.more_threads[axis])
            return true;
    }
    return false;
}

static ad_element own_element(ad_stage *s, const ad_node *group) {
    ad_tree *tree = s->tree;
    const int *axes = group->emitted.gathered->axes;
    ad_element element = {.array = ad_bind(s, ad_sum_role(group->array), group->array, 0),
                          .component = group->component};
    ad_begin_slice(tree);
    for (unsigned d = 0; d < ad_rank(group); d++) {
        if (axes[d] >= 0) element.indices[d] = ad_builtin(s, BC_GID, (unsigned)axes[d]);
        if (axes[d] < 0) ad_need(tree, group->src[d]);
    }
    ad_close_slice(tree, tree->root, AD_ALL_TRIPS);
    s->offset = group->emitted.gathered->offset; /* for the launch's own `gdim` */
    ad_run_region(s, tree->root);
    for (unsigned d = 0; d < ad_rank(group); d++)
        if (axes[d] < 0) element.indices[d] = bc_to(&s->b, KVM_U32, ad_value(s, group->src[d]));
    s->offset = NULL;
    return element;
}

static void add_total(ad_stage *s, const ad_node *group) {
    bc_builder *b = &s->b;
    ad_element element = own_element(s, group);
    unsigned tests = 0;
    b->loc = group->loc;
    for (unsigned d = 0; d < ad_rank(group); d++) {
        if (is_surely_in_bounds(s, group, d)) continue;
        bc_ref length = bc_temporary(b, KVM_U32);
        bc_emit(b, BC_LEN, length, element.array, BC_NONE, BC_NONE)->aux = d;
        bc_if(b, bc_op2(b, BC_LT, element.indices[d], length));
        tests++;
    }
    ad_store(s, element, bc_op2(b, BC_ADD, load_unless_stale(s, group, element), group->emitted.total));
    while (tests--) bc_end(b);
}

static bool write_gather(ad_context *context, ad_nodes loads) {
    ad_tree *tree = context->tree;
    ad_stage stage, *s = &stage;
    ad_begin_stage(s, context, "gather");
    AD_EACH (load, loads)
        if (load->emitted.gathered->group == load)
            load->emitted.total = bc_variable(&s->b, ad_zero(s, load->type));
    if (!collect(s, loads)) return false;
    AD_EACH (load, loads)
        if (load->emitted.gathered->group == load) add_total(s, load);
    if (ad_sweep_stage(s) > (uint64_t)KERNEL_COST * tree->nodes.count + (uint64_t)ATOMIC_COST * loads.count)
        return false;
    ad_end_stage(s);
    return true;
}

void ad_write_gather(ad_context *context) {
    if (!can_run_as_another_thread(context->tree)) return;
    ad_nodes loads = choose_loads(context->tree);
    if (!loads.count) return;
    AD_EACH (node, context->tree->nodes) node->activity.is_on_path = node->activity.is_active;
    bool gathers = write_gather(context, loads);
    AD_EACH (load, loads)
        if (!gathers) load->emitted.gathered = NULL;
    narrow_activity(context->tree, NULL);
}
