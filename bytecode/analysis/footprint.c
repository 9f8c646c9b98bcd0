/* Follows the kernel's scalar code into its calls, and tracks the registers that are assigned once from a
 * constant, an argument, a length, a loop's counter or a thread's id.
 *
 *     i = to.i32 gid.x             i is gid.x
 *     for k in 0, n                at most n trips
 *         atomic.add y[i, k], v    the first index tells threads apart along x, and the second tells trips
 * apart end */
#include "bytecode/analysis/footprint.h"

#include "bytecode/analysis/array_uses.h"
#include "bytecode/eval.h"

#include <math.h>

enum { MOST_CALL_DEPTH = 32, MOST_SCALE = 1 << 16, MOST_COMPARED = 64, MOST_COUNTED = 4096 };

typedef enum symbol_kind { UNKNOWN, CONSTANT, SCALAR, LENGTH, COUNTER, THREAD, ARRAY } symbol_kind;

/* A THREAD is `gid * scale + bits`, modulo 2^32, and a SCALAR or LENGTH has any `bits` added likewise.
 * A COUNTER differs in each trip of the loop at depth `part`. */
typedef struct symbol {
    symbol_kind kind;
    uint32_t param, part; /* `part` is otherwise a component, a dimension or an axis */
    uint32_t scale;
    uint64_t bits;
} symbol;

typedef struct access {
    symbol indices[KVM_MAX_RANK];
    unsigned component;
} access;

/* What all the indices in one dimension have in common. */
typedef struct dimension {
    symbol id;           /* UNKNOWN unless each is a THREAD with one axis and scale */
    int64_t least, most; /* of what they add to it */
} dimension;

typedef struct array {
    dimension dimensions[KVM_MAX_RANK];
    BC_LIST(access) accesses; /* the first MOST_COMPARED */
    bool repeats;             /* a thread may access a scalar twice */
} array;

/* The accesses, the other work and the loops around them, in the order of the text. */
typedef struct event {
    enum { ENTER_LOOP, LEAVE_LOOP, ACCESS, WORK } kind;
    uint32_t param;
    symbol bound;       /* a loop makes at most (bound - start) / step trips */
    double start, step; /* `step` counts an access, or instructions */
} event;

struct bc_footprint {
    const bc_function *kernel;
    array *arrays; /* for each parameter */
    BC_LIST(event) events;
    bool counts_work; /* else there is too much code, and no WORK */
};

typedef struct walker {
    bc_arena *arena;
    const bc_module *module;
    bc_footprint *footprint;
    unsigned loops, depth; /* that are open; of calls */
} walker;

static bool are_alike(symbol a, symbol b) {
    return a.kind == THREAD && b.kind == THREAD && a.part == b.part && a.scale == b.scale;
}

/* In one thread. Indices that are in bounds differ if their low 32 bits do. */
static bool are_apart(const access *a, const access *b) {
    bool differ = a->component != b->component;
    for (unsigned d = 0; d < KVM_MAX_RANK; d++) {
        symbol x = a->indices[d], y = b->indices[d];
        bool are_comparable = are_alike(x, y) || (x.kind == CONSTANT && y.kind == CONSTANT);
        differ |= are_comparable && (uint32_t)x.bits != (uint32_t)y.bits;
    }
    return differ;
}

static bool differs_in_each_trip(const walker *w, const access *made) {
    unsigned depths = 0;
    for (unsigned d = 0; d < KVM_MAX_RANK; d++)
        if (made->indices[d].kind == COUNTER && made->indices[d].part < KVM_MAX_RANK)
            depths |= 1u << made->indices[d].part;
    return w->loops <= KVM_MAX_RANK && depths == (1u << w->loops) - 1;
}

static void note_index(dimension *known, symbol index, bool is_first) {
    int64_t offset = bc_sign_extend(KVM_I32, index.bits);
    if (is_first) *known = (dimension){index, offset, offset};
    if (!are_alike(known->id, index)) known->id.kind = UNKNOWN;
    if (offset < known->least) known->least = offset;
    if (offset > known->most) known->most = offset;
}

static void note_access(walker *w, uint32_t param, const access *made, double count) {
    array *a = &w->footprint->arrays[param];
    for (unsigned d = 0; d < KVM_MAX_RANK; d++)
        note_index(&a->dimensions[d], made->indices[d], !a->accesses.count);
    a->repeats |= !differs_in_each_trip(w, made) || a->accesses.count == MOST_COMPARED;
    BC_EACH (const access, earlier, a->accesses) a->repeats |= !are_apart(earlier, made);
    if (a->accesses.count < MOST_COMPARED) BC_PUSH(w->arena, a->accesses, *made);
    BC_PUSH(w->arena, w->footprint->events, (event){.kind = ACCESS, .param = param, .step = count});
}

static void note_work(walker *w, double count) {
    bc_footprint *f = w->footprint;
    if (!f->counts_work || count == 0) return;
    if (!f->events.count || f->events.at[f->events.count - 1].kind != WORK)
        BC_PUSH(w->arena, f->events, (event){.kind = WORK});
    f->events.at[f->events.count - 1].step += count;
}

