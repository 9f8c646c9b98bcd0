/* Where two values are equal, any vectors in their plane decompose the matrix. The adjoints of the values are
 * the diagonal of the matrix's adjoint, in whichever basis the kernel used. So the term that is 0 / 0 in one
 * basis lies on the diagonal in another, and a **probe** finds it:
 *
 *     for each close pair, and an eighth of a turn either way
 *         turn the pair's vectors, and run the cone forward
 *         run it backward, from the adjoints that came into it the first time
 *         term += (d_values[i] - d_values[j]) / 4, with the turn's sign
 *
 * That is exact for equal values, and errs by the square of the gap for close ones. If what leaves the
 * cone depends on the basis, no probe sees what becomes of it, and equal values are refused. */
#include "bytecode/gradient/turns.h"

#include <float.h>
#include <math.h>

/* How many roundings a torque or a gap may be off by. */
enum { ROUNDINGS = 64 };

/* ---- What flows into a cone ---- */

static void add_inflow(ad_stage *s, ad_cone *cone, const ad_node *node, bc_ref start) {
    if (ad_follows_values(cone, node) && cone->inflows[node->number] == BC_NONE)
        cone->inflows[node->number] = bc_variable(&s->b, start);
}

void ad_open_cones(ad_stage *s, const ad_region *region) {
    ad_tree *tree = s->tree;
    AD_EACH (call, region->nodes) {
        ad_cone *cone = call->op == BC_CALL && call->activity.has_reverse
                            ? ad_find_cone(tree, s->context->request, call)
                            : NULL;
        if (!cone || !cone->has_vectors) continue;
        cone->next = s->cones;
        s->cones = cone;
        if (!cone->mixes) continue;
        cone->inflows = BC_NEW(tree->arena, bc_ref, tree->nodes.count);
        AD_EACH (node, tree->nodes) cone->inflows[node->number] = BC_NONE;
        AD_EACH_WITHIN (node, tree, region) {
            if (node->emitted.adjoint != BC_NONE) add_inflow(s, cone, node, node->emitted.adjoint);
            ad_nodes leaving = ad_list_leaving(tree, cone, node);
            AD_EACH (each, leaving) add_inflow(s, cone, each, ad_adjoint_or_zero(s, each));
        }
    }
}

void ad_meter_sinks(ad_stage *s, ad_node *const *nodes, uint32_t count, bc_op op) {
    for (const ad_cone *cone = s->cones; cone; cone = cone->next) {
        bc_map seen = {0};
        for (uint32_t k = 0; cone->mixes && k < count; k++) {
            ad_nodes leaving = ad_list_leaving(s->tree, cone, nodes[k]);
            AD_EACH (node, leaving) {
                bc_ref inflow = cone->inflows[node->number];
                if (inflow == BC_NONE || node->emitted.adjoint == BC_NONE) continue;
                if (!(*bc_map_slot(s->tree->arena, &seen, &node->number, sizeof node->number))++)
                    bc_emit(&s->b, op, inflow, inflow, node->emitted.adjoint, BC_NONE);
            }
        }
    }
}

/* ---- Probes ---- */

typedef struct closing {
    ad_stage *s;
    const ad_cone *cone;
    const ad_spectrum *spectrum;
    kvm_scalar type;
    bc_ref results[AD_MOST_SPECTRUM_SCALARS], adjoints[AD_MOST_SPECTRUM_SCALARS];
    bc_ref is_close[AD_MOST_PAIRS], probed[AD_MOST_PAIRS];
} closing;

