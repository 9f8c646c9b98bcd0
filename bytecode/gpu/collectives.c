/* Writes warp and block instructions with ballots and 32-bit shuffles, or with shared memory and barriers
 * where warps are emulated. Every thread of the team is here, and an inactive one brings a value that changes
 * nothing.
 *
 *     s = warp.max v, active        v = select active, v, the least value
 *                                   for d in 1, 2, 4, 8, 16
 *                              =>       v = max v, warp.shfl(v, lane ^ d)
 *                                   end
 *
 * Each use of shared memory ends in a barrier and leaves no state, so that a kernel may pause between them.
 */
#include "bytecode/eval.h"
#include "bytecode/gpu/passes.h"

enum { WARP = BC_WARP_SIZE };

typedef struct expander {
    bc_gpu_lowering *g;
    bc_builder *b;
    uint32_t warps, last_width;         /* of the workgroup; the last warp may lack lanes */
    bc_ref thread, lane, warp, members; /* `members`: the lanes that exist */
    bc_ref exchange, tallies;           /* shared arrays, as long as their uses need */
    bc_ref masked, mask;                /* the last `active` operand and its ballot, or BC_NONE */
    uint32_t depth, mask_depth;
} expander;

static void barrier(const expander *e) {
    bc_emit_bare(e->b, BC_BARRIER);
}

static bc_ref reserve(const expander *e, bc_ref array, uint32_t words) {
    uint64_t *length = &e->g->code->values.at[array].bits;
    if (*length < words) *length = words;
    return array;
}

static bool is_certain(const expander *e, bc_ref condition) {
    return condition == bc_bool(e->b, true);
}

/* The sum of `amount` over the threads that name this word and for which the condition holds. */
static bc_ref tally(const expander *e, bc_ref word, bc_ref condition, bc_ref amount) {
    bc_builder *b = e->b;
    bc_if(b, condition);
    bc_gpu_write(b, BC_ATOMIC_ADD, e->tallies, word, 0, amount);
    bc_end(b);
    barrier(e);
    bc_ref sum = bc_gpu_read(b, BC_LOAD, e->tallies, word, 0, BC_NONE);
    barrier(e);
    bc_if(b, condition);
    bc_gpu_write(b, BC_ATOMIC_ADD, e->tallies, word, 0, bc_op1(b, BC_NEG, amount));
    bc_end(b);
    return sum;
}

static bc_ref ballot(const expander *e, bc_ref condition) {
    if (is_certain(e, condition)) return e->members;
    if (e->g->native_warps) return bc_op2(e->b, BC_WARP_BALLOT, condition, e->members);
    reserve(e, e->tallies, e->warps);
    return tally(e, e->warp, condition, bc_op2(e->b, BC_SHL, bc_u32(e->b, 1), e->lane));
}

static bc_ref active_mask(expander *e, bc_ref active) {
    if (is_certain(e, active)) return e->members;
    if (e->masked != active) {
        e->mask = ballot(e, active);
        e->masked = active;
        e->mask_depth = e->depth;
    }
    return e->mask;
}

static bool has_native(const expander *e, bc_op op, kvm_scalar type) {
    return e->g->native_warps && (type == KVM_BOOL || type == KVM_I32 || type == KVM_U32) &&
           bc_gpu_has_op(e->g, op, type);
}

static bc_ref warp_any(const expander *e, bc_ref condition) {
    if (has_native(e, BC_WARP_ANY, KVM_BOOL)) return bc_op2(e->b, BC_WARP_ANY, condition, e->members);
    return bc_op_int(e->b, BC_NE, ballot(e, condition), 0);
}

/* A word is offered, read by any number of lanes, and withdrawn. */
static void offer(const expander *e, bc_ref word) {
    if (e->g->native_warps) return;
    bc_gpu_write(e->b, BC_STORE, reserve(e, e->exchange, e->g->threads), e->thread, 0, word);
    barrier(e);
}