static bool is_plain_id(symbol s) {
    return s.kind == THREAD && s.scale == 1 && !s.bits;
}

static double as_number(kvm_scalar type, uint64_t bits) {
    return bc_is_signed(type) ? (double)bc_sign_extend(type, bits) : (double)bits;
}

static event describe_loop(const bc_code *code, const bc_inst *written, const symbol *symbols) {
    event e = {.kind = ENTER_LOOP, .step = 1};
    if (written->op != BC_FOR) return e;
    kvm_scalar type = bc_scalar_of(code, written->src[0]);
    symbol low = symbols[written->src[written->aux]], step = symbols[written->src[2]];
    if (low.kind == CONSTANT)
        e.start = as_number(type, low.bits);
    else if (bc_is_signed(type) && !is_plain_id(low))
        return e;
    e.bound = symbols[written->src[!written->aux]];
    if (step.kind == CONSTANT && step.bits) e.step = (double)step.bits;
    return e;
}

/* `written` is the loop as the source has it, whose values have the same numbers. */
static void enter_loop(walker *w, const bc_code *code, const bc_inst *written, symbol *symbols) {
    BC_PUSH(w->arena, w->footprint->events, describe_loop(code, written, symbols));
    if (written->op == BC_FOR) symbols[written->dst[0]] = (symbol){.kind = COUNTER, .part = w->loops};
    w->loops++;
}

static void leave_loop(walker *w) {
    bc_footprint *f = w->footprint;
    w->loops--;
    if (f->events.at[f->events.count - 1].kind == ENTER_LOOP)
        f->events.count--;
    else
        BC_PUSH(w->arena, f->events, (event){.kind = LEAVE_LOOP});
}

static symbol with_constant(bc_op op, kvm_scalar type, symbol s, uint64_t constant) {
    bool shifts = op == BC_ADD || op == BC_SUB;
    if (s.kind == COUNTER && shifts) return s;
    bool scales = op == BC_MUL && s.kind == THREAD && constant && constant <= MOST_SCALE / s.scale;
    bool is_input = (s.kind == SCALAR || s.kind == LENGTH) && !bc_is_64(type);
    if (!(s.kind == THREAD || is_input) || !(shifts || scales)) return (symbol){.kind = UNKNOWN};
    s.bits = bc_eval(op, KVM_U32, KVM_U32, s.bits, (uint32_t)constant, 0);
    if (scales) s.scale *= (uint32_t)constant;
    return s;
}

static symbol result_of(const bc_code *code, const bc_inst *inst, const symbol *symbols) {
    const symbol unknown = {.kind = UNKNOWN};
    kvm_scalar result = bc_scalar_of(code, inst->dst[0]);
    if (!inst->src_count || !bc_is_int(result)) return unknown;
    kvm_scalar type = bc_scalar_of(code, inst->src[0]);
    symbol a = symbols[inst->src[0]], b = symbols[inst->src[inst->src_count - 1]];
    if (inst->op == BC_LEN && a.kind == ARRAY)
        return (symbol){.kind = LENGTH, .param = a.param, .part = inst->aux};
    if (!bc_is_int(type)) return unknown;
    if (inst->op == BC_COPY || inst->op == BC_TO || inst->op == BC_BITS) {
        if (a.kind == CONSTANT) a.bits = bc_eval(inst->op, type, result, a.bits, 0, 0);
        return a.kind == COUNTER && bc_is_64(type) && !bc_is_64(result) ? unknown : a;
    }
    if (a.kind == CONSTANT && bc_op_is(inst->op, BC_IS_COMMUTES))
        return with_constant(inst->op, type, b, a.bits);
    return b.kind == CONSTANT ? with_constant(inst->op, type, a, b.bits) : unknown;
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
        if (value->kind == BC_BUILTIN && value->bits == BC_GID && value->component)
            symbols[v] = (symbol){.kind = THREAD, .part = value->component - 1u, .scale = 1};
    }
    for (uint32_t k = 0; k < code->params.count; k++)
        if (assignments[code->params.at[k]] == BC_NEVER_ASSIGNED) symbols[code->params.at[k]] = arguments[k];
    return symbols;
}

/* Printing may wait for its reader. */
static double cost_of(const bc_inst *inst) {
    return inst->op == BC_PRINT ? (double)INFINITY : bc_op_is(inst->op, BC_IS_MATH) ? BC_MATH_COST : 1;
}

/* Of zeroing them. */
static double cost_of_arrays(const bc_function *function) {
    double shared = (double)function->facts.shared_bytes / BC_WARP_SIZE;
    return ((double)function->facts.local_bytes + shared) / sizeof(uint32_t);
}

