/* How the threads use each array: which elements belong to one thread, which loads may see what the launch
 * wrote, and where the order of atomics shows. Plain loads and stores are taken to have no race. */
#include "bytecode/analysis/array_uses.h"
#include "bytecode/gradient/tree.h"

/* Past this, a launch could be large enough for the product to wrap. */
enum { MOST_FACTOR = 1 << 12 };

/* The axis along which threads that differ never share an index in this dimension, as a bit; or 0. */
static unsigned separated_axis(const ad_tree *tree, const ad_array *array, unsigned dimension,
                               bool only_writes) {
    const ad_form *first = NULL;
    int64_t least = 0, most = 0;
    uint32_t factor = 0;
    int axis = -1;
    AD_EACH (access, array->accesses) {
        if (only_writes && !ad_is_write(access)) continue;
        const ad_form *form = &access->src[dimension]->facts.form;
        if (!first) axis = ad_followed_axis(tree, first = form, &factor);
        if (!ad_differ_by_constant(form, first)) return 0;
        int64_t offset = (int32_t)(form->offset - first->offset);
        least = offset < least ? offset : least;
        most = offset > most ? offset : most;
    }
    if (axis < 0 || factor > MOST_FACTOR || most - least >= factor) return 0;
    const ad_node *rest = first->rest;
    return !rest || (rest->facts.variance == AD_SAME_IN_LAUNCH && !rest->region->loop) ? 1u << axis : 0;
}

static bool is_owned(const ad_tree *tree, const ad_array *array, bool only_writes) {
    if (ad_has_one_user(tree, array)) return true;
    if (array->space != AD_GLOBAL) return false;
    unsigned axes = 0;
    for (unsigned d = 0; d < array->type.rank; d++) axes |= separated_axis(tree, array, d, only_writes);
    return !(tree->spread_axes & ~axes);
}

/* A write in a loop comes before all of that loop. */
static void find_late_loads(ad_array *array) {
    uint32_t first_writes[BC_MAX_ELEMENT_SCALARS];
    memset(first_writes, 0xff, sizeof first_writes);
    AD_EACH (access, array->accesses) {
        if (!ad_is_write(access)) continue;
        const ad_node *start = access;
        while (start->region->loop) start = start->region->loop;
        if (start->number < first_writes[access->component]) first_writes[access->component] = start->number;
        array->is_written = true;
    }
    AD_EACH (access, array->accesses)
        access->facts.is_late =
            ad_is_load(access) && (array->cells || access->number > first_writes[access->component]);
}

static bool are_apart_in_all_threads(const ad_node *a, const ad_node *b) {
    for (unsigned d = 0; d < ad_rank(a); d++)
        if (a->src[d]->op == AD_CONSTANT && b->src[d]->op == AD_CONSTANT &&
            a->src[d]->bits != b->src[d]->bits)
            return true;
    return a->component != b->component;
}

static bool has_extremes(const ad_array *array) {
    bool found = false;
    if (array->space != AD_GLOBAL || !bc_is_float(array->type.scalar)) return false;
    AD_EACH (atomic, array->accesses) {
        if (!ad_op_is(atomic, BC_IS_ATOMIC)) continue;
        if (atomic->facts.is_used || ad_overwrites(atomic)) return false;
        if (atomic->op != BC_ATOMIC_MIN && atomic->op != BC_ATOMIC_MAX) continue;
        AD_EACH (other, array->accesses)
            if (other->op != atomic->op && (other->facts.is_late || ad_is_write(other)) &&
                !are_apart_in_all_threads(atomic, other))
                return false;
        found = true;
    }
    return found;
}

static bool has_barrier(const ad_tree *tree, const ad_node *loop) {
    return ad_holds(tree, loop->construct->arms[0], BC_IS_BLOCK);
}

static bool has_block_extremes(const ad_tree *tree, const ad_array *array) {
    bool found = false;
    if (array->space != AD_SHARED || !bc_is_float(array->type.scalar)) return false;
    AD_EACH (atomic, array->accesses) {
        if (atomic->op != BC_ATOMIC_MIN && atomic->op != BC_ATOMIC_MAX) continue;
        if (atomic->facts.is_used) return false;
        for (const ad_node *loop = atomic->region->loop; loop; loop = loop->region->loop)
            if (has_barrier(tree, loop)) return false;
        AD_EACH (other, array->accesses)
            if (other->op != atomic->op &&
                (ad_is_load(other) ? other->phase <= atomic->phase : other->phase >= atomic->phase))
                return false;
        found = true;
    }
    return found;
}

/* Whether several threads surely add to one element. */
static bool is_contended(const ad_tree *tree, const ad_node *add) {
    bool needs_one_block = add->array->space == AD_GLOBAL && bc_block_threads(tree->kernel) == 1;
    ad_variance most = needs_one_block ? AD_SAME_IN_LAUNCH : AD_SAME_IN_BLOCK;
    for (const ad_node *around = add->region->owner; around; around = around->region->owner)
        if (around->facts.variance > most) return false;
    return ad_index_variance(add) <= most;
}