static bc_ref read_lane(const expander *e, bc_ref word, bc_ref lane) {
    bc_builder *b = e->b;
    if (e->g->native_warps) return bc_op3(b, BC_WARP_SHFL, word, lane, e->members);
    bc_ref thread = bc_op2(b, BC_OR, bc_op_int(b, BC_MUL, e->warp, WARP), lane);
    return bc_gpu_read(b, BC_LOAD, e->exchange, thread, 0, BC_NONE);
}

static void withdraw(const expander *e) {
    if (!e->g->native_warps) barrier(e);
}

/* The lane must exist. */
static bc_ref from_lane(const expander *e, bc_ref value, bc_ref lane) {
    bc_ref words[2];
    for (unsigned w = 0, count = bc_gpu_split(e->b, value, words); w < count; w++) {
        offer(e, words[w]);
        words[w] = read_lane(e, words[w], lane);
        withdraw(e);
    }
    return bc_gpu_join(e->b, bc_scalar_of(e->b->code, value), words);
}

static bc_ref last_lane(const expander *e) {
    bc_builder *b = e->b;
    if (e->last_width == WARP || e->warps == 1) return bc_u32(b, e->last_width - 1);
    return bc_select(b, bc_op_int(b, BC_EQ, e->warp, e->warps - 1), bc_u32(b, e->last_width - 1),
                     bc_u32(b, WARP - 1));
}

static uint32_t widest(const expander *e) {
    return e->warps > 1 ? WARP : e->last_width;
}

static bc_ref shuffle(expander *e, bc_ref value, bc_ref lane, bc_ref active) {
    bc_builder *b = e->b;
    bc_ref usable = bc_op2(b, BC_LE, lane, last_lane(e));
    if (!is_certain(e, active)) {
        bc_ref bit = bc_op_int(b, BC_AND, bc_op2(b, BC_SHR, active_mask(e, active), lane), 1);
        usable = bc_op2(b, BC_AND, usable, bc_op_int(b, BC_NE, bit, 0));
    }
    return from_lane(e, value, bc_select(b, usable, lane, e->lane));
}

static bc_ref match_word(const expander *e, bc_ref word) {
    bc_builder *b = e->b;
    if (has_native(e, BC_WARP_MATCH, KVM_U32)) return bc_op2(b, BC_WARP_MATCH, word, e->members);
    bc_ref same = bc_u32(b, 0), last = last_lane(e);
    offer(e, word);
    for (uint32_t lane = 0; lane < widest(e); lane++) {
        bc_ref other =
            read_lane(e, word, lane < e->last_width ? bc_u32(b, lane) : bc_op_int(b, BC_MIN, last, lane));
        same =
            bc_select(b, bc_op2(b, BC_EQ, other, word), bc_op_int(b, BC_OR, same, INT64_C(1) << lane), same);
    }
    withdraw(e);
    return same;
}

static bc_ref match(expander *e, bc_ref value, bc_ref active) {
    bc_builder *b = e->b;
    bc_ref same = active_mask(e, active), words[2];
    if (bc_scalar_of(b->code, value) == KVM_BOOL) {
        bc_ref ayes = ballot(e, value);
        return bc_op2(b, BC_AND, same, bc_select(b, value, ayes, bc_op1(b, BC_NOT, ayes)));
    }
    for (unsigned w = 0, count = bc_gpu_split(b, value, words); w < count; w++)
        same = bc_op2(b, BC_AND, same, match_word(e, words[w]));
    return same;
}

/* What leaves the other operand as it is: -0 for a float sum, and NaN for a float's minimum or maximum. */
static bc_ref identity(bc_builder *b, bc_op op, kvm_scalar type) {
    return bc_constant(b->code, type, bc_identity(op, type));
}

static bc_ref has_bit(bc_builder *b, bc_ref number, uint32_t bit) {
    return bc_op_int(b, BC_NE, bc_op_int(b, BC_AND, number, bit), 0);
}

/* The language's tree. It reads only lower lanes, and those always exist. */
static bc_ref warp_scan(const expander *e, bc_op op, bc_ref value) {
    bc_builder *b = e->b;
    for (uint32_t half = 1; half < widest(e); half *= 2) {
        bc_ref lower_end = bc_op_int(b, BC_OR, bc_op_int(b, BC_AND, e->lane, ~half), half - 1);
        if (e->last_width < WARP) lower_end = bc_op2(b, BC_MIN, lower_end, e->lane);
        bc_ref combined = bc_op2(b, op, from_lane(e, value, lower_end), value);
        value = bc_select(b, has_bit(b, e->lane, half), combined, value);
    }
    return value;
}

