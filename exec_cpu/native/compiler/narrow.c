/* Finds the integers whose lanes fit 16 bits, twice as many of which fit a machine register. That is so if a
 * value's range is that small, as for a sum of a few bytes, or if nothing reads its upper bits, as when it is
 * on its way to an array of bytes. */
#include "exec_cpu/native/compiler/generator.h"

enum { NARROW_BITS = 16, WORD_BITS = 32 };

/* Of the bits read as signed. */
typedef struct range {
    int64_t least, most;
} range;

static const range anything = {INT32_MIN, INT32_MAX};

typedef struct narrower {
    const generator *g;
    range *ranges;     /* for each value */
    uint8_t *demanded; /* likewise: how many low bits something reads */
} narrower;

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static range hull(range a, range b) {
    return (range){smaller(a.least, b.least), larger(a.most, b.most)};
}

static range range_of_stored(kvm_scalar type) {
    switch (type) {
    case KVM_BOOL: return (range){0, 1};
    case KVM_U8: return (range){0, UINT8_MAX};
    case KVM_I8: return (range){INT8_MIN, INT8_MAX};
    case KVM_U16: return (range){0, UINT16_MAX};
    case KVM_I16: return (range){INT16_MIN, INT16_MAX};
    default: return anything;
    }
}

static range times(range a, int64_t factor) {
    return factor < 0 ? (range){a.most * factor, a.least * factor}
                      : (range){a.least * factor, a.most * factor};
}

static range range_of_logic(bc_op op, range a, range b) {
    if (op == BC_AND && (a.least >= 0 || b.least >= 0))
        return (range){0, smaller(a.least >= 0 ? a.most : INT32_MAX, b.least >= 0 ? b.most : INT32_MAX)};
    range both = hull(a, b);
    int64_t ones = (int64_t)(UINT64_MAX >> __builtin_clzll((uint64_t)larger(both.most, ~both.least) | 1));
    return (range){both.least < 0 ? ~ones : 0, ones};
}

static bool shifts_by_constant(const generator *g, const bc_inst *inst) {
    return bc_is_constant(&g->code, inst->src[1]) && g->values[inst->src[1]].bits < NARROW_BITS;
}

static range range_of_result(const narrower *n, const bc_inst *inst) {
    if (inst->op == BC_LOAD) return range_of_stored(n->g->values[inst->src[0]].scalar);
    if (!bc_op_is(inst->op, BC_IS_PURE) || inst->op == BC_LEN || inst->dst_count != 1) return anything;
    bc_ref x = inst->src[inst->op == BC_SELECT];
    kvm_scalar type = bc_scalar_of(&n->g->code, x);
    if (!gen_is_word(type)) return inst->op == BC_TO ? range_of_stored(type) : anything;
    range a = n->ranges[x], b = n->ranges[inst->src[inst->src_count - 1]];
    bool is_ordered = bc_is_signed(type) || (a.least >= 0 && b.least >= 0);
    switch (inst->op) {
    case BC_COPY:
    case BC_BITS:
    case BC_TO: return a;
    case BC_SELECT: return hull(a, b);
    case BC_ADD: return (range){a.least + b.least, a.most + b.most};
    case BC_SUB: return (range){a.least - b.most, a.most - b.least};
    case BC_NEG: return times(a, -1);
    case BC_MUL: return hull(times(a, b.least), times(a, b.most));
    case BC_AND:
    case BC_OR:
    case BC_XOR: return range_of_logic(inst->op, a, b);
    case BC_SHL: return shifts_by_constant(n->g, inst) ? times(a, INT64_C(1) << b.most) : anything;
    case BC_SHR:
        return shifts_by_constant(n->g, inst) && is_ordered ? (range){a.least >> b.most, a.most >> b.most}
                                                            : anything;
    case BC_MIN: return is_ordered ? (range){smaller(a.least, b.least), smaller(a.most, b.most)} : anything;
    case BC_MAX: return is_ordered ? (range){larger(a.least, b.least), larger(a.most, b.most)} : anything;
    case BC_ABS: return is_ordered ? (range){0, larger(a.most, -a.least)} : anything;
    default: return anything;
    }
}

/* A register that is assigned more than once may hold anything. */
static void find_ranges(narrower *n) {
    const generator *g = n->g;
    for (bc_ref v = 0; v < g->code.values.count; v++) {
        int32_t bits = (int32_t)g->values[v].bits;
        n->ranges[v] = bc_is_constant(&g->code, v) ? (range){bits, bits} : anything;
    }
    BC_EACH (const bc_inst, inst, g->code.insts) {
        if (!inst->dst_count || g->assignments[inst->dst[0]] == BC_ASSIGNED_OFTEN) continue;
        range r = range_of_result(n, inst);
        if (r.least >= anything.least && r.most <= anything.most) n->ranges[inst->dst[0]] = r;
    }
}

/* Whether the low bits of the result depend on just the low bits of this operand. */
static bool is_modular(const generator *g, const bc_inst *inst, unsigned k) {
    if (inst->dst_count != 1 || !gen_is_word(bc_scalar_of(&g->code, inst->dst[0])) ||
        !gen_is_word(bc_scalar_of(&g->code, inst->src[k])))
        return false;
    switch (inst->op) {
    case BC_COPY:
    case BC_BITS:
    case BC_SELECT:
    case BC_ADD:
    case BC_SUB:
    case BC_NEG:
    case BC_MUL:
    case BC_AND:
    case BC_OR:
    case BC_XOR:
    case BC_NOT: return true;
    case BC_SHL: return shifts_by_constant(g, inst);
    default: return false;
    }
}