static void walk(walker *w, bc_arena *parent, const bc_function *function, const symbol *arguments);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MOST_CALL_DEPTH */
static void follow_call(walker *w, bc_arena *scratch, const bc_inst *call, const symbol *symbols) {
    symbol *arguments = BC_NEW(scratch, symbol, call->src_count);
    bool matters = w->footprint->counts_work;
    if (w->depth == MOST_CALL_DEPTH) note_work(w, INFINITY);
    for (unsigned k = 0; k < call->src_count; k++) {
        arguments[k] = symbols[call->src[k]];
        if (!is_tracked(w, arguments[k])) continue;
        matters = true;
        if (w->depth < MOST_CALL_DEPTH) continue;
        note_access(w, arguments[k].param, &(access){.component = 0}, INFINITY);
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
    note_work(w, cost_of_arrays(function));
    for (uint32_t i = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        note_work(w, cost_of(inst));
        if (inst->op == BC_CALL) {
            follow_call(w, scratch, inst, symbols);
        } else if (inst->op == BC_LOOP) {
            enter_loop(w, &function->code, &function->code.insts.at[inst->origin], symbols);
        } else if (inst->op == BC_END && code->insts.at[partners[i]].op == BC_LOOP) {
            leave_loop(w);
        } else if (bc_op_is(inst->op, BC_IS_ACCESS) && is_tracked(w, symbols[inst->src[0]])) {
            access made = {.component = bc_access_component(inst)};
            for (unsigned d = 0; d < bc_type_of(code, inst->src[0]).rank; d++)
                made.indices[d] = symbols[inst->src[1 + d]];
            note_access(w, symbols[inst->src[0]].param, &made, 1);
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
    footprint->counts_work = function->facts.inst_count <= MOST_COUNTED;
    footprint->arrays = BC_NEW(arena, array, function->params.count);
    symbol *arguments = BC_NEW(arena, symbol, function->scalar.params.count), *next = arguments;
    for (uint32_t p = 0; p < function->params.count; p++) {
        kvm_type type = function->params.at[p].type;
        for (unsigned k = 0; k < (type.rank ? 1u : type.components); k++)
            *next++ = (symbol){.kind = type.rank ? ARRAY : SCALAR, .param = p, .part = k};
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
        for (const dimension *d = a->dimensions; d < a->dimensions + KVM_MAX_RANK; d++) {
            if (d->id.kind != THREAD || d->most - d->least >= d->id.scale) continue;
            bool may_wrap = (uint64_t)threads[d->id.part] * d->id.scale > UINT64_C(1) << 32;
            if (!may_wrap) axes |= 1u << d->id.part;
        }
        if (axes && !(spread & ~axes) && !(a->repeats && bc_is_sum(footprint->kernel, p)))
            owned |= UINT64_C(1) << p;
    }
    return owned;
}

static double input_value(symbol s, uint64_t given) {
    return (double)(s.bits ? (uint32_t)(given + s.bits) : given);
}

/* Read as unsigned, a value is at least what it is under any integer type. */
static double count_trips(const event *loop, const uint32_t threads[3], const bc_argument *args) {
    symbol s = loop->bound;
    double bound = s.kind == CONSTANT ? (double)s.bits
                   : s.kind == SCALAR ? input_value(s, args[s.param].bits[s.part])
                   : s.kind == LENGTH ? input_value(s, args[s.param].shape[s.part])
                   : is_plain_id(s)   ? threads[s.part]
                                      : (double)INFINITY;
    /* This may be a negative number, which is larger still once it is widened to a u64. */
    if (s.kind != CONSTANT && bound > INT32_MAX && loop->step > MOST_SCALE) return INFINITY;
    return fmax(ceil((bound - loop->start) / loop->step), 1);
}

/* For one thread: adds up the events of one kind, by their parameter. */
static void count_events(const bc_footprint *footprint, unsigned kind, const uint32_t threads[3],
                         const bc_argument *args, double *counts) {
    double times[BC_MAX_LOWERED_NESTING + 1];
    unsigned depth = 0;
    times[0] = 1;
    BC_EACH (const event, e, footprint->events) {
        if (e->kind == kind) counts[e->param] += times[depth] * e->step;
        if (e->kind == LEAVE_LOOP && depth) depth--;
        if (e->kind != ENTER_LOOP) continue;
        times[depth + 1] = times[depth] * count_trips(e, threads, args);
        depth++;
    }
}

void bc_count_accesses(const bc_footprint *footprint, const uint32_t threads[3], const bc_argument *args,
                       double counts[BC_MAX_KERNEL_PARAMS]) {
    uint32_t params = footprint->kernel->params.count;
    for (uint32_t p = 0; p < params; p++) counts[p] = 0;
    count_events(footprint, ACCESS, threads, args, counts);
    for (uint32_t p = 0; p < params; p++) counts[p] *= (double)threads[0] * threads[1] * threads[2];
}

double bc_count_instructions(const bc_footprint *footprint, const uint32_t threads[3],
                             const bc_argument *args) {
    double count = footprint->counts_work ? 1 : (double)INFINITY;
    count_events(footprint, WORK, threads, args, &count);
    return count;
}
