/* Value numbering over the flow graph, with what enclosing conditions and earlier checks have proved.
 * Floats are only ever folded whole: no identity such as x + 0 holds for them.
 *
 *     if lt i, len x             if lt i, len x
 *         check i < len x
 *         a = load x[i]     =>       a = load x[i]
 *         b = mul 2, 3               b = 6
 *     end                        end
 */
#include "bytecode/analysis/flow.h"
#include "bytecode/analysis/range.h"
#include "bytecode/eval.h"
#include "bytecode/passes/passes.h"

/* Names some bits: a flow node, or with this flag an unsigned, float or bool constant's value. */
#define CONSTANT_ID 0x80000000u

/* How far into a condition's ands, ors and nots to look. */
enum { CONDITION_DEPTH = 4 };

typedef struct expression {
    uint8_t op, type, result, aux;
    uint32_t ids[3];
} expression;

/* Holds while the arm or loop that starts at `scope` is open. */
typedef struct known {
    bc_ref value;
    uint32_t scope;
} known;

typedef struct fact {
    uint32_t id;        /* the node whose bits it shares, or itself */
    bc_ref replacement; /* a value that never changes and always equals it, or BC_NONE */
    uint64_t most;
    expression defined_as; /* op 0 if it is no pure instruction's result */
} fact;

typedef struct narrowing {
    uint32_t id;
    uint64_t most_before;
} narrowing;

typedef struct scope {
    uint32_t number, narrowings, condition;
    bool holds;  /* the condition, in this arm */
    bool erased; /* an `if` whose arm is certain: its own instructions go */
} scope;

typedef struct simplifier {
    bc_code *code;
    bc_arena *scratch;
    const bc_flow *flow;
    const uint32_t *assignments;
    bc_distrust distrusts_arithmetic;
    fact *facts;    /* for each node */
    bc_map numbers; /* expression to index in `knowns`, plus one */
    BC_LIST(known) knowns;
    BC_LIST(narrowing) narrowings;
    BC_LIST(bool) is_open; /* for each scope */
    scope open[BC_MAX_LOWERED_NESTING + 1], *top;
} simplifier;

/* An instruction's first three operands. */
typedef struct operands {
    uint32_t ids[3];
    bc_range ranges[3];
} operands;

static uint32_t constant_id(simplifier *s, kvm_scalar type, uint64_t bits) {
    return CONSTANT_ID | bc_constant(s->code, bc_is_int(type) ? bc_unsigned(type) : type, bits);
}

static bc_range range_of(const simplifier *s, uint32_t id) {
    if (id & CONSTANT_ID) return (bc_range){s->code->values.at[id & ~CONSTANT_ID].bits, true};
    return (bc_range){s->facts[id].most, false};
}

static bool is_exactly(bc_range range, uint64_t bits) {
    return range.exact && range.most == bits;
}

static bool never_changes(const simplifier *s, bc_ref value) {
    return !bc_is_register(s->code, value) || s->assignments[value] != BC_ASSIGNED_OFTEN;
}

static bc_ref look_up(const simplifier *s, expression e) {
    const uint32_t *number = bc_map_find(&s->numbers, &e, sizeof e);
    if (!number) return BC_NONE;
    known k = s->knowns.at[*number - 1];
    return s->is_open.at[k.scope] ? k.value : BC_NONE;
}

static void remember(simplifier *s, expression e, bc_ref value) {
    BC_PUSH(s->scratch, s->knowns, (known){value, s->top->number});
    *bc_map_slot(s->scratch, &s->numbers, &e, sizeof e) = s->knowns.count;
}

static expression comparison(bc_op op, kvm_scalar type, uint32_t a, uint32_t b) {
    return (expression){(uint8_t)op, (uint8_t)type, KVM_BOOL, 0, {a, b}};
}

static void narrow(simplifier *s, uint32_t id, uint64_t most) {
    if ((id & CONSTANT_ID) || s->facts[id].most <= most) return;
    BC_PUSH(s->scratch, s->narrowings, (narrowing){id, s->facts[id].most});
    s->facts[id].most = most;
}

