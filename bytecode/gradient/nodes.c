#include "bytecode/gradient/nodes.h"

/* Its bytes are compared, so it has no padding. */
typedef struct key {
    uint64_t bits;
    uint32_t op, type, immediate, array, epoch, version, src[KVM_MAX_RANK];
} key;

ad_node *ad_new_node(ad_maker *m, unsigned op, kvm_scalar type, ad_node *const *src, unsigned count) {
    ad_tree *tree = m->tree;
    ad_node *node = BC_NEW(tree->arena, ad_node, 1);
    *node = (ad_node){.number = tree->nodes.count,
                      .op = op,
                      .type = type,
                      .count = count,
                      .src = BC_NEW(tree->arena, ad_node *, count),
                      .region = m->region,
                      .loc = m->loc,
                      .call = m->call,
                      .phase = m->phase};
    for (unsigned k = 0; k < count; k++) node->src[k] = src[k];
    if (op == BC_IF || op == BC_LOOP || op == BC_CALL) node->construct = BC_NEW(tree->arena, ad_construct, 1);
    BC_PUSH(tree->arena, tree->nodes, node);
    return node;
}

ad_node *ad_add_node(ad_maker *m, unsigned op, kvm_scalar type, ad_node *const *src, unsigned count) {
    ad_node *node = ad_new_node(m, op, type, src, count);
    BC_PUSH(m->tree->arena, m->region->nodes, node);
    m->effects += ad_is_write(node) || ad_op_is(node, BC_IS_WARP | BC_IS_BLOCK | BC_IS_ATOMIC);
    m->phase += ad_op_is(node, BC_IS_BLOCK);
    m->epoch += ad_is_barrier(node) || op == BC_FENCE || op == AD_CLEAR;
    m->tree->synchronizes |= ad_is_barrier(node);
    return node;
}

static key key_of(unsigned op, kvm_scalar type, uint32_t immediate, ad_node *const *src, unsigned count) {
    key made = {.op = op, .type = type, .immediate = immediate};
    for (unsigned k = 0; k < count; k++) made.src[k] = src[k]->number + 1;
    return made;
}

static ad_node *look_up(const ad_maker *m, const key *wanted) {
    const uint32_t *number = bc_map_find(&m->numbers, wanted, sizeof *wanted);
    const ad_known *known = number ? &m->knowns.at[*number - 1] : NULL;
    return known && known->region->is_open ? known->node : NULL;
}

static ad_node *remember(ad_maker *m, const key *made, ad_node *node, const ad_region *region) {
    BC_PUSH(m->tree->arena, m->knowns, (ad_known){node, region});
    *bc_map_slot(m->tree->arena, &m->numbers, made, sizeof *made) = m->knowns.count;
    return node;
}

ad_node *ad_leaf(ad_maker *m, unsigned op, kvm_scalar type, uint64_t bits, uint32_t immediate) {
    key wanted = {.bits = bits, .op = op, .type = type, .immediate = immediate};
    ad_node *node = look_up(m, &wanted);
    if (node) return node;
    node = ad_new_node(m, op, type, NULL, 0);
    node->bits = bits;
    node->immediate = immediate;
    node->region = m->tree->root;
    return remember(m, &wanted, node, node->region);
}

ad_node *ad_constant(ad_maker *m, kvm_scalar type, uint64_t bits) {
    return ad_leaf(m, AD_CONSTANT, type, bits & bc_type_mask(type), 0);
}

static ad_node *fold(ad_maker *m, bc_op op, kvm_scalar type, ad_node *const *src, unsigned count) {
    if (op == BC_COPY || ((op == BC_TO || op == BC_BITS) && src[0]->type == type)) return src[0];
    if (op == BC_SELECT && src[0]->op == AD_CONSTANT) return src[2 - src[0]->bits];
    if (op == BC_BITS && src[0]->op == BC_BITS && src[0]->src[0]->type == type) return src[0]->src[0];
    uint64_t bits[3] = {0};
    unsigned constants = 0;
    for (unsigned k = 0; k < count; k++) {
        constants += src[k]->op == AD_CONSTANT;
        bits[k] = src[k]->bits;
    }
    if (constants == count && bc_can_eval(op))
        return ad_constant(m, type, bc_eval(op, src[0]->type, type, bits[0], bits[1], bits[2]));
    if (!bc_is_int(type) || (op != BC_ADD && op != BC_MUL)) return NULL;
    uint64_t identity = op == BC_MUL;
    return ad_is_constant(src[1], identity) ? src[0] : ad_is_constant(src[0], identity) ? src[1] : NULL;
}

/* It is cheap, and cannot trap. */
static bool may_hoist(bc_op op, kvm_scalar type) {
    return !bc_is_float(type) && op != BC_DIV && op != BC_REM && op != BC_MOD && op != BC_RAND_SEED &&
           op != BC_RAND_U32 && op != BC_RAND_F32;
}

