/* The backward code of arithmetic.
 *
 * A zero adjoint must add zero, even times an infinite factor. To test for that at every product costs a
 * third of the time. So a long run of arithmetic goes without the tests first. They could only have mattered
 * if it gave a NaN, and then it runs again with them. */
#include "bytecode/gradient/rules.h"
#include "bytecode/gradient/stage.h"

/* A run must save this many tests, beyond one for each result that it has to look at. */
enum { FEWEST_SAVED_TESTS = 5 };

/* An adjoint is BC_NONE until something adds to it. */
void ad_accumulate(ad_stage *s, ad_node *node, bc_ref term) {
    if (!node->activity.is_active || term == BC_NONE) return;
    if (node->emitted.adjoint == BC_NONE)
        node->emitted.adjoint = bc_variable(&s->b, term);
    else
        bc_emit(&s->b, BC_ADD, node->emitted.adjoint, node->emitted.adjoint, term, BC_NONE);
}

bc_ref ad_adjoint_or_zero(ad_stage *s, const ad_node *node) {
    return node->emitted.adjoint != BC_NONE ? node->emitted.adjoint : ad_zero(s, node->type);
}

/* `value` is a register that nothing else uses. */
static void replace_adjoint(ad_stage *s, ad_node *node, bc_ref value) {
    if (node->emitted.adjoint == BC_NONE)
        node->emitted.adjoint = value;
    else
        bc_assign(&s->b, node->emitted.adjoint, value);
}

static bc_ref unless_adjoint_is_zero(ad_stage *s, const ad_node *node, bc_ref value, bc_ref otherwise) {
    if (s->omits_tests) return value;
    return bc_op3(&s->b, BC_SELECT, bc_op_float(&s->b, BC_EQ, node->emitted.adjoint, 0), otherwise, value);
}

/* The commonest rule, fused with its addition. A square takes it once, for both operands. */
static void reverse_product(ad_stage *s, const ad_node *node, unsigned k) {
    bc_builder *b = &s->b;
    ad_node *operand = node->src[k], *other = node->src[!k];
    if (operand == other && k) return;
    bc_ref g = node->emitted.adjoint, factor = ad_value(s, other), before = ad_adjoint_or_zero(s, operand);
    bc_ref scale = operand == other ? bc_op2(b, BC_ADD, g, g) : g;
    bc_ref sum = operand->emitted.adjoint == BC_NONE ? bc_op2(b, BC_MUL, scale, factor)
                                                     : bc_op3(b, BC_FMA, scale, factor, before);
    if (!ad_is_finite(other)) sum = unless_adjoint_is_zero(s, node, sum, before);
    replace_adjoint(s, operand, sum);
}

/* A vector over a scalar is several quotients, and their backward code divides only once. */
static bool shares_divisor(const ad_stage *s, const ad_node *node) {
    const ad_nodes all = s->tree->nodes;
    for (uint32_t n = node->number - 1; n <= node->number + 1 && n < all.count; n += 2)
        if (all.at[n]->op == BC_DIV && all.at[n]->src[1] == node->src[1])
            return node->src[1]->op != AD_CONSTANT;
    return false;
}

static void reverse_quotient(ad_stage *s, const ad_node *node) {
    bc_builder *b = &s->b;
    bc_ref g = node->emitted.adjoint;
    bc_ref share =
        bc_op2(b, BC_MUL, g, bc_op2(b, BC_DIV, bc_float(b, node->type, 1), ad_value(s, node->src[1])));
    ad_accumulate(s, node->src[0], unless_adjoint_is_zero(s, node, share, ad_zero(s, node->type)));
    ad_node *divisor = node->src[1];
    if (!divisor->activity.is_active) return;
    bc_ref before = ad_adjoint_or_zero(s, divisor);
    bc_ref after = bc_op3(b, BC_FMA, bc_op1(b, BC_NEG, share), node->emitted.value, before);
    replace_adjoint(s, divisor, unless_adjoint_is_zero(s, node, after, before));
}

static bc_ref derivative(ad_stage *s, const ad_node *node, unsigned k) {
    bc_builder *b = &s->b;
    bc_ref operands[3] = {BC_NONE, BC_NONE, BC_NONE};
    for (unsigned j = 0; j < node->count; j++) operands[j] = ad_value(s, node->src[j]);
    bc_ref term = (s->omits_tests ? bc_emit_bare_derivative : bc_emit_derivative)(
        b, node->op, k, node->src[k]->type, operands, node->emitted.value, node->emitted.adjoint);
    /* A length has a kink at 0, as `abs` has. Its squares would make a NaN of the root's infinite slope. */
    if (node->op == BC_SQRT && node->src[0]->facts.is_sum_of_squares)
        return bc_op3(b, BC_SELECT, bc_op_float(b, BC_EQ, node->emitted.value, 0), ad_zero(s, node->type),
                      term);
    if (!ad_shares_ties(node)) return term;
    bc_ref half = bc_op_float(b, BC_MUL, node->emitted.adjoint, 0.5);
    return bc_op3(b, BC_SELECT, bc_op2(b, BC_EQ, operands[0], operands[1]), half, term);
}