/* a < b, or a <= b, on integers. */
static void learn_order(simplifier *s, bc_op op, kvm_scalar type, uint32_t a, uint32_t b) {
    if (s->distrusts_arithmetic && type != KVM_U32) return;
    remember(s, comparison(op, type, a, b), bc_constant(s->code, KVM_BOOL, true));
    bc_range above = range_of(s, b);
    if (!bc_reads_as_unsigned(type, range_of(s, a)) || !bc_reads_as_unsigned(type, above)) return;
    if (above.most || op == BC_LE) narrow(s, a, above.most - (op == BC_LT));
    if (bc_is_signed(type))
        remember(s, comparison(op, bc_unsigned(type), a, b), bc_constant(s->code, KVM_BOOL, true));
}

static void learn(simplifier *s, uint32_t condition, bool holds, unsigned budget) {
    if ((condition & CONSTANT_ID) || !budget) return;
    expression e = s->facts[condition].defined_as;
    if (e.op == BC_NOT) learn(s, e.ids[0], !holds, budget - 1);
    for (unsigned k = 0; e.op == (holds ? BC_AND : BC_OR) && k < 2; k++)
        learn(s, e.ids[k], holds, budget - 1);
    if (e.op == (holds ? BC_NE : BC_EQ) && bc_is_int(e.type) && is_exactly(range_of(s, e.ids[1]), 0))
        learn_order(s, BC_LT, bc_unsigned(e.type), e.ids[1], e.ids[0]);
    if ((e.op != BC_LT && e.op != BC_LE) || !bc_is_int(e.type)) return;
    if (holds)
        learn_order(s, e.op, e.type, e.ids[0], e.ids[1]);
    else
        learn_order(s, e.op == BC_LT ? BC_LE : BC_LT, e.type, e.ids[1], e.ids[0]);
}

static void open_scope(simplifier *s, uint32_t condition, bool holds, bool erased) {
    *++s->top = (scope){s->is_open.count, s->narrowings.count, condition, holds, erased};
    BC_PUSH(s->scratch, s->is_open, true);
    learn(s, condition, holds, CONDITION_DEPTH);
}

static scope close_scope(simplifier *s) {
    s->is_open.at[s->top->number] = false;
    while (s->narrowings.count > s->top->narrowings) {
        narrowing undone = s->narrowings.at[--s->narrowings.count];
        s->facts[undone.id].most = undone.most_before;
    }
    return *s->top--;
}

static operands read_operands(simplifier *s, uint32_t i, bc_inst *inst) {
    operands read = {{0}, {{0}}};
    for (unsigned k = 0; k < inst->src_count; k++) {
        const fact *f = &s->facts[bc_operand_node(s->flow, i, k)];
        /* Bypassing a copy into a variable would only keep the copy from merging with its source. */
        if (f->replacement != BC_NONE &&
            (never_changes(s, inst->src[k]) || bc_is_constant(s->code, f->replacement)))
            inst->src[k] = f->replacement;
        if (k < 3) read.ids[k] = f->id;
        if (k < 3) read.ranges[k] = range_of(s, f->id);
    }
    return read;
}

/* The operand that an instruction gives unchanged, or -1. */
static int passed_through(const bc_inst *inst, kvm_scalar type, const operands *in) {
    bc_range a = in->ranges[0], b = in->ranges[1];
    if (inst->op == BC_COPY) return 0;
    if (inst->op == BC_SELECT) return a.exact ? 2 - (int)a.most : in->ids[1] == in->ids[2] ? 1 : -1;
    if (bc_is_float(type)) return -1;
    switch (inst->op) {
    case BC_ADD:
    case BC_SUB:
    case BC_OR:
    case BC_XOR:
    case BC_SHL:
    case BC_SHR:
    case BC_ROTL: return is_exactly(b, 0) ? 0 : -1;
    case BC_MUL:
    case BC_DIV: return is_exactly(b, 1) ? 0 : -1;
    case BC_AND: return b.exact && !(b.most & (b.most + 1)) && a.most <= b.most ? 0 : -1;
    case BC_MAX: return is_exactly(b, 0) && bc_reads_as_unsigned(type, a) ? 0 : -1;
    case BC_REM:
    case BC_MOD:
    case BC_MIN: return b.exact && a.most < b.most && bc_reads_as_unsigned(type, b) ? 0 : -1;
    default: return -1;
    }
}

