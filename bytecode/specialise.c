/*     n = len x, 1               n = 640
 *     i = gid.x % n        =>    i = gid.x % n        and `simplify` and `divisions` go on from there
 *     for k in 0, radius         for k in 0, 3
 */
#include "bytecode/specialise.h"

#include <stdatomic.h>

/* An input that has changed more often than this is a time step, a seed or the like. */
enum { MOST_CHANGES = 2 };

typedef struct history {
    bc_input input;
    uint64_t bits;
    uint64_t since;             /* the time at which it took that value */
    uint64_t launches, changes; /* with that value; to another */
} history;

struct bc_specialiser {
    bc_patience patience;
    atomic_uint set_count;
    bc_constants sets[BC_MOST_SPECIALISED];

    atomic_bool is_held; /* by the one thread that may touch the rest */
    uint64_t last_choice;
    uint32_t input_count;
    history inputs[BC_MOST_INPUTS];
};

static bool are_same(bc_input a, bc_input b) {
    return a.kind == b.kind && a.param == b.param && a.part == b.part;
}

/* ---- The inputs in the code ---- */

typedef struct source {
    bool is_input;
    bc_input input;
} source;

/* For each value, the input that it is, if any. */
static source *find_sources(bc_arena *arena, const bc_kernel *kernel) {
    const bc_code *code = &kernel->code;
    source *sources = BC_NEW(arena, source, code->values.count);
    BC_EACH (const bc_ref, param, code->params) {
        kvm_type type = bc_type_of(code, *param);
        bc_param_component found = bc_find_param(kernel, *param);
        sources[*param] = (source){!type.rank && !bc_is_float(type.scalar),
                                   {BC_INPUT_SCALAR, found.param, found.component}};
    }
    for (bc_ref v = 0; v < code->values.count; v++) {
        const bc_value *value = &code->values.at[v];
        if (value->kind == BC_BUILTIN && value->bits == BC_GDIM && value->component)
            sources[v] = (source){true, {BC_INPUT_THREADS, 0, value->component - 1u}};
    }
    const uint32_t *assignments = bc_find_assignments(arena, code);
    BC_EACH (const bc_inst, inst, code->insts)
        if (inst->op == BC_LEN && assignments[inst->dst[0]] < BC_ASSIGNED_OFTEN)
            sources[inst->dst[0]] =
                (source){true, {BC_INPUT_LENGTH, sources[inst->src[0]].input.param, inst->aux}};
    return sources;
}

void bc_specialise(bc_kernel *kernel, const bc_constants *constants) {
    bc_code *code = &kernel->code;
    bc_arena *scratch = bc_arena_child(code->arena);
    const source *sources = find_sources(scratch, kernel);
    BC_EACH (bc_inst, inst, code->insts)
        for (bc_ref *operand = inst->src; operand < inst->src + inst->src_count; operand++) {
            source from = sources[*operand];
            for (uint32_t k = 0; from.is_input && k < constants->count; k++)
                if (are_same(constants->at[k].input, from.input))
                    *operand = bc_constant(code, bc_scalar_of(code, *operand), constants->at[k].bits);
        }
    bc_arena_free(scratch);
}

/* A bounds check costs the same against a register as against a constant. */
static bool gains_from_constants(const bc_inst *inst) {
    return inst->op != BC_CHECK_INDEX && inst->op != BC_PRINT;
}

static void add_input(bc_specialiser *s, bc_input input) {
    for (uint32_t k = 0; k < s->input_count; k++)
        if (are_same(s->inputs[k].input, input)) return;
    if (s->input_count < BC_MOST_INPUTS) s->inputs[s->input_count++].input = input;
}

bc_specialiser *bc_new_specialiser(const bc_kernel *general, bc_patience patience) {
    const bc_code *code = &general->code;
    bc_arena *scratch = bc_arena_child(code->arena);
    const source *sources = find_sources(scratch, general);
    bc_specialiser *s = NULL;
    BC_EACH (const bc_inst, inst, code->insts)
        for (unsigned k = 0; k < inst->src_count && gains_from_constants(inst); k++) {
            if (!sources[inst->src[k]].is_input) continue;
            if (!s) s = BC_NEW(code->arena, bc_specialiser, 1);
            add_input(s, sources[inst->src[k]].input);
        }
    bc_arena_free(scratch);
    if (s) s->patience = patience;
    return s;
}

/* ---- Launches ---- */

static uint64_t read_input(bc_input input, const uint32_t threads[3], const bc_argument *args) {
    return input.kind == BC_INPUT_SCALAR   ? args[input.param].bits[input.part]
           : input.kind == BC_INPUT_LENGTH ? args[input.param].shape[input.part]
                                           : threads[input.part];
}

static bool hold(const bc_constants *set, const uint32_t threads[3], const bc_argument *args) {
    for (uint32_t k = 0; k < set->count; k++)
        if (read_input(set->at[k].input, threads, args) != set->at[k].bits) return false;
    return true;
}

static void observe(bc_specialiser *s, const uint32_t threads[3], const bc_argument *args, uint64_t time) {
    for (history *h = s->inputs; h < s->inputs + s->input_count; h++) {
        uint64_t bits = read_input(h->input, threads, args);
        if (h->launches && bits == h->bits)
            h->launches++;
        else
            *h = (history){h->input, bits, time, 1, h->changes + (h->launches > 0)};
    }
}

/* Fills in the next set. False if there is nothing to put in it, or an input is yet to show what it does. */
static bool gather(const bc_specialiser *s, uint64_t time, bc_constants *set) {
    set->count = 0;
    for (const history *h = s->inputs; h < s->inputs + s->input_count; h++) {
        if (h->changes > MOST_CHANGES) continue;
        if (h->launches < s->patience.launches || time < h->since + s->patience.time / 2) return false;
        set->at[set->count++] = (struct bc_known){h->input, h->bits};
    }
    return set->count > 0;
}

const bc_constants *bc_choose_constants(bc_specialiser *s, const uint32_t threads[3], const bc_argument *args,
                                        uint64_t time) {
    unsigned count = atomic_load_explicit(&s->set_count, memory_order_acquire);
    for (unsigned k = 0; k < count; k++)
        if (hold(&s->sets[k], threads, args)) return &s->sets[k];
    if (count == BC_MOST_SPECIALISED || atomic_exchange_explicit(&s->is_held, true, memory_order_acquire))
        return NULL;
    observe(s, threads, args, time);
    bool has_chosen = count == atomic_load_explicit(&s->set_count, memory_order_relaxed) &&
                      time >= s->last_choice + s->patience.time && gather(s, time, &s->sets[count]);
    if (has_chosen) {
        s->last_choice = time;
        atomic_store_explicit(&s->set_count, count + 1, memory_order_release);
    }
    atomic_store_explicit(&s->is_held, false, memory_order_release);
    return has_chosen ? &s->sets[count] : NULL;
}
