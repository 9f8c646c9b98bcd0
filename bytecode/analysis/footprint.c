/* Follows the kernel's scalar code into its calls, and tracks the registers that are assigned once from a
 * constant, an argument, a length or a thread's id.
 *
 *     i = to.i32 gid.x          i is gid.x
 *     for k in 0, n             at most n trips
 *         atomic.add y[i, k], v the first index tells threads apart along x
 *     end */
#include "bytecode/analysis/footprint.h"

#include "bytecode/analysis/array_uses.h"
#include "bytecode/eval.h"

#include <math.h>

enum { MOST_CALL_DEPTH = 32 };

typedef enum symbol_kind { UNKNOWN, CONSTANT, SCALAR, LENGTH, THREAD, ARRAY } symbol_kind;

typedef struct symbol {
    symbol_kind kind;
    uint32_t param, part; /* `part` is a component, a dimension or an axis */
    uint64_t bits;        /* a constant's; or what is added to the id, modulo 2^32 */
} symbol;

typedef struct array {
    bool is_accessed;
    symbol indices[KVM_MAX_RANK]; /* the ids that every access has there; else UNKNOWN */
    uint32_t components;          /* a bit for each that is accessed */
    bool repeats;                 /* a thread may access a scalar twice */
} array;

/* The accesses and the loops around them, in the order of the text. */
typedef struct event {
    enum { ENTER_LOOP, LEAVE_LOOP, ACCESS } kind;
    uint32_t param;
    symbol bound;       /* a loop makes at most (bound - start) / step trips */
    double start, step; /* for an access, `step` counts it */
} event;

struct bc_footprint {
    const bc_function *kernel;
    array *arrays; /* for each parameter */
    BC_LIST(event) events;
};

typedef struct walker {
    bc_arena *arena;
    const bc_module *module;
    bc_footprint *footprint;
    unsigned loops, depth; /* that are open; of calls */
} walker;

static void note_access(walker *w, uint32_t param, const symbol *indices, unsigned component, double count) {
    array *a = &w->footprint->arrays[param];
    for (unsigned d = 0; d < KVM_MAX_RANK; d++) {
        symbol index = indices[d], known = a->is_accessed ? a->indices[d] : index;
        bool agree = index.kind == THREAD && known.kind == THREAD && index.part == known.part &&
                     index.bits == known.bits;
        a->indices[d] = agree ? index : (symbol){.kind = UNKNOWN};
    }
    a->is_accessed = true;
    a->repeats |= w->loops || a->components >> component & 1;
    a->components |= 1u << component;
    BC_PUSH(w->arena, w->footprint->events, (event){.kind = ACCESS, .param = param, .step = count});
}

static double as_number(kvm_scalar type, uint64_t bits) {
    return bc_is_signed(type) ? (double)bc_sign_extend(type, bits) : (double)bits;
}

static event describe_loop(const bc_function *function, const bc_inst *loop, const symbol *symbols) {
    const bc_inst *written = &function->code.insts.at[loop->origin];
    event e = {.kind = ENTER_LOOP, .step = 1};
    if (written->op != BC_FOR) return e;
    kvm_scalar type = bc_scalar_of(&function->code, written->src[0]);
    symbol low = symbols[written->src[written->aux]], step = symbols[written->src[2]];
    if (low.kind == CONSTANT)
        e.start = as_number(type, low.bits);
    else if (bc_is_signed(type) && (low.kind != THREAD || low.bits))
        return e;
    e.bound = symbols[written->src[!written->aux]];
    if (step.kind == CONSTANT && step.bits) e.step = (double)step.bits;
    return e;
}

static void leave_loop(walker *w) {
    bc_footprint *f = w->footprint;
    w->loops--;
    if (f->events.at[f->events.count - 1].kind == ENTER_LOOP)
        f->events.count--;
    else
        BC_PUSH(w->arena, f->events, (event){.kind = LEAVE_LOOP});
}