static bc_ref fold(simplifier *s, const bc_inst *inst, expression e, const operands *in) {
    const bc_range *r = in->ranges;
    bool all_exact = bc_can_eval(inst->op);
    for (unsigned k = 0; k < inst->src_count; k++) all_exact &= r[k].exact;
    if (all_exact)
        return bc_constant(s->code, e.result,
                           bc_eval(inst->op, e.type, e.result, r[0].most, r[1].most, r[2].most));
    if (e.op == BC_LE && bc_is_int(e.type) && in->ids[0] == in->ids[1])
        return bc_constant(s->code, KVM_BOOL, true);
    if ((e.op == BC_LT || e.op == BC_LE) && bc_reads_as_unsigned(e.type, r[0]) &&
        bc_reads_as_unsigned(e.type, r[1])) {
        if (r[1].exact && r[0].most < r[1].most) return bc_constant(s->code, KVM_BOOL, true);
        if (r[0].exact && r[1].most < r[0].most) return bc_constant(s->code, KVM_BOOL, false);
    }
    return look_up(s, e);
}

static void become_copy(bc_inst *inst, bc_ref value) {
    inst->op = BC_COPY;
    inst->aux = 0;
    inst->src_count = 1;
    inst->src[0] = value;
}

static void swap_operands(bc_inst *inst, operands *in) {
    operands was = *in;
    bc_ref first = inst->src[0];
    inst->src[0] = inst->src[1];
    inst->src[1] = first;
    *in = (operands){{was.ids[1], was.ids[0]}, {was.ranges[1], was.ranges[0]}};
}

static uint32_t id_of_unchanging(simplifier *s, bc_ref value) {
    const bc_value *v = &s->code->values.at[value];
    if (v->kind == BC_CONSTANT) return constant_id(s, v->type.scalar, v->bits);
    return s->facts[bc_result_node(s->flow, s->assignments[value], 0)].id;
}

/* The greater of a float and its negation is its absolute value, which needs no care for zeros and NaNs. */
static void find_absolute(const simplifier *s, bc_inst *inst, operands *in) {
    for (unsigned k = 0; k < 2 && inst->op == BC_MAX; k++) {
        if (in->ids[k] & CONSTANT_ID) continue;
        expression e = s->facts[in->ids[k]].defined_as;
        if (e.op != BC_NEG || !bc_is_float(e.type) || e.ids[0] != in->ids[!k]) continue;
        inst->op = BC_ABS;
        inst->src[0] = inst->src[!k];
        inst->src_count = 1;
        *in = (operands){{in->ids[!k]}, {in->ranges[!k]}};
    }
}

static void simplify_pure(simplifier *s, bc_inst *inst, operands in, fact *result) {
    bc_code *code = s->code;
    kvm_scalar type = bc_scalar_of(code, inst->src[inst->op == BC_SELECT]),
               to = bc_scalar_of(code, inst->dst[0]);
    bool same_bits = bc_is_int(type) && bc_is_int(to) && bc_is_64(type) == bc_is_64(to) &&
                     (inst->op == BC_TO || inst->op == BC_BITS);
    if (same_bits) inst->op = BC_BITS;
    if (bc_is_step(inst->op) && bc_step_cannot_wrap(inst->op, type, in.ranges[1], in.ranges[2])) {
        inst->op = inst->op == BC_STEP_UP ? BC_ADD : BC_SUB;
        inst->src_count = 2;
        in.ids[2] = 0;
    }
    if ((inst->op == BC_TO || inst->op == BC_BITS) && type == to) inst->op = BC_COPY;
    find_absolute(s, inst, &in);
    if (bc_op_is(inst->op, BC_IS_COMMUTES) && in.ids[0] > in.ids[1]) swap_operands(inst, &in);
    expression e = {
        (uint8_t)inst->op, (uint8_t)type, (uint8_t)to, (uint8_t)inst->aux, {in.ids[0], in.ids[1], in.ids[2]}};

    bc_ref same = bc_is_int(to) && result->most == 0 ? bc_constant(code, to, 0) : fold(s, inst, e, &in);
    int passed = passed_through(inst, type, &in);
    if (same != BC_NONE) {
        become_copy(inst, same);
        result->id = id_of_unchanging(s, same);
    } else if (passed >= 0) {
        become_copy(inst, inst->src[passed]);
        result->id = in.ids[passed];
    } else {
        if (same_bits) result->id = in.ids[0];
        result->defined_as = e;
        if (never_changes(s, inst->dst[0])) remember(s, e, inst->dst[0]);
        return;
    }
    if (never_changes(s, inst->src[0])) result->replacement = inst->src[0];
}