/* The same tree's root, in each lane of a whole warp. */
static bc_ref butterfly(const expander *e, bc_op op, bc_ref value) {
    for (uint32_t half = 1; half < WARP; half *= 2)
        value = bc_op2(e->b, op, value, from_lane(e, value, bc_op_int(e->b, BC_XOR, e->lane, half)));
    return value;
}

/* A 64-bit value's high word lies as many words on as there are warps. */
static bc_ref read_slot(const expander *e, kvm_scalar type, bc_ref slot) {
    bc_ref words[2] = {BC_NONE, BC_NONE};
    for (unsigned w = 0; w < bc_gpu_word_count(type); w++)
        words[w] = bc_gpu_read(e->b, BC_LOAD, e->exchange,
                               bc_op_int(e->b, BC_ADD, slot, (int64_t)w * e->warps), 0, BC_NONE);
    return bc_gpu_join(e->b, type, words);
}

typedef struct slots {
    bc_ref first;
    uint32_t count, stride;
} slots;

static bc_ref combine_slots(const expander *e, bc_op op, kvm_scalar type, slots s) {
    if (s.count == 1) return read_slot(e, type, s.first);
    uint32_t half = 1u << (31 - __builtin_clz(s.count - 1));
    bc_ref lower = combine_slots(e, op, type, (slots){s.first, half, s.stride});
    slots upper = {bc_op_int(e->b, BC_ADD, s.first, (int64_t)half * s.stride), s.count - half, s.stride};
    return bc_op2(e->b, op, lower, combine_slots(e, op, type, upper));
}

/* Of a whole emulated warp's 32-bit values: three barriers, where a butterfly takes ten. */
static bc_ref total_in_groups(const expander *e, bc_op op, bc_ref value) {
    enum { GROUP = 8 };
    bc_builder *b = e->b;
    kvm_scalar type = bc_scalar_of(b->code, value);
    offer(e, bc_bits(b, KVM_U32, value));
    bc_if(b, bc_op1(b, BC_NOT, has_bit(b, e->lane, GROUP - 1)));
    value = combine_slots(e, op, type, (slots){e->thread, GROUP, 1});
    bc_gpu_write(b, BC_STORE, e->exchange, e->thread, 0, bc_bits(b, KVM_U32, value));
    bc_end(b);
    barrier(e);
    value = combine_slots(e, op, type, (slots){bc_op_int(b, BC_MUL, e->warp, WARP), WARP / GROUP, GROUP});
    withdraw(e);
    return value;
}

static bc_ref warp_total(const expander *e, bc_op op, bc_ref value) {
    bc_op native = op == BC_ADD ? BC_WARP_ADD : op == BC_MIN ? BC_WARP_MIN : BC_WARP_MAX;
    if (has_native(e, native, bc_scalar_of(e->b->code, value)))
        return bc_op2(e->b, native, value, e->members);
    bool in_groups = !e->g->native_warps && !bc_is_64(bc_scalar_of(e->b->code, value));
    if (e->last_width == WARP) return (in_groups ? total_in_groups : butterfly)(e, op, value);
    value = warp_scan(e, op, value);
    return from_lane(e, value, last_lane(e));
}

/* The threads for which the condition holds leave a value in their warp's slot. */
static void post(const expander *e, bc_ref condition, bc_ref value) {
    bc_builder *b = e->b;
    bc_ref words[2];
    bc_if(b, condition);
    for (unsigned w = 0, count = bc_gpu_split(b, value, words); w < count; w++)
        bc_gpu_write(b, BC_STORE, reserve(e, e->exchange, count * e->warps),
                     bc_op_int(b, BC_ADD, e->warp, (int64_t)w * e->warps), 0, words[w]);
    bc_end(b);
    barrier(e);
}