static void find_races(const ad_tree *tree, const ad_array *array) {
    AD_EACH (add, array->accesses) {
        if (add->op != BC_ATOMIC_ADD || !is_contended(tree, add)) continue;
        AD_EACH (load, array->accesses)
            load->facts.races |=
                load->op == BC_LOAD && load->phase == add->phase && ad_name_one_element(load, add);
    }
}

/* Between two barriers, an element that a thread also loads or stores is that thread's alone. */
static bool is_also_accessed_plainly(const ad_tree *tree, const ad_node *add) {
    AD_EACH (other, add->array->accesses) {
        if ((other->op != BC_LOAD && other->op != BC_STORE) || other->facts.races) continue;
        if (other->phase != add->phase || !ad_is_within(add, other->region) ||
            !ad_name_one_element(add, other))
            continue;
        const ad_node *loop = add->region->loop;
        while (loop != other->region->loop && !has_barrier(tree, loop)) loop = loop->region->loop;
        if (loop == other->region->loop) return true;
    }
    return false;
}

/* Whether no other thread of the block adds to this element between the same two barriers. */
static bool adds_alone(const ad_tree *tree, const ad_node *add, const ad_node *previous) {
    if (!ad_differs_in_block(tree, add)) return false;
    if (previous && previous->phase == add->phase && !ad_name_one_element(previous, add)) return false;
    const ad_node *loop = add->region->loop;
    for (unsigned d = 0; loop && d < ad_rank(add); d++)
        if (add->src[d]->region->loop && !has_barrier(tree, loop)) return false;
    return true;
}

static const ad_node *find_unordered_write(const ad_tree *tree, const ad_array *array) {
    const ad_node *previous = NULL;
    AD_EACH (access, array->accesses) {
        if (access->op == BC_ATOMIC_STORE || access->op == BC_ATOMIC_XCHG || access->op == BC_ATOMIC_CAS)
            return access;
        if (access->op != BC_ATOMIC_ADD || !bc_is_float(array->type.scalar) || !tree->synchronizes) continue;
        if (!adds_alone(tree, access, previous) && !is_also_accessed_plainly(tree, access)) return access;
        previous = access;
    }
    return NULL;
}

/* An index such as `order[i]` may well differ in each thread, although nothing here shows it. */
static bool may_add_alone(const ad_tree *tree, const ad_array *array) {
    AD_EACH (access, array->accesses)
        if (ad_is_write(access) && ad_op_is(access, BC_IS_ATOMIC) &&
            (access->op != BC_ATOMIC_ADD || is_contended(tree, access)))
            return false;
    return array->space == AD_GLOBAL;
}

/* Gives the parameters whose atomics are better written as loads and stores. */
static uint64_t study_arrays(ad_tree *tree) {
    uint64_t plain = 0;
    ad_study_values(tree);
    AD_EACH_ARRAY (array, tree) {
        find_late_loads(array);
        array->is_owned = is_owned(tree, array, false);
        array->has_owned_writes = is_owned(tree, array, true);
        array->has_extremes = has_extremes(array);
        array->has_block_extremes = has_block_extremes(tree, array);
        if (!array->is_owned) find_races(tree, array);
        if (!array->is_owned) array->unordered = find_unordered_write(tree, array);
        array->checks_adders = !array->is_owned && array->unordered && may_add_alone(tree, array);
        if (array->space != AD_GLOBAL || !array->is_owned || array->has_extremes) continue;
        AD_EACH (access, array->accesses)
            if (ad_op_is(access, BC_IS_ATOMIC) && (access->op != BC_ATOMIC_ADD || access->facts.is_used))
                plain |= UINT64_C(1) << array->number;
    }
    return plain;
}

ad_tree *ad_study_kernel(bc_arena *arena, const bc_module *module, uint32_t kernel, unsigned spread_axes,
                         kvm_error *error) {
    ad_tree *tree = ad_build_tree(arena, module, kernel, spread_axes, 0, error);
    uint64_t plain = study_arrays(tree);
    if (plain) study_arrays(tree = ad_build_tree(arena, module, kernel, spread_axes, plain, error));
    if (ad_promote_elements(tree)) study_arrays(tree);
    ad_find_bounds(tree);
    ad_find_sources(tree);
    return tree;
}

bool ad_is_unordered(const ad_node *node) {
    if (!ad_op_is(node, BC_IS_ACCESS) || node->array->is_owned) return false;
    if (node->op == BC_LOAD) return node->facts.races || (node->facts.is_late && node->array->unordered);
    return ad_op_is(node, BC_IS_ATOMIC) && node->facts.is_used && node->array->is_written;
}

const ad_node *ad_find_unordered(const ad_tree *tree) {
    AD_EACH (node, tree->nodes) {
        const ad_array *array = node->array;
        if (ad_is_unordered(node)) return ad_cause_of(node);
        if (!ad_is_write(node) || array->space != AD_GLOBAL || array->is_owned) continue;
        if (bc_is_sum(tree->kernel, array->number)) continue;
        if (node == array->unordered) return node;
        bool adds_floats = node->op == BC_ATOMIC_ADD && bc_is_float(array->type.scalar);
        if (adds_floats && !is_also_accessed_plainly(tree, node)) return node;
    }
    return NULL;
}
