/* Which values lie on a path from an input to an output. Those are **active**, and only they have adjoints.
 * Whatever cannot be differentiated is refused here, and only if such a path needs it. */
#include "bytecode/gradient/rules.h"
#include "bytecode/gradient/tree.h"
#include "bytecode/support/error.h"

void ad_refuse(const ad_tree *tree, const ad_node *node, const char *hint, const char *format, ...) {
    kvm_error *error = tree->error;
    va_list arguments;
    va_start(arguments, format);
    bc_vfail(error, KVM_ERROR_UNSUPPORTED, format, arguments);
    va_end(arguments);
    bc_hint(error, "%s", hint);
    if (error) {
        bc_set_place(tree->module, node->loc, &error->at);
        if (memcmp(&node->call, &node->loc, sizeof node->loc) != 0)
            bc_set_place(tree->module, node->call, &error->call);
        bc_copy_text(error->function, sizeof error->function, tree->kernel->name);
    }
    bc_throw(tree->arena, KVM_ERROR_UNSUPPORTED);
}

static bool makes_float_of_bits(const ad_node *node) {
    return (node->op == BC_BITS && bc_is_float(node->type)) || node->op == BC_UNPACK_F16;
}

/* A float's bits are followed through integers, so that making a float of them again can be refused. */
bool ad_passes(const ad_node *node, unsigned operand) {
    kvm_scalar from = node->src[operand]->type;
    if (node->op == BC_CALL) return bc_is_float(from);
    if (node->op == AD_ROUNDED) return operand;
    if (node->op == AD_RESULT && operand) return bc_is_float(node->type);
    if (node->type == KVM_NO_TYPE || node->type == KVM_BOOL || from == KVM_BOOL) return false;
    if (node->op >= BC_OP_LIMIT) return true;
    if (ad_op_is(node, BC_IS_ACCESS) || node->op == BC_STOP_GRADIENT) return false;
    if (node->op == BC_BITS || node->op == BC_PACK_F16 || node->op == BC_UNPACK_F16) return true;
    if (ad_op_is(node, BC_IS_WARP | BC_IS_BLOCK)) return !operand && node->op != BC_WARP_MATCH;
    if (!bc_is_float(node->type)) return bc_is_int(from);
    return bc_is_float(from) && bc_has_derivative(node->op, operand);
}

static bool reads_memory(const ad_node *node) {
    return ad_op_is(node, BC_IS_ACCESS) && node->type;
}

static bool sees_writes(const ad_node *node) {
    return node->facts.is_late || ad_op_is(node, BC_IS_ATOMIC);
}

static uint64_t own_bit(const ad_array *array) {
    return array->space == AD_GLOBAL ? UINT64_C(1) << array->number : 0;
}

static uint64_t sources_of(const ad_node *node) {
    if (node->op == AD_PARAM) return UINT64_C(1) << node->bits;
    if (reads_memory(node)) return own_bit(node->array) | (sees_writes(node) ? node->array->sources : 0);
    uint64_t sources = 0;
    for (unsigned k = 0; k < node->count; k++)
        if (ad_passes(node, k)) sources |= node->src[k]->facts.sources;
    return sources;
}

void ad_find_sources(ad_tree *tree) {
    for (bool changed = true; changed;) {
        changed = false;
        AD_EACH (node, tree->nodes) {
            uint64_t sources = sources_of(node);
            changed |= sources != node->facts.sources;
            node->facts.sources = sources;
            if (!ad_is_write(node) || !ad_written_value(node)) continue;
            changed |= (ad_written_value(node)->facts.sources & ~node->array->sources) != 0;
            node->array->sources |= ad_written_value(node)->facts.sources;
        }
    }
}

static bool set(bool *flag) {
    bool changes = !*flag;
    *flag = true;
    return changes;
}

static void find_useful(ad_tree *tree, uint64_t outputs) {
    AD_EACH_ARRAY (array, tree) array->is_useful = own_bit(array) & outputs;
    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t n = tree->nodes.count; n--;) {
            ad_node *node = tree->nodes.at[n];
            if (ad_is_write(node) && node->array->is_useful && ad_written_value(node))
                changed |= set(&ad_written_value(node)->activity.is_useful);
            if (!node->activity.is_useful) continue;
            if (reads_memory(node) && sees_writes(node)) changed |= set(&node->array->is_useful);
            for (unsigned k = 0; k < node->count; k++)
                if (ad_passes(node, k)) changed |= set(&node->src[k]->activity.is_useful);
        }
    }
}

/* ---- Refusals ---- */

static _Noreturn void refuse_unordered(const ad_tree *tree, const ad_node *node) {
    const ad_node *cause = ad_cause_of(node);
    const char *name = node->array->name;
    if (cause->op == BC_ATOMIC_ADD && cause != node)
        ad_refuse(tree, cause, AD_ADDITIONS_HINT, AD_ADDITIONS_CAUSE, name);
    ad_refuse(tree, cause,
              node->activity.is_active
                  ? "read the array in a second kernel, or cut the path with stop_gradient"
                  : "store the value to an array in a kernel of its own, and use it in the next",
              "the gradient needs %s '%s', which depends on the order in which atomics landed",
              cause == node ? "what is read here from" : "what this atomic left in", name);
}