static symbol result_of(const bc_code *code, const bc_inst *inst, const symbol *symbols) {
    kvm_scalar result = bc_scalar_of(code, inst->dst[0]);
    if (!inst->src_count || !bc_is_int(result)) return (symbol){.kind = UNKNOWN};
    kvm_scalar type = bc_scalar_of(code, inst->src[0]);
    symbol a = symbols[inst->src[0]], b = symbols[inst->src[inst->src_count - 1]];
    if (inst->op == BC_LEN && a.kind == ARRAY) return (symbol){LENGTH, a.param, inst->aux, 0};
    if (!bc_is_int(type)) return (symbol){.kind = UNKNOWN};
    if (inst->op == BC_COPY || inst->op == BC_TO || inst->op == BC_BITS) {
        if (a.kind == CONSTANT) a.bits = bc_eval(inst->op, type, result, a.bits, 0, 0);
        return a;
    }
    if (inst->op == BC_ADD && a.kind == CONSTANT && b.kind == THREAD) {
        b.bits = (uint32_t)(b.bits + a.bits);
        return b;
    }
    if ((inst->op == BC_ADD || inst->op == BC_SUB) && a.kind == THREAD && b.kind == CONSTANT) {
        a.bits = (uint32_t)(inst->op == BC_ADD ? a.bits + b.bits : a.bits - b.bits);
        return a;
    }
    return (symbol){.kind = UNKNOWN};
}

static bool is_tracked(const walker *w, symbol s) {
    return s.kind == ARRAY && w->footprint->kernel->array_uses->params[s.param].has_atomics;
}

static symbol *start_symbols(bc_arena *arena, const bc_code *code, const uint32_t *assignments,
                             const symbol *arguments) {
    symbol *symbols = BC_NEW(arena, symbol, code->values.count);
    for (bc_ref v = 0; v < code->values.count; v++) {
        const bc_value *value = &code->values.at[v];
        if (value->kind == BC_CONSTANT) symbols[v] = (symbol){.kind = CONSTANT, .bits = value->bits};
        if (value->kind == BC_BUILTIN && value->bits == BC_GID && value->part)
            symbols[v] = (symbol){.kind = THREAD, .part = value->part - 1u};
    }
    for (uint32_t k = 0; k < code->params.count; k++)
        if (assignments[code->params.at[k]] == BC_NEVER_ASSIGNED) symbols[code->params.at[k]] = arguments[k];
    return symbols;
}

static void walk(walker *w, bc_arena *parent, const bc_function *function, const symbol *arguments);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MOST_CALL_DEPTH */
static void follow_call(walker *w, bc_arena *scratch, const bc_inst *call, const symbol *symbols) {
    symbol *arguments = BC_NEW(scratch, symbol, call->src_count);
    bool matters = false;
    for (unsigned k = 0; k < call->src_count; k++) {
        arguments[k] = symbols[call->src[k]];
        if (!is_tracked(w, arguments[k])) continue;
        matters = true;
        if (w->depth < MOST_CALL_DEPTH) continue;
        note_access(w, arguments[k].param, (const symbol[KVM_MAX_RANK]){{.kind = UNKNOWN}}, 0, INFINITY);
    }
    if (matters && w->depth < MOST_CALL_DEPTH)
        walk(w, scratch, &w->module->functions.at[call->aux], arguments);
}

