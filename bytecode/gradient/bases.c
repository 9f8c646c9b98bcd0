#include "bytecode/gradient/bases.h"

#include <math.h>

/* ---- Arithmetic modulo a prime ---- */

/* It is 3 modulo 4, so that 1 + t * t is never 0. */
#define PRIME UINT64_C(4294967291)

enum { MOST_TRIPS = 16 };

typedef uint64_t residue;

static residue add(residue x, residue y) {
    return (x + y) % PRIME;
}

static residue subtract(residue x, residue y) {
    return (x + PRIME - y) % PRIME;
}

static residue multiply(residue x, residue y) {
    return x * y % PRIME;
}

static residue power(residue x, uint64_t exponent) {
    residue result = 1;
    for (; exponent; exponent >>= 1, x = multiply(x, x))
        if (exponent & 1) result = multiply(result, x);
    return result;
}

static residue divide(residue x, residue y) {
    return multiply(x, power(y, PRIME - 2));
}

static residue mix(residue condition, residue then, residue otherwise) {
    return add(otherwise, multiply(condition, subtract(then, otherwise)));
}

/* SplitMix64's finalizer. */
static residue hash(uint64_t x, uint64_t y) {
    x = (x + 1) * UINT64_C(0x9e3779b97f4a7c15) + y;
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return (x ^ x >> 31) % PRIME;
}

static residue of_bits(kvm_scalar type, uint64_t bits) {
    if (!bc_is_float(type)) return bits % PRIME;
    double value = type == KVM_F32 ? bc_f32(bits) : bc_f64(bits);
    if (!isfinite(value)) return hash(type, bits);
    int exponent;
    residue digits = (uint64_t)ldexp(frexp(fabs(value), &exponent), 53) % PRIME;
    residue size = multiply(digits, power(2, (uint64_t)((int64_t)PRIME - 1 + exponent - 53)));
    return value < 0 ? subtract(0, size) : size;
}

/* ---- Rotations ---- */

typedef struct matrix {
    residue at[AD_MOST_SIDE * AD_MOST_SIDE]; /* by rows */
} matrix;

/* By the angle whose half has the tangent t. */
static matrix turned(matrix m, unsigned side, unsigned plane, residue t) {
    residue square = multiply(t, t), cosine = divide(subtract(1, square), add(1, square)),
            sine = multiply(t, add(1, cosine));
    ad_pair pair = ad_pair_in(plane);
    for (unsigned row = 0; pair.j < side && row < side; row++) {
        residue *x = &m.at[row * side + pair.i], *y = &m.at[row * side + pair.j], old = *x;
        *x = add(multiply(cosine, old), multiply(sine, *y));
        *y = subtract(multiply(cosine, *y), multiply(sine, old));
    }
    return m;
}

static matrix any_rotation(unsigned side, residue seed) {
    matrix m = {{0}};
    for (unsigned k = 0; k < side; k++) m.at[k * side + k] = 1;
    for (unsigned plane = 0; plane < BC_PLANES; plane++) m = turned(m, side, plane, hash(seed, plane));
    return m;
}

/* ---- Trials ---- */

struct ad_trial {
    const ad_tree *tree;
    unsigned plane;
    const ad_node *call; /* whose results turn, with the next; or NULL */
    ad_spectrum spectrum;
    uint64_t bases; /* the parameters whose matrices turn */
    const bool *is_opaque;
    residue *values[2]; /* for each node: as it is, and turned */
};

static unsigned side_of(const ad_array *array) {
    return array->type.components == 4 ? 2 : array->type.components == 9 ? 3 : 0;
}

static bool is_in(uint64_t params, const ad_array *array) {
    return array->space == AD_GLOBAL && params >> array->number & 1;
}

static residue any_input(const ad_node *node) {
    return hash(UINT64_MAX, node->number);
}