/* Leaves active only what leads back to the values, and makes its slice. Gives whether that can run again. */
static bool narrow_to_cone(ad_tree *tree, const ad_cone *cone) {
    const ad_region *region = cone->call->region;
    AD_EACH (node, tree->nodes) {
        node->activity.has_reverse = node->activity.is_active = ad_follows_values(cone, node);
        node->emitted.adjoint = BC_NONE;
    }
    AD_EACH (result, cone->call->construct->values) result->activity.has_reverse = false;
    for (uint32_t n = tree->nodes.count; n--;) {
        const ad_node *node = tree->nodes.at[n];
        if (node->activity.has_reverse && node->owner) node->owner->activity.has_reverse = true;
        if (node->activity.has_reverse && node->region != region)
            node->region->owner->activity.has_reverse = true;
    }
    ad_begin_slice(tree);
    ad_need_for_reverse(tree, region);
    ad_close_slice(tree, region, AD_ONE_TRIP);
    AD_EACH (result, cone->call->construct->values) result->slice = 0;
    AD_EACH_WITHIN (node, tree, region)
        if (node->number > cone->call->number && ad_in_slice(tree, node) &&
            (node->activity.has_log || ad_op_is(node, BC_IS_THREAD)))
            return false;
    return true;
}

/* `matrix` is the place of u or v, and `way` is 1 or -1. */
static void turn(const closing *c, unsigned matrix, ad_pair pair, bc_ref way) {
    bc_builder *b = &c->s->b;
    ad_node **turned = c->cone->call->construct->values.at;
    for (unsigned row = 0; row < c->spectrum->side; row++) {
        unsigned i = matrix + row * c->spectrum->side + pair.i, j = i - pair.i + pair.j;
        bc_ref x = bc_op_float(b, BC_MUL, c->results[i], M_SQRT1_2);
        bc_ref y = bc_op_float(b, BC_MUL, c->results[j], M_SQRT1_2);
        bc_emit(b, BC_FMA, turned[i]->emitted.value, way, y, x);
        bc_emit(b, BC_FMA, turned[j]->emitted.value, bc_op1(b, BC_NEG, way), x, y);
    }
}

/* NOLINTBEGIN(misc-no-recursion): a cone holds no call */

static void run_cone(ad_stage *s, const ad_cone *cone) {
    const ad_region *region = cone->call->region;
    uint32_t place = 0;
    while (region->nodes.at[place] != cone->call) place++;
    ad_run_nodes(s, region, place + 1, region->nodes.count);
    AD_EACH (node, s->tree->nodes) ad_accumulate(s, node, cone->inflows[node->number]);
    ad_cone *open = s->cones;
    s->cones = NULL;
    ad_reverse_region(s, region);
    s->cones = open;
    s->b.loc = cone->call->loc;
}

/* One loop makes all the probes, so that the cone is written once. */
static void write_probes(const closing *c) {
    ad_stage *s = c->s;
    bc_builder *b = &s->b;
    const ad_spectrum *spectrum = c->spectrum;
    ad_nodes results = c->cone->call->construct->values;
    bc_ref trip = ad_begin_for(s, ad_u32(s, 0), 2 * spectrum->pair_count);
    bc_ref way = bc_to(b, c->type, bc_op_int(b, BC_AND, trip, 1));
    way = bc_op_float(b, BC_SUB, bc_op2(b, BC_ADD, way, way), 1);
    bc_ref is_due[AD_MOST_PAIRS] = {0}, any = ad_zero(s, KVM_BOOL);
    for (uint32_t k = 0; k < results.count; k++) results.at[k]->emitted.value = bc_variable(b, c->results[k]);
    for (unsigned p = 0; p < spectrum->pair_count; p++) {
        ad_pair pair = spectrum->pairs[p];
        is_due[p] = bc_op2(b, BC_AND, c->is_close[p], bc_op_int(b, BC_EQ, bc_op_int(b, BC_SHR, trip, 1), p));
        any = bc_op2(b, BC_OR, any, is_due[p]);
        bc_if(b, is_due[p]);
        turn(c, spectrum->u, pair, way);
        if (spectrum->v != spectrum->u) turn(c, spectrum->v, pair, bc_op_float(b, BC_MUL, way, pair.sign));
        bc_end(b);
    }
    bc_if(b, any);
    run_cone(s, c->cone);
    for (unsigned p = 0; p < spectrum->pair_count; p++) {
        ad_pair pair = spectrum->pairs[p];
        bc_ref first = ad_adjoint_or_zero(s, results.at[spectrum->values + pair.i]);
        bc_ref second = ad_adjoint_or_zero(s, results.at[spectrum->values + pair.j]);
        bc_ref difference = bc_op2(b, pair.sign > 0 ? BC_SUB : BC_ADD, first, second);
        bc_ref sum = bc_op3(b, BC_FMA, bc_op_float(b, BC_MUL, way, 0.25), difference, c->probed[p]);
        bc_emit(b, BC_SELECT, c->probed[p], is_due[p], sum, c->probed[p]);
    }
    bc_end(b);
    ad_end_for(s, trip, 1);
}