static unsigned demand_on(const narrower *n, const bc_inst *inst, unsigned k) {
    const generator *g = n->g;
    if (inst->op == BC_STORE && k == 2) return 8 * bc_scalar_size(g->values[inst->src[0]].scalar);
    if (is_modular(g, inst, k)) return n->demanded[inst->dst[0]];
    if (inst->op != BC_SHR || !shifts_by_constant(g, inst)) return WORD_BITS;
    return (unsigned)smaller(n->demanded[inst->dst[0]] + (int64_t)g->values[inst->src[1]].bits, WORD_BITS);
}

/* False if that takes too long to settle. */
static bool find_demands(narrower *n) {
    enum { MOST_ROUNDS = 8 };
    bool has_grown = true;
    for (unsigned round = 0; has_grown && round < MOST_ROUNDS; round++) {
        has_grown = false;
        for (uint32_t i = n->g->code.insts.count; i--;) {
            const bc_inst *inst = &n->g->code.insts.at[i];
            for (unsigned k = 0; k < inst->src_count; k++) {
                unsigned bits = demand_on(n, inst, k);
                if (bits <= n->demanded[inst->src[k]]) continue;
                n->demanded[inst->src[k]] = (uint8_t)bits;
                has_grown = true;
            }
        }
    }
    return !has_grown;
}

static bool fits(range r, gen_extension extension) {
    return extension == GEN_BY_SIGN ? r.least >= INT16_MIN && r.most <= INT16_MAX
                                    : r.least >= 0 && r.most <= UINT16_MAX;
}

static gen_extension extension_of(const narrower *n, bc_ref v) {
    if (!gen_is_word(n->g->values[v].scalar)) return GEN_NOT_NARROW;
    if (fits(n->ranges[v], GEN_BY_ZEROS)) return GEN_BY_ZEROS;
    if (fits(n->ranges[v], GEN_BY_SIGN)) return GEN_BY_SIGN;
    return n->demanded[v] <= NARROW_BITS ? GEN_BY_ZEROS : GEN_NOT_NARROW;
}

/* The type as which an instruction can take the low halves of its operands. */
static kvm_scalar narrow_type_of(const narrower *n, const bc_inst *inst) {
    if (!bc_op_is(inst->op, BC_IS_PURE) || inst->dst_count != 1 || inst->op == BC_LEN) return KVM_NO_TYPE;
    bc_ref x = inst->src[inst->op == BC_SELECT], y = inst->src[inst->src_count - 1];
    kvm_scalar type = bc_scalar_of(&n->g->code, x);
    /* Only the register knows how to widen the result. */
    if (bc_scalar_of(&n->g->code, inst->dst[0]) != KVM_BOOL && !extension_of(n, inst->dst[0]))
        return KVM_NO_TYPE;
    if (is_modular(n->g, inst, inst->op == BC_SELECT)) return KVM_U32;
    if (!gen_is_word(type)) return KVM_NO_TYPE;
    if (inst->op == BC_SHR && demand_on(n, inst, 0) <= NARROW_BITS) return KVM_U32;
    bool is_equality = inst->op == BC_EQ || inst->op == BC_NE;
    bool orders = inst->op == BC_LT || inst->op == BC_LE || inst->op == BC_MIN || inst->op == BC_MAX ||
                  inst->op == BC_ABS || (inst->op == BC_SHR && shifts_by_constant(n->g, inst));
    if (!is_equality && !orders) return KVM_NO_TYPE;
    range both = hull(n->ranges[x], n->ranges[y]);
    if (fits(both, GEN_BY_ZEROS)) return KVM_U32;
    return fits(both, GEN_BY_SIGN) && (is_equality || bc_is_signed(type)) ? KVM_I32 : KVM_NO_TYPE;
}

/* Whether at least half of the work on data from arrays would be narrow. */
static bool gains(const narrower *n) {
    const generator *g = n->g;
    bool *is_data = BC_NEW(g->arena, bool, g->code.values.count);
    int balance = 0;
    BC_EACH (const bc_inst, inst, g->code.insts) {
        if (inst->dst_count != 1) continue;
        bool reads_data = inst->op == BC_LOAD && g->values[inst->src[0]].kind != BC_TABLE;
        for (unsigned k = 0; k < inst->src_count; k++) reads_data |= is_data[inst->src[k]];
        is_data[inst->dst[0]] |= reads_data;
        if (reads_data && inst->op != BC_LOAD &&
            bc_scalar_of(&g->code, inst->src[inst->src_count - 1]) != KVM_BOOL)
            balance += narrow_type_of(n, inst) != KVM_NO_TYPE ? 1 : -1;
        /* Packing whole words costs more than an operation saves. */
        if (reads_data && inst->op == BC_LOAD && !bc_is_storage_only(g->values[inst->src[0]].scalar))
            balance -= 2;
    }
    return balance > 0;
}

bool gen_find_narrow(generator *g) {
    narrower n = {g, BC_NEW(g->arena, range, g->code.values.count),
                  BC_NEW(g->arena, uint8_t, g->code.values.count)};
    find_ranges(&n);
    if (!find_demands(&n) || !gains(&n)) return false;
    g->narrow_types = BC_NEW(g->arena, kvm_scalar, g->code.insts.count);
    for (uint32_t i = 0; i < g->code.insts.count; i++)
        g->narrow_types[i] = narrow_type_of(&n, &g->code.insts.at[i]);
    for (bc_ref v = 0; v < g->code.values.count; v++) g->registers[v].extension = extension_of(&n, v);
    return true;
}