static residue of_result(const ad_trial *t, const ad_node *result, bool turns) {
    const ad_spectrum *spectrum = &t->spectrum;
    unsigned place = 0;
    while (t->call->construct->values.at[place] != result) place++;
    if (ad_is_value(spectrum, place)) {
        unsigned column = place - spectrum->values;
        ad_pair pair = ad_pair_in(t->plane);
        return hash(BC_CALL, column == pair.j ? pair.i : column);
    }
    unsigned first = place >= spectrum->v ? spectrum->v : spectrum->u;
    matrix m = any_rotation(spectrum->side, any_input(t->call) + first);
    return turned(m, spectrum->side, t->plane, turns ? any_input(t->call) : 0).at[place - first];
}

/* Matrices at the same indices count as one decomposition's, and turn together. */
static residue of_stored_basis(const ad_trial *t, const ad_node *load, bool turns) {
    residue place = 0;
    for (unsigned d = 0; d < ad_rank(load); d++) place = hash(place, t->values[turns][load->src[d]->number]);
    unsigned side = side_of(load->array);
    return turned(any_rotation(side, hash(load->array->number, place)), side, t->plane, turns ? place : 0)
        .at[load->component];
}

/* A test such as `det(u) < 0` has a known answer. */
static bool fold(const ad_node *node, const residue *x, residue *result) {
    uint64_t bits[3] = {0};
    for (unsigned k = 0; k < node->count; k++) {
        kvm_scalar type = node->src[k]->type;
        if (!bc_is_float(type) || (x[k] > 1 && x[k] != PRIME - 1)) return false;
        double value = x[k] > 1 ? -1 : (double)x[k];
        bits[k] = type == KVM_F32 ? bc_f32_bits((float)value) : bc_f64_bits(value);
    }
    if (!node->count || !bc_can_eval(node->op)) return false;
    *result =
        of_bits(node->type, bc_eval(node->op, node->src[0]->type, node->type, bits[0], bits[1], bits[2]));
    return true;
}

static residue of_operation(const ad_node *node, const residue *x) {
    if (node->op == BC_SELECT) return mix(x[0], x[1], x[2]);
    if (node->op == BC_NOT && node->type == KVM_BOOL) return subtract(1, x[0]);
    if (node->op == BC_AND && node->type == KVM_BOOL) return multiply(x[0], x[1]);
    if (node->op == BC_OR && node->type == KVM_BOOL) return mix(x[0], 1, x[1]);
    if (node->op == BC_TO && bc_is_float(node->type) && !bc_is_int(node->src[0]->type)) return x[0];
    switch (bc_is_float(node->type) ? node->op : BC_NOP) {
    case BC_ADD: return add(x[0], x[1]);
    case BC_SUB: return subtract(x[0], x[1]);
    case BC_NEG: return subtract(0, x[0]);
    case BC_MUL: return multiply(x[0], x[1]);
    case BC_FMA: return add(multiply(x[0], x[1]), x[2]);
    case BC_DIV: return divide(x[0], x[1]);
    default: break;
    }
    residue result;
    if (fold(node, x, &result)) return result;
    result = hash(hash(node->op, node->type), node->immediate);
    for (unsigned k = 0; k < node->count; k++) result = hash(result, x[k]);
    return result;
}

static residue evaluate(const ad_trial *t, const ad_node *node, bool turns, bool is_first_trip) {
    const residue *values = t->values[turns];
    if (node->op == AD_CONSTANT) return of_bits(node->type, node->bits);
    if (t->call && node->op == AD_RESULT && node->src[1] == t->call) return of_result(t, node, turns);
    if (ad_is_load(node) && is_in(t->bases, node->array)) return of_stored_basis(t, node, turns);
    if (t->is_opaque && t->is_opaque[node->number]) return any_input(node);
    residue x[3] = {0};
    for (unsigned k = 0; k < node->count && k < BC_COUNT(x); k++) x[k] = values[node->src[k]->number];
    switch (node->op) {
    case AD_JOIN: return mix(values[node->owner->src[0]->number], x[0], x[1]);
    case AD_CARRIED:
        /* An earlier trip decomposed another matrix. */
        if (t->call && ad_is_within(t->call, node->region)) return any_input(node);
        return is_first_trip ? x[0] : mix(any_input(node->owner), x[0], x[1]);
    case AD_EXIT: return x[0];
    case AD_ROUNDED: return x[1];
    case BC_STOP_GRADIENT: return any_input(node);
    default: return ad_op_is(node, BC_IS_PURE) ? of_operation(node, x) : any_input(node);
    }
}