/* Gives whether it could, and leaves the nodes as they were. */
static bool probe(const closing *c) {
    ad_tree *tree = c->s->tree;
    bc_arena *scratch = bc_arena_child(tree->arena);
    ad_node *saved = BC_NEW(scratch, ad_node, tree->nodes.count);
    AD_EACH (node, tree->nodes) saved[node->number] = *node;
    bool can_run = narrow_to_cone(tree, c->cone);
    if (can_run) write_probes(c);
    AD_EACH (node, tree->nodes) *node = saved[node->number];
    bc_arena_free(scratch);
    return can_run;
}

/* NOLINTEND(misc-no-recursion) */

/* ---- Terms ---- */

typedef struct torque {
    bc_ref sum, size; /* of its terms, and of their absolute values */
} torque;

static bc_ref add_size(bc_builder *b, bc_ref size, bc_ref x) {
    return bc_op2(b, BC_ADD, size, bc_op1(b, BC_ABS, x));
}

static void add_torque(const closing *c, torque *t, unsigned matrix, ad_pair pair, int sign) {
    bc_builder *b = &c->s->b;
    for (unsigned row = 0; row < c->spectrum->side; row++) {
        unsigned i = matrix + row * c->spectrum->side + pair.i, j = i - pair.i + pair.j;
        t->sum = bc_op3(b, BC_FMA, bc_op_float(b, BC_MUL, c->results[i], sign), c->adjoints[j], t->sum);
        t->sum = bc_op3(b, BC_FMA, bc_op_float(b, BC_MUL, c->results[j], -sign), c->adjoints[i], t->sum);
        t->size = add_size(b, add_size(b, t->size, c->adjoints[i]), c->adjoints[j]);
    }
}

/* The quotient of a gap this wide still has 10 good bits in an f32, and 19 in an f64. */
static void refuse_if_equal(const closing *c, bc_ref gap) {
    bc_builder *b = &c->s->b;
    bc_ref least = bc_op_float(b, BC_MUL, ad_largest_value(b, c->spectrum, c->results),
                               c->type == KVM_F32 ? 0x1p-14 : 0x1p-34);
    ad_refuse_unless(
        c->s, bc_op2(b, BC_GE, bc_op1(b, BC_ABS, gap), least),
        "this matrix has equal values, and the loss may depend on which vectors were chosen for them",
        "multiply the vectors with the values here, as in u @ f(s) @ v.T, and store that; or use polar");
}

/* The quotient stands if it differs from the probe's by more than rounding can explain. Then the loss bends
 * between the two values, or follows the vectors themselves. */