ad_node *ad_pure(ad_maker *m, bc_op op, kvm_scalar type, uint32_t immediate, ad_node *const *src,
                 unsigned count) {
    key wanted = key_of(op, type, immediate, src, count);
    ad_node *node = fold(m, op, type, src, count);
    if (!node) node = look_up(m, &wanted);
    if (node) return node;
    ad_region *here = m->region;
    if (may_hoist(op, type)) m->region = m->tree->root;
    for (unsigned k = 0; k < count; k++)
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): `fold` gives no operand that is NULL */
        if (src[k]->region->depth > m->region->depth) m->region = src[k]->region;
    node = ad_add_node(m, op, type, src, count);
    node->immediate = immediate;
    if (op == BC_UNPACK_F16 && src[0]->op == BC_PACK_F16)
        node = ad_add_node(m, AD_ROUNDED, type, (ad_node *[]){node, src[0]->src[0]}, 2);
    m->region = here;
    return remember(m, &wanted, node, node->region);
}

ad_node *ad_pure2(ad_maker *m, bc_op op, ad_node *x, ad_node *y) {
    return ad_pure(m, op, op == BC_EQ ? KVM_BOOL : x->type, 0, (ad_node *[]){x, y}, 2);
}

ad_node *ad_join(ad_maker *m, ad_node *branch, ad_node *then, ad_node *otherwise) {
    ad_node *any = then ? then : otherwise, *condition = branch->src[0];
    if (!any || then == otherwise || ((!then || !otherwise) && any->region->is_open)) return any;
    ad_node *zero = ad_constant(m, any->type, 0);
    ad_node *src[] = {then ? then : zero, otherwise ? otherwise : zero, branch};
    if (any->type == KVM_BOOL && src[1] == zero && (src[0] == condition || ad_is_constant(src[0], true)))
        return condition;
    key wanted = key_of(AD_JOIN, any->type, 0, src, 3);
    ad_node *node = look_up(m, &wanted);
    if (node) return node;
    node = ad_new_node(m, AD_JOIN, any->type, src, 2);
    node->owner = branch;
    BC_PUSH(m->tree->arena, branch->construct->values, node);
    return remember(m, &wanted, node, m->region);
}

/* A store at constant indices leaves what is known of other such elements, so those have their own version.
 */
static uint32_t *version_of(ad_maker *m, const ad_array *array, uint32_t component, bool is_constant) {
    const uint32_t name[] = {array->number, component, is_constant};
    return bc_map_slot(m->tree->arena, &m->versions, name, sizeof name);
}

ad_node *ad_access(ad_maker *m, unsigned op, ad_array *array, uint32_t component, ad_node *const *src,
                   unsigned count) {
    kvm_scalar type = bc_widened(array->type.scalar);
    bool is_constant = true, stores = op == BC_STORE || op == BC_ATOMIC_STORE;
    key element = key_of(BC_LOAD, type, component, src, array->type.rank);
    for (unsigned d = 0; d < array->type.rank; d++) is_constant &= src[d]->op == AD_CONSTANT;
    for (unsigned d = 0; is_constant && d < array->type.rank; d++) element.src[d] = (uint32_t)src[d]->bits;
    if (op != BC_LOAD) ++*version_of(m, array, component, false);
    if (op != BC_LOAD && !is_constant) ++*version_of(m, array, component, true);
    element.bits = is_constant;
    element.array = array->number;
    element.version = *version_of(m, array, component, is_constant);
    element.epoch = array->type.access == KVM_IN ? 0 : m->epoch;

    ad_node *node = op == BC_LOAD ? look_up(m, &element) : NULL;
    if (node) return node;
    node = ad_add_node(m, op, stores ? KVM_NO_TYPE : type, src, count);
    node->array = array;
    node->component = component;
    BC_PUSH(m->tree->arena, array->accesses, node);
    bool keeps_value = op == BC_STORE && type == array->type.scalar;
    remember(m, &element, op == BC_LOAD ? node : keeps_value ? src[count - 1] : NULL, m->region);
    return node;
}

void ad_open_region(ad_maker *m, ad_node *owner, unsigned arm) {
    ad_region *parent = m->region, *region = m->region = BC_NEW(m->tree->arena, ad_region, 1);
    *region = (ad_region){.parent = parent, .owner = owner, .first = m->tree->nodes.count, .is_open = true};
    if (!owner) return;
    region->depth = parent->depth + 1;
    region->loop = owner->op == BC_LOOP ? owner : parent->loop;
    owner->construct->arms[arm] = region;
    m->epoch += owner->op == BC_LOOP;
}

void ad_close_region(ad_maker *m) {
    m->region->is_open = false;
    m->region->end = m->tree->nodes.count;
    m->region = m->region->parent;
}