static bc_ref block_total(const expander *e, bc_op op, bc_ref value) {
    enum { MOST_READ_BY_ALL = 8 };
    bc_builder *b = e->b;
    kvm_scalar type = bc_scalar_of(b->code, value);
    value = warp_total(e, op, value);
    post(e, bc_op_int(b, BC_EQ, e->lane, 0), value);
    if (e->g->native_warps && e->last_width == WARP && e->warps > MOST_READ_BY_ALL) {
        value = read_slot(e, type, bc_op_int(b, BC_MIN, e->lane, e->warps - 1));
        value = bc_select(b, bc_op_int(b, BC_LT, e->lane, e->warps), value, identity(b, op, type));
        value = warp_total(e, op, value);
        /* Lanes add in different orders, which a NaN's payload can show. */
        if (bc_is_float(type)) value = from_lane(e, value, bc_u32(b, 0));
    } else {
        value = combine_slots(e, op, type, (slots){bc_u32(b, 0), e->warps, 1});
    }
    barrier(e);
    return value;
}

static bc_ref block_scan(const expander *e, bc_ref value) {
    bc_builder *b = e->b;
    value = warp_scan(e, BC_ADD, value);
    post(e, bc_op2(b, BC_EQ, e->lane, last_lane(e)), value);
    for (uint32_t half = 1; half < e->warps; half *= 2) {
        bc_if(b, has_bit(b, e->warp, half));
        bc_ref lower = combine_slots(e, BC_ADD, bc_scalar_of(b->code, value),
                                     (slots){bc_op_int(b, BC_AND, e->warp, ~(2 * half - 1)), half, 1});
        bc_emit(b, BC_ADD, value, lower, value, BC_NONE);
        bc_end(b);
    }
    barrier(e);
    return value;
}

static bc_ref block_first(const expander *e, bc_ref value) {
    post(e, bc_op_int(e->b, BC_EQ, e->thread, 0), value);
    value = read_slot(e, bc_scalar_of(e->b->code, value), bc_u32(e->b, 0));
    barrier(e);
    return value;
}

static bc_ref block_any(const expander *e, bc_ref condition) {
    bc_builder *b = e->b;
    if (bc_gpu_has_op(e->g, BC_BLOCK_ANY, KVM_BOOL)) return bc_op1(b, BC_BLOCK_ANY, condition);
    if (e->g->native_warps) {
        condition = warp_any(e, condition);
        condition = bc_op2(b, BC_AND, condition, bc_op_int(b, BC_EQ, e->lane, 0));
    }
    reserve(e, e->tallies, 1);
    return bc_op_int(b, BC_NE, tally(e, bc_u32(b, 0), condition, bc_u32(b, 1)), 0);
}

static bc_ref if_active(const expander *e, bc_ref active, bc_ref value, bc_ref otherwise) {
    return is_certain(e, active) ? value : bc_select(e->b, active, value, otherwise);
}

static bc_ref expand_warp(expander *e, const bc_inst *inst) {
    bc_builder *b = e->b;
    bc_ref x = inst->src[0], active = inst->src[inst->src_count - 1], no = bc_bool(b, false);
    bc_op op = inst->op == BC_WARP_MIN ? BC_MIN : inst->op == BC_WARP_MAX ? BC_MAX : BC_ADD;
    switch (inst->op) {
    case BC_WARP_ACTIVE: return active_mask(e, active);
    case BC_WARP_BALLOT: return ballot(e, if_active(e, active, x, no));
    case BC_WARP_ANY: return warp_any(e, if_active(e, active, x, no));
    case BC_WARP_ALL: return bc_op1(b, BC_NOT, warp_any(e, if_active(e, active, bc_op1(b, BC_NOT, x), no)));
    case BC_WARP_MATCH: return match(e, x, active);
    case BC_WARP_SHFL: return shuffle(e, x, inst->src[1], active);
    default: x = if_active(e, active, x, identity(b, op, bc_scalar_of(b->code, x)));
    }
    return inst->op == BC_WARP_SCAN ? warp_scan(e, op, x) : warp_total(e, op, x);
}