/* NOLINTNEXTLINE(misc-no-recursion): likewise */
static void walk(walker *w, bc_arena *parent, const bc_function *function, const symbol *arguments) {
    const bc_code *code = &function->scalar;
    bc_arena *scratch = bc_arena_child(parent);
    const uint32_t *assignments = bc_find_assignments(scratch, code), *partners = bc_partners(scratch, code);
    symbol *symbols = start_symbols(scratch, code, assignments, arguments);
    bool *is_param = BC_NEW(scratch, bool, code->values.count);
    BC_EACH (const bc_ref, param, code->params) is_param[*param] = true;
    w->depth++;
    for (uint32_t i = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        if (inst->op == BC_CALL) {
            follow_call(w, scratch, inst, symbols);
        } else if (inst->op == BC_LOOP) {
            w->loops++;
            BC_PUSH(w->arena, w->footprint->events, describe_loop(function, inst, symbols));
        } else if (inst->op == BC_END && code->insts.at[partners[i]].op == BC_LOOP) {
            leave_loop(w);
        } else if (bc_op_is(inst->op, BC_IS_ACCESS) && is_tracked(w, symbols[inst->src[0]])) {
            symbol indices[KVM_MAX_RANK] = {{.kind = UNKNOWN}};
            for (unsigned d = 0; d < bc_type_of(code, inst->src[0]).rank; d++)
                indices[d] = symbols[inst->src[1 + d]];
            note_access(w, symbols[inst->src[0]].param, indices, bc_access_component(inst), 1);
        } else if (inst->dst_count && assignments[inst->dst[0]] == i && !is_param[inst->dst[0]]) {
            symbols[inst->dst[0]] = result_of(code, inst, symbols);
        }
    }
    w->depth--;
    bc_arena_free(scratch);
}

const bc_footprint *bc_find_footprint(bc_arena *arena, const bc_module *module, uint32_t kernel) {
    const bc_function *function = &module->functions.at[kernel];
    bc_footprint *footprint = BC_NEW(arena, bc_footprint, 1);
    footprint->kernel = function;
    footprint->arrays = BC_NEW(arena, array, function->params.count);
    symbol *arguments = BC_NEW(arena, symbol, function->scalar.params.count), *next = arguments;
    for (uint32_t p = 0; p < function->params.count; p++) {
        kvm_type type = function->params.at[p].type;
        for (unsigned k = 0; k < (type.rank ? 1u : type.components); k++)
            *next++ = (symbol){type.rank ? ARRAY : SCALAR, p, k, 0};
    }
    walk(&(walker){.arena = arena, .module = module, .footprint = footprint}, arena, function, arguments);
    return footprint;
}

uint64_t bc_owned_arrays(const bc_footprint *footprint, const uint32_t threads[3]) {
    unsigned spread = (threads[0] > 1) | (threads[1] > 1) << 1 | (threads[2] > 1) << 2;
    uint64_t owned = 0;
    for (uint32_t p = 0; p < footprint->kernel->params.count; p++) {
        const array *a = &footprint->arrays[p];
        unsigned axes = 0;
        for (unsigned d = 0; d < KVM_MAX_RANK; d++)
            if (a->indices[d].kind == THREAD) axes |= 1u << a->indices[d].part;
        if (axes && !(spread & ~axes) && !(a->repeats && bc_is_sum(footprint->kernel, p)))
            owned |= UINT64_C(1) << p;
    }
    return owned;
}

/* Read as unsigned, a value is at least what it is under any integer type. */
static double count_trips(const event *loop, const uint32_t threads[3], const bc_argument *args) {
    symbol s = loop->bound;
    double bound = s.kind == CONSTANT            ? (double)s.bits
                   : s.kind == SCALAR            ? (double)args[s.param].bits[s.part]
                   : s.kind == LENGTH            ? args[s.param].shape[s.part]
                   : s.kind == THREAD && !s.bits ? threads[s.part]
                                                 : (double)INFINITY;
    return fmax(ceil((bound - loop->start) / loop->step), 1);
}

void bc_count_accesses(const bc_footprint *footprint, const uint32_t threads[3], const bc_argument *args,
                       double counts[BC_MAX_KERNEL_PARAMS]) {
    double times[BC_MAX_LOWERED_NESTING + 1] = {(double)threads[0] * threads[1] * threads[2]};
    unsigned depth = 0;
    for (uint32_t p = 0; p < footprint->kernel->params.count; p++) counts[p] = 0;
    BC_EACH (const event, e, footprint->events) {
        if (e->kind == ACCESS) counts[e->param] += times[depth] * e->step;
        if (e->kind == LEAVE_LOOP) depth--;
        if (e->kind != ENTER_LOOP) continue;
        times[depth + 1] = times[depth] * count_trips(e, threads, args);
        depth++;
    }
}