static bool is_known_below(simplifier *s, kvm_scalar type, uint32_t a, uint32_t b) {
    return look_up(s, comparison(BC_LT, type, a, b)) == bc_constant(s->code, KVM_BOOL, true);
}

/* Whether an index is one before or after a sound one that is known not to be the first or the last. */
static bool is_inner_neighbour(simplifier *s, kvm_scalar type, uint32_t index, uint32_t length) {
    if ((index & CONSTANT_ID) || s->distrusts_arithmetic == BC_DISTRUSTS_RANGES_AND_EDGES) return false;
    expression e = s->facts[index].defined_as;
    uint32_t one = constant_id(s, type, 1), centre = e.ids[0];
    if ((e.op != BC_ADD && e.op != BC_SUB) || e.ids[1] != one || !is_known_below(s, type, centre, length))
        return false;
    if (e.op == BC_SUB) return is_known_below(s, type, constant_id(s, type, 0), centre);
    bc_ref last = look_up(s, (expression){BC_SUB, (uint8_t)type, (uint8_t)type, 0, {length, one}});
    return last != BC_NONE && is_known_below(s, type, centre, id_of_unchanging(s, last));
}

static void simplify_check(simplifier *s, bc_inst *inst, const operands *in) {
    kvm_scalar type = bc_scalar_of(s->code, inst->src[0]);
    bc_ref yes = bc_constant(s->code, KVM_BOOL, true);
    expression passes = inst->op == BC_CHECK_INDEX ? comparison(BC_LT, type, in->ids[0], in->ids[1])
                                                   : comparison(inst->op, type, in->ids[0], 0);
    bool decided = in->ranges[inst->op == BC_CHECK_INDEX].exact;
    if (look_up(s, passes) == yes ||
        (inst->op == BC_CHECK_INDEX && is_inner_neighbour(s, type, in->ids[0], in->ids[1])) ||
        (decided && bc_check_passes(inst->op, type, in->ranges[0].most, in->ranges[1].most)))
        inst->op = BC_NOP;
    else if (inst->op == BC_CHECK_INDEX)
        learn_order(s, BC_LT, type, in->ids[0], in->ids[1]);
    else
        remember(s, passes, yes);
}

/* Erases the instructions from `first` to before `end`. */
static void erase(simplifier *s, uint32_t first, uint32_t end) {
    for (uint32_t i = first; i < end; i++) s->code->insts.at[i].op = BC_NOP;
}

static bool always_leaves(const bc_inst *inst) {
    return (inst->op == BC_RETURN || inst->op == BC_BREAK || inst->op == BC_CONTINUE) && !inst->src_count;
}