/* A difference may take a trip to get from each carried value to the next. */
static const ad_trial *run(ad_trial trial) {
    const ad_tree *tree = trial.tree;
    unsigned trips = 1;
    AD_EACH (node, tree->nodes)
        trips += node->op == AD_CARRIED && bc_is_float(node->type) && trips < MOST_TRIPS;
    for (unsigned turns = 0; turns < 2; turns++) {
        residue *values = trial.values[turns] = BC_NEW(tree->arena, residue, tree->nodes.count);
        for (unsigned trip = 0; trip < trips; trip++)
            AD_EACH (node, tree->nodes) values[node->number] = evaluate(&trial, node, turns, !trip);
    }
    return bc_duplicate(tree->arena, &trial, 1, sizeof trial);
}

const ad_trial *ad_try_turning(const ad_tree *tree, const ad_node *call, const ad_spectrum *spectrum,
                               unsigned plane, const bool *is_opaque) {
    return run((ad_trial){
        .tree = tree, .plane = plane, .call = call, .spectrum = *spectrum, .is_opaque = is_opaque});
}

bool ad_is_invariant(const ad_trial *trial, const ad_node *node) {
    return trial->values[0][node->number] == trial->values[1][node->number];
}

/* ---- Bases that go from launch to launch ---- */

bool ad_stores_basis(const ad_trial *trial, const ad_node *node) {
    if (node->op != BC_STORE || node->array->space != AD_GLOBAL ||
        side_of(node->array) != trial->spectrum.side)
        return false;
    ad_node **results = trial->call->construct->values.at + node->component;
    const residue *turned_values = trial->values[1], stored = turned_values[ad_written_value(node)->number];
    return stored == turned_values[results[trial->spectrum.u]->number] ||
           stored == turned_values[results[trial->spectrum.v]->number];
}

uint64_t ad_find_stored_bases(const ad_tree *tree) {
    uint64_t bases = 0;
    AD_EACH (call, tree->nodes) {
        ad_spectrum spectrum =
            call->op == BC_CALL ? ad_spectrum_of(tree->module, call->func) : (ad_spectrum){0};
        if (!spectrum.side) continue;
        const ad_trial *trial = ad_try_turning(tree, call, &spectrum, 0, NULL);
        AD_EACH (node, tree->nodes)
            if (ad_stores_basis(trial, node)) bases |= UINT64_C(1) << node->array->number;
    }
    return bases;
}

/* Whether a derivative leaves the trial's sight here with an operand that has changed. */
static bool shows_turn(const ad_trial *trial, const ad_node *node) {
    if (!node->activity.has_reverse) return false;
    if (ad_is_load(node)) return is_in(trial->bases, node->array) && node->facts.is_late;
    bool is_sink = ad_is_write(node) || node->op == BC_CALL || ad_op_is(node, BC_IS_WARP | BC_IS_BLOCK);
    for (unsigned k = 0; is_sink && k < node->count; k++)
        if (node->src[k]->activity.is_active && !ad_is_invariant(trial, node->src[k])) return true;
    return false;
}

unsigned ad_find_shown_planes(const ad_tree *tree, uint64_t bases) {
    AD_EACH_ARRAY (array, tree)
        if (is_in(bases, array) && !side_of(array)) return BC_ALL_PLANES;
    unsigned shown = 0;
    for (unsigned plane = 0; bases && plane < BC_PLANES; plane++) {
        const ad_trial *trial = run((ad_trial){.tree = tree, .plane = plane, .bases = bases});
        AD_EACH (node, tree->nodes) shown |= (unsigned)shows_turn(trial, node) << plane;
    }
    return shown;
}
