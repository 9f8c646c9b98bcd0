/*     n = len x, 1               n = 640
 *     i = gid.x % n        =>    i = gid.x % n        and `simplify` and `divisions` go on from there
 *     for k in 0, radius         for k in 0, 3
 */
#include "bytecode/specialise.h"

#include <stdatomic.h>

/* An input that has changed more often than this is a time step, a seed or the like. */
enum { MOST_CHANGES = 2 };

static bool are_same(bc_input a, bc_input b) {
    return a.kind == b.kind && a.index == b.index && a.component == b.component;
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
                (source){true, {BC_INPUT_LENGTH, sources[inst->src[0]].input.index, inst->aux}};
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

static void add_input(bc_arena *arena, bc_input_list *inputs, bc_input input) {
    BC_EACH (const bc_input, other, *inputs)
        if (are_same(*other, input)) return;
    if (inputs->count < BC_MOST_INPUTS) BC_PUSH(arena, *inputs, input);
}

bc_input_list bc_find_inputs(const bc_kernel *general) {
    const bc_code *code = &general->code;
    bc_arena *scratch = bc_arena_child(code->arena);
    const source *sources = find_sources(scratch, general);
    bc_input_list inputs = {0};
    /* Bounds checks alone are not worth a translation, but against constants other tests may decide them. */
    for (int of_checks = 0; of_checks <= (inputs.count > 0); of_checks++)
        BC_EACH (const bc_inst, inst, code->insts) {
            if (inst->op == BC_PRINT || (inst->op == BC_CHECK_INDEX) != of_checks) continue;
            for (unsigned k = 0; k < inst->src_count; k++)
                if (sources[inst->src[k]].is_input)
                    add_input(code->arena, &inputs, sources[inst->src[k]].input);
        }
    bc_arena_free(scratch);
    return inputs;
}

void bc_start_specialiser(bc_specialiser *s, const bc_input *inputs, uint32_t count, bc_patience patience) {
    s->patience = patience;
    s->input_count = count;
    for (uint32_t k = 0; k < count; k++) s->inputs[k].input = inputs[k];
}

bc_specialiser *bc_new_specialiser(const bc_kernel *general, bc_patience patience) {
    bc_input_list inputs = bc_find_inputs(general);
    if (!inputs.count) return NULL;
    bc_specialiser *s = BC_NEW(general->code.arena, bc_specialiser, 1);
    bc_start_specialiser(s, inputs.at, inputs.count, patience);
    return s;
}

/* ---- Launches ---- */

static bool hold(const bc_constants *set, const uint32_t threads[3], const bc_argument *args) {
    for (uint32_t k = 0; k < set->count; k++)
        if (bc_read_input(set->at[k].input, threads, args) != set->at[k].bits) return false;
    return true;
}

static void observe(bc_specialiser *s, const uint32_t threads[3], const bc_argument *args, uint64_t time) {
    for (bc_input_history *h = s->inputs; h < s->inputs + s->input_count; h++) {
        uint64_t bits = bc_read_input(h->input, threads, args);
        if (h->launches && bits == h->bits)
            h->launches++;
        else
            *h = (bc_input_history){h->input, bits, time, 1, h->changes + (h->launches > 0)};
    }
}

/* Fills in the next set. False if there is nothing to put in it, or an input is yet to show what it does. */
static bool gather(const bc_specialiser *s, uint64_t time, bc_constants *set) {
    set->count = 0;
    for (const bc_input_history *h = s->inputs; h < s->inputs + s->input_count; h++) {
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