static void simplify_flow(simplifier *s, uint32_t i, bc_inst *inst, const operands *in) {
    bool certain = inst->src_count && in->ranges[0].exact, holds = in->ranges[0].most != 0;
    scope closed;
    switch (inst->op) {
    case BC_IF:
        open_scope(s, in->ids[0], true, certain);
        if (certain) erase(s, i, holds ? i + 1 : s->flow->partners[i]);
        break;
    case BC_ELSE:
        closed = close_scope(s);
        open_scope(s, closed.condition, false, closed.erased);
        if (closed.erased) erase(s, i, range_of(s, closed.condition).most ? s->flow->partners[i] : i + 1);
        break;
    case BC_LOOP: open_scope(s, constant_id(s, KVM_BOOL, true), true, false); break;
    case BC_END:
        closed = close_scope(s);
        if (always_leaves(inst - 1)) learn(s, closed.condition, !closed.holds, CONDITION_DEPTH);
        if (closed.erased) inst->op = BC_NOP;
        break;
    default:
        if (inst->src_count) learn(s, in->ids[0], false, CONDITION_DEPTH);
        if (certain) inst->src_count = 0;
        if (certain && !holds) inst->op = BC_NOP;
    }
}

static bool reads_constant_memory(const bc_code *code, const bc_inst *inst) {
    return inst->op == BC_LOAD && bc_type_of(code, inst->src[0]).access == KVM_IN;
}

static uint64_t bound_of_result(const simplifier *s, const bc_inst *inst, const operands *in) {
    bc_op op = inst->op;
    kvm_scalar type = bc_scalar_of(s->code, inst->dst[0]);
    bool only_moves_bits = op == BC_COPY || op == BC_BITS || op == BC_AND;
    bool is_trusted = only_moves_bits || ((op == BC_ADD || op == BC_MUL) && !bc_is_64(type));
    return s->distrusts_arithmetic && !is_trusted ? bc_type_mask(type)
                                                  : bc_bound_of_result(s->code, inst, in->ranges);
}

static void simplify(simplifier *s, uint32_t i, bc_inst *inst) {
    operands in = read_operands(s, i, inst);
    bc_op op = inst->op;
    if (bc_op_is(op, BC_IS_FLOW)) simplify_flow(s, i, inst, &in);
    if (op == BC_ASSERT || op == BC_CHECK_INDEX || op == BC_CHECK_DIVISOR || op == BC_CHECK_STEP)
        simplify_check(s, inst, &in);
    if (inst->dst_count != 1) return;
    fact *result = &s->facts[bc_result_node(s->flow, i, 0)];
    result->most = bound_of_result(s, inst, &in);
    if (bc_op_is(op, BC_IS_PURE) || reads_constant_memory(s->code, inst)) simplify_pure(s, inst, in, result);
}

static fact initial_fact(simplifier *s, const bc_function *function, uint32_t index) {
    const bc_node *node = &s->flow->nodes.at[index];
    fact f = {.id = index, .replacement = BC_NONE, .most = UINT64_MAX};
    if (node->value == BC_NONE) return f;
    bc_value value = s->code->values.at[node->value];
    f.most = bc_bound_of_input(function, &value);
    if (value.kind == BC_CONSTANT) f.id = constant_id(s, value.type.scalar, value.bits);
    if (value.kind == BC_BUILTIN && f.most == 0) {
        f.replacement = bc_constant(s->code, KVM_U32, 0);
        f.id = constant_id(s, KVM_U32, 0);
    }
    return f;
}

void bc_simplify(bc_code *code, const bc_function *function, bc_distrust distrusts_arithmetic) {
    bc_arena *scratch = bc_arena_child(code->arena);
    simplifier s = {.code = code,
                    .scratch = scratch,
                    .flow = bc_build_flow(scratch, code),
                    .assignments = bc_find_assignments(scratch, code),
                    .distrusts_arithmetic = distrusts_arithmetic};
    s.top = s.open;
    BC_PUSH(scratch, s.is_open, true);
    s.facts = BC_NEW(scratch, fact, s.flow->nodes.count);
    for (uint32_t node = 0; node < s.flow->nodes.count; node++)
        s.facts[node] = initial_fact(&s, function, node);
    for (uint32_t i = 0; i < code->insts.count; i++)
        if (code->insts.at[i].op != BC_NOP) simplify(&s, i, &code->insts.at[i]);
    bc_compact(code);
    bc_arena_free(scratch);
}