void ad_reverse_operation(ad_stage *s, const ad_node *node) {
    if (node->op == BC_DIV && node->region->loop && shares_divisor(s, node)) {
        reverse_quotient(s, node);
        return;
    }
    for (unsigned k = 0; k < node->count; k++) {
        ad_node *operand = node->src[k];
        if (!operand->activity.is_active || !ad_passes(node, k)) continue;
        if ((node->op == BC_MUL || node->op == BC_FMA) && k < 2)
            reverse_product(s, node, k);
        else if (node->op == BC_SUB && k && operand->emitted.adjoint != BC_NONE)
            bc_emit(&s->b, BC_SUB, operand->emitted.adjoint, operand->emitted.adjoint, node->emitted.adjoint,
                    BC_NONE);
        else
            ad_accumulate(s, operand, derivative(s, node, k));
    }
}

/* ---- Runs without tests ---- */

typedef struct touched {
    ad_node *node;
    bc_ref before, after; /* its adjoint */
    bool is_result;       /* it is not of this run */
    bool is_scaled;       /* a test could change it */
} touched;

typedef struct run {
    ad_node *const *nodes;
    uint32_t count, tests, results;
    BC_LIST(touched) touched;
    bc_map places; /* in that list, plus one */
} run;

bool ad_is_arithmetic(const ad_node *node) {
    return node->activity.has_reverse && ad_op_is(node, BC_IS_PURE);
}

bool ad_needs_test(const ad_node *node, unsigned operand) {
    return node->src[operand]->activity.is_active && bc_derivative_scales(node->op, operand) &&
           !(node->op == BC_MUL && ad_is_finite(node->src[!operand]));
}

bc_ref ad_has_nan(ad_stage *s, const bc_ref *floats, uint32_t count) {
    bc_builder *b = &s->b;
    bc_ref sums[2] = {BC_NONE, BC_NONE}, any = bc_int(b, KVM_BOOL, false);
    for (uint32_t k = 0; k < count; k++) {
        bc_ref *sum = &sums[bc_scalar_of(b->code, floats[k]) == KVM_F64];
        *sum = *sum == BC_NONE ? floats[k] : bc_op2(b, BC_ADD, *sum, floats[k]);
    }
    for (unsigned k = 0; k < BC_COUNT(sums); k++)
        if (sums[k] != BC_NONE) any = bc_op2(b, BC_OR, any, bc_op1(b, BC_ISNAN, sums[k]));
    return any;
}

/* Gives its place in the list. */
static uint32_t touch(ad_tree *tree, run *r, ad_node *node) {
    uint32_t *place = bc_map_slot(tree->arena, &r->places, &node->number, sizeof node->number);
    if (!*place) {
        BC_PUSH(tree->arena, r->touched, (touched){node, node->emitted.adjoint, BC_NONE, true, false});
        *place = r->touched.count;
    }
    return *place - 1;
}

static run survey(ad_tree *tree, ad_node *const *nodes, uint32_t count) {
    run r = {.nodes = nodes, .count = count};
    for (uint32_t n = count; n--;) {
        ad_node *node = nodes[n];
        if (!ad_is_arithmetic(node) || !node->activity.is_active) continue;
        uint32_t own = touch(tree, &r, node);
        r.touched.at[own].is_result = false;
        for (unsigned k = 0; k < node->count; k++) {
            if (!node->src[k]->activity.is_active || !ad_passes(node, k)) continue;
            bool tests = ad_needs_test(node, k);
            uint32_t place = touch(tree, &r, node->src[k]);
            r.touched.at[place].is_scaled |= tests || r.touched.at[own].is_scaled;
            r.tests += tests;
        }
    }
    BC_EACH (const touched, each, r.touched) r.results += each->is_result && each->is_scaled;
    return r;
}

/* It works on copies, since it may have to start again. */
static void reverse_run(ad_stage *s, const run *r) {
    BC_EACH (const touched, each, r->touched)
        each->node->emitted.adjoint = each->before == BC_NONE ? BC_NONE : bc_variable(&s->b, each->before);
    for (uint32_t n = r->count; n--;) {
        s->b.loc = r->nodes[n]->loc;
        if (ad_is_arithmetic(r->nodes[n]) && r->nodes[n]->emitted.adjoint != BC_NONE)
            ad_reverse_operation(s, r->nodes[n]);
    }
}

bool ad_reverse_without_tests(ad_stage *s, ad_node *const *nodes, uint32_t count) {
    bc_builder *b = &s->b;
    run r = survey(s->tree, nodes, count);
    if (s->omits_tests || r.tests < r.results + FEWEST_SAVED_TESTS) return false;
    s->omits_tests = true;
    reverse_run(s, &r);
    s->omits_tests = false;

    BC_LIST(bc_ref) results = {0};
    BC_EACH (touched, each, r.touched) {
        if (each->is_result) each->after = each->node->emitted.adjoint;
        if (each->after != BC_NONE && each->is_scaled) BC_PUSH(s->tree->arena, results, each->after);
    }
    bc_if(b, ad_has_nan(s, results.at, results.count));
    reverse_run(s, &r);
    BC_EACH (const touched, each, r.touched)
        if (each->after != BC_NONE && each->is_scaled) bc_assign(b, each->after, each->node->emitted.adjoint);
    bc_end(b);
    BC_EACH (const touched, each, r.touched) {
        each->node->emitted.adjoint = each->before;
        if (each->after != BC_NONE) replace_adjoint(s, each->node, each->after);
    }
    return true;
}