static bc_ref find_term(const closing *c, unsigned p, bool is_lost) {
    bc_builder *b = &c->s->b;
    const ad_spectrum *spectrum = c->spectrum;
    ad_pair pair = spectrum->pairs[p];
    torque t = {ad_zero(c->s, c->type), ad_zero(c->s, c->type)};
    add_torque(c, &t, spectrum->u, pair, 1);
    if (spectrum->v != spectrum->u) add_torque(c, &t, spectrum->v, pair, pair.sign);
    bc_ref gap = ad_gap(b, spectrum, c->results, pair), half = bc_op_float(b, BC_MUL, t.sum, 0.5);
    bc_ref quotient = bc_op2(b, BC_DIV, half, gap);
    if (is_lost) {
        refuse_if_equal(c, gap);
        return quotient;
    }
    unsigned i = spectrum->values + pair.i, j = spectrum->values + pair.j;
    double noise = ROUNDINGS * (c->type == KVM_F32 ? (double)FLT_EPSILON : DBL_EPSILON) / 2;
    bc_ref value = bc_op1(b, BC_ABS, c->results[j]);
    bc_ref slopes = add_size(b, add_size(b, bc_op1(b, BC_ABS, c->probed[p]), c->adjoints[i]), c->adjoints[j]);
    bc_ref blur = bc_op_float(b, BC_MUL, bc_op3(b, BC_FMA, slopes, value, t.size), noise);
    bc_ref miss = bc_op1(b, BC_ABS, bc_op3(b, BC_FMA, bc_op1(b, BC_NEG, gap), c->probed[p], half));
    bc_ref has_gap = bc_op2(b, BC_GT, bc_op1(b, BC_ABS, gap), bc_op_float(b, BC_MUL, value, noise));
    bc_ref differs = bc_op2(b, BC_GT, miss, blur);
    return bc_op3(b, BC_SELECT, bc_op2(b, BC_AND, has_gap, differs), quotient, c->probed[p]);
}

/* `eigen` reads only the lower triangle, for both. */
static void add_term(const closing *c, ad_pair pair, bc_ref term) {
    bc_builder *b = &c->s->b;
    const ad_spectrum *spectrum = c->spectrum;
    unsigned side = spectrum->side;
    for (unsigned cell = 0; cell < side * side; cell++) {
        unsigned row = cell / side, column = cell % side;
        const bc_ref *u = &c->results[spectrum->u + row * side],
                     *v = &c->results[spectrum->v + column * side];
        bc_ref one = bc_op2(b, BC_MUL, u[pair.j], v[pair.i]), other = bc_op2(b, BC_MUL, u[pair.i], v[pair.j]);
        bc_ref both = bc_op2(b, pair.sign > 0 ? BC_ADD : BC_SUB, one, other);
        bool mirrors = spectrum->u == spectrum->v && row < column;
        ad_accumulate(c->s, c->cone->call->src[mirrors ? column * side + row : cell],
                      bc_op2(b, BC_MUL, term, both));
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): a cone holds no call */
void ad_reverse_close_pairs(ad_stage *s, const ad_node *call) {
    const ad_cone *cone = s->cones;
    if (!cone || cone->call != call) return;
    s->cones = cone->next;
    bc_builder *b = &s->b;
    const ad_spectrum *spectrum = &cone->spectrum;
    ad_nodes results = call->construct->values;
    closing c = {.s = s, .cone = cone, .spectrum = spectrum, .type = results.at[0]->type};
    for (uint32_t k = 0; k < results.count; k++) {
        c.results[k] = ad_value(s, results.at[k]);
        c.adjoints[k] = ad_adjoint_or_zero(s, results.at[k]);
    }
    bc_if(b, ad_has_close_pair(b, spectrum, c.results));
    for (unsigned p = 0; p < spectrum->pair_count; p++) {
        c.is_close[p] = ad_is_close(b, spectrum, c.results, spectrum->pairs[p]);
        c.probed[p] = bc_variable(b, ad_zero(s, c.type));
    }
    unsigned lost = !cone->mixes || probe(&c) ? cone->lost : ~0u;
    for (unsigned p = 0; p < spectrum->pair_count; p++) {
        ad_pair pair = spectrum->pairs[p];
        bc_if(b, c.is_close[p]);
        add_term(&c, pair, find_term(&c, p, lost >> ad_plane_of(pair) & 1));
        bc_end(b);
    }
    bc_end(b);
}