static bc_ref expand_block(const expander *e, bc_op op, bc_ref x) {
    switch (op) {
    case BC_BLOCK_ANY: return block_any(e, x);
    case BC_BLOCK_ALL:
        if (bc_gpu_has_op(e->g, op, KVM_BOOL)) return bc_op1(e->b, op, x);
        return bc_op1(e->b, BC_NOT, block_any(e, bc_op1(e->b, BC_NOT, x)));
    case BC_BLOCK_FIRST: return block_first(e, x);
    case BC_BLOCK_SCAN: return block_scan(e, bc_variable(e->b, x));
    default: return block_total(e, op == BC_BLOCK_MIN ? BC_MIN : op == BC_BLOCK_MAX ? BC_MAX : BC_ADD, x);
    }
}

/* A ballot serves again until its condition is assigned, its arm ends, or a loop could bring a new one. */
static void track_mask(expander *e, const bc_inst *inst) {
    bool ends_arm = inst->op == BC_END || inst->op == BC_ELSE;
    if (inst->op == BC_LOOP || (ends_arm && e->depth == e->mask_depth) ||
        (inst->dst_count && inst->dst[0] == e->masked))
        e->masked = BC_NONE;
    e->depth += (inst->op == BC_IF || inst->op == BC_LOOP) - (inst->op == BC_END);
}

static bool rewrite(bc_builder *b, const bc_inst *inst, void *context) {
    expander *e = context;
    bool stays = inst->op == BC_BARRIER || !bc_op_is(inst->op, BC_IS_WARP | BC_IS_BLOCK);
    e->b = b;
    if (inst->op == BC_WARP_SYNC && e->g->native_warps)
        bc_emit(b, BC_WARP_SYNC, BC_NONE, e->members, BC_NONE, BC_NONE);
    else if (inst->op == BC_WARP_SYNC)
        barrier(e);
    else if (!stays)
        bc_assign(b, inst->dst[0],
                  bc_op_is(inst->op, BC_IS_WARP) ? expand_warp(e, inst)
                                                 : expand_block(e, inst->op, inst->src[0]));
    track_mask(e, inst);
    return !stays;
}

static void emit_start(expander *e) {
    bc_builder *b = e->b;
    bc_assign(b, e->thread, bc_gpu_thread_number(e->g, b));
    bc_assign(b, e->lane, bc_op_int(b, BC_AND, e->thread, WARP - 1));
    bc_assign(b, e->warp, bc_op_int(b, BC_SHR, e->thread, __builtin_ctz(WARP)));
    if (bc_is_register(b->code, e->members))
        bc_assign(b, e->members,
                  bc_op2(b, BC_SHR, bc_u32(b, UINT32_MAX), bc_op_int(b, BC_XOR, last_lane(e), WARP - 1)));
    uint32_t tallies = (uint32_t)b->code->values.at[e->tallies].bits;
    if (!tallies) return;
    bc_if(b, bc_op_int(b, BC_LT, e->thread, tallies));
    bc_gpu_write(b, BC_STORE, e->tallies, e->thread, 0, bc_u32(b, 0));
    bc_end(b);
    barrier(e);
}

void bc_gpu_expand_collectives(bc_gpu_lowering *g) {
    if (!g->team) return;
    bc_builder b = bc_gpu_builder(g);
    bc_value words = {.type = {KVM_U32, 1, 1, KVM_INOUT}, .kind = BC_SHARED_ARRAY};
    expander e = {.g = g,
                  .warps = (g->threads + WARP - 1) / WARP,
                  .last_width = (g->threads - 1) % WARP + 1,
                  .masked = BC_NONE};
    e.thread = bc_temporary(&b, KVM_U32);
    e.lane = bc_temporary(&b, KVM_U32);
    e.warp = bc_temporary(&b, KVM_U32);
    e.members = e.last_width == WARP || e.warps == 1 ? bc_u32(&b, UINT32_MAX >> (WARP - e.last_width))
                                                     : bc_temporary(&b, KVM_U32);
    e.exchange = bc_add_value(g->code, words);
    e.tallies = bc_add_value(g->code, words);
    bc_rewrite(g->code, rewrite, &e);
    bc_gpu_old_code old = bc_gpu_take_code(g);
    e.b = &b;
    emit_start(&e);
    bc_gpu_keep(g, old.at, old.count);
}