static void check_write(const ad_tree *tree, const ad_node *write) {
    const ad_array *array = write->array;
    if (!array->takes || !ad_op_is(write, BC_IS_ATOMIC) || write->op == BC_ATOMIC_ADD ||
        ad_is_extreme(write) || ad_is_block_extreme(write))
        return;
    if (!ad_overwrites(write))
        ad_refuse(tree, write,
                  array->space == AD_SHARED ? "use block.min or block.max; or write the array, then use "
                                              "these atomics, then read it, with barriers between"
                                            : "use block.min or block.max, or give these atomics an array "
                                              "parameter that the kernel does not otherwise write or read",
                  "this %s cannot be differentiated, since '%s' is also used in another way",
                  bc_op_name(write->op), array->name);
    if (!array->has_owned_writes)
        ad_refuse(tree, write, "if no other thread writes that element, use a plain store",
                  "which value this %s leaves in '%s' depends on the order in which atomics landed",
                  bc_op_name(write->op), array->name);
}

static void check_path(const ad_tree *tree, const ad_node *node) {
    if (ad_is_write(node)) check_write(tree, node);
    if (!node->activity.is_active) return;
    if (makes_float_of_bits(node))
        ad_refuse(tree, node,
                  "keep floats in float arrays and registers, give the func an adjoint of its own, or cut "
                  "the path with stop_gradient",
                  "this float is made of another's bits, which have no derivative");
    if (node->facts.races || (ad_op_is(node, BC_IS_ATOMIC) && ad_is_unordered(node)))
        refuse_unordered(tree, node);
    for (unsigned k = 0; node->op == BC_CALL && k < node->count; k++)
        if (node->src[k]->op == AD_ARRAY && (node->src[k]->array->is_written || node->src[k]->array->cells))
            ad_refuse(tree, node, "pass the elements that it needs",
                      "the adjoint of '%s' would read '%s', which this kernel writes",
                      tree->module->functions.at[node->func].name, node->src[k]->array->name);
}

/* ---- What the backward launch does ---- */

static bool has_own_reverse(const ad_tree *tree, const ad_node *node) {
    if (ad_is_write(node))
        return node->array->takes && (ad_overwrites(node) || ad_written_value(node)->activity.is_active);
    return node->activity.is_active || (ad_is_barrier(node) && tree->reverses_barriers);
}

static void find_reverse(ad_tree *tree, uint64_t inputs) {
    AD_EACH (node, tree->nodes) {
        node->activity.is_active = node->activity.is_useful && node->facts.sources & inputs &&
                                   (bc_is_float(node->type) || node->op == BC_CALL);
        if (!node->activity.is_active || !reads_memory(node)) continue;
        node->array->gives = true;
        node->array->gives_late |= node->facts.is_late;
    }
    AD_EACH_ARRAY (array, tree) {
        array->takes = array->is_written && array->is_useful && (own_bit(array) | array->sources) & inputs &&
                       bc_is_float(bc_widened(array->type.scalar));
        tree->reverses_barriers |= array->takes && !array->is_owned;
    }
    for (uint32_t n = tree->nodes.count; n--;) {
        ad_node *node = tree->nodes.at[n];
        node->activity.has_reverse |= has_own_reverse(tree, node);
        if (node->activity.has_reverse && node->owner) node->owner->activity.has_reverse = true;
        if (node->activity.has_reverse && node->region->owner)
            node->region->owner->activity.has_reverse = true;
    }
}

static void find_kept(ad_tree *tree) {
    ad_begin_slice(tree);
    ad_need_for_reverse(tree, tree->root);
    ad_close_slice(tree, tree->root, AD_ALL_TRIPS);
    AD_EACH (node, tree->nodes) {
        if (!ad_in_slice(tree, node)) continue;
        if (ad_is_write(node) || ad_is_surely_unordered(node)) refuse_unordered(tree, node);
        if (ad_is_load(node) && !node->facts.is_late) node->array->is_needed = true;
        node->activity.is_kept = node->facts.is_late && !node->activity.snapshot;
    }
}

static void find_log(ad_tree *tree) {
    AD_EACH (node, tree->nodes) {
        bool logs = node->activity.is_kept ? node->region->loop != NULL
                                           : node->activity.snapshot && node->op == BC_BARRIER;
        for (ad_node *holder = node; logs && holder; holder = holder->region->owner)
            holder->activity.has_log = true;
    }
}

void ad_check_repeats(const ad_tree *tree) {
    AD_EACH (node, tree->nodes) {
        if (!ad_in_slice(tree, node)) continue;
        if (ad_is_load(node) && ad_is_surely_unordered(node)) refuse_unordered(tree, node);
        for (unsigned k = 0; k < node->count; k++)
            if (ad_is_write(node->src[k])) refuse_unordered(tree, node->src[k]);
    }
}

void ad_find_activity(ad_tree *tree, uint64_t inputs, uint64_t outputs) {
    find_useful(tree, outputs);
    find_reverse(tree, inputs);
    AD_EACH (node, tree->nodes) check_path(tree, node);
    find_kept(tree);
    ad_choose_snapshots(tree);
    find_kept(tree); /* again, since a load from a snapshot needs its index */
    find_log(tree);
}
