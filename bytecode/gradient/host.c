#include "bytecode/gradient/host.h"

#include "bytecode/gradient/rules.h"
#include "bytecode/gradient/spectra.h"
#include "bytecode/passes/passes.h"
#include "bytecode/pipeline.h"

typedef struct tracing {
    const bc_module *module;
    bc_arena *scratch;
    bc_map nodes; /* each register's, plus one */
    bool
        follows_bits; /* integers have nodes too, so that a float that is made of another's bits is refused */
} tracing;

typedef BC_LIST(bc_ref) refs;

/* The `aux` of a MIN or MAX that stands for an atomic. */
enum { SHARES_TIES = 1 };

static bool is_float(const bc_code *code, bc_ref ref) {
    return !bc_type_of(code, ref).rank && bc_is_float(bc_scalar_of(code, ref));
}

static bool has_node(const tracing *t, const bc_code *code, bc_ref ref) {
    return is_float(code, ref) ||
           (t->follows_bits && !bc_type_of(code, ref).rank && bc_is_int(bc_scalar_of(code, ref)));
}

static bool is_extreme(bc_op op) {
    return op == BC_MIN || op == BC_MAX;
}

static bool makes_float_of_bits(const bc_code *code, const bc_inst *inst) {
    return (inst->op == BC_BITS || inst->op == BC_UNPACK_F16) && is_float(code, inst->dst[0]);
}

static bool may_make_float_of_bits(const bc_module *module) {
    BC_EACH (const bc_function, function, module->functions)
        BC_EACH (const bc_inst, inst, function->scalar.insts)
            if (makes_float_of_bits(&function->scalar, inst) &&
                bc_is_register(&function->scalar, inst->src[0]))
                return true;
    return false;
}

static bc_ref no_node(bc_builder *b) {
    return bc_int(b, KVM_U32, 0);
}

static bc_ref node_of(bc_builder *b, tracing *t, bc_ref ref) {
    if (!has_node(t, b->code, ref) || !bc_is_register(b->code, ref)) return no_node(b);
    uint32_t *node = bc_map_slot(t->scratch, &t->nodes, &ref, sizeof ref);
    if (!*node) *node = bc_temporary(b, KVM_U32) + 1;
    return *node - 1;
}

static bc_inst *emit_call(bc_builder *b, uint32_t callee, unsigned dst_count, const bc_ref *src,
                          unsigned src_count) {
    bc_inst *call = bc_add_inst(b->code, BC_CALL, dst_count, src_count, b->loc);
    call->aux = callee;
    for (unsigned k = 0; k < src_count; k++) call->src[k] = src[k];
    return call;
}

/* NULL stands for constants. */
static void put_nodes(bc_builder *b, tracing *t, const bc_ref *values, unsigned count) {
    bc_ref *nodes = BC_NEW(t->scratch, bc_ref, count);
    for (unsigned k = 0; k < count; k++) nodes[k] = values ? node_of(b, t, values[k]) : no_node(b);
    if (count) emit_call(b, BC_HOOK_PUT, 0, nodes, count);
}

static void get_nodes(bc_builder *b, tracing *t, const bc_ref *values, unsigned count) {
    if (!count) return;
    bc_ref *nodes = emit_call(b, BC_HOOK_GET, count, NULL, 0)->dst;
    for (unsigned k = 0; k < count; k++)
        nodes[k] = has_node(t, b->code, values[k]) ? node_of(b, t, values[k]) : bc_temporary(b, KVM_U32);
}

static void link_node(bc_builder *b, bc_ref node, refs terms) {
    if (terms.count)
        emit_call(b, BC_HOOK_LINK, 1, terms.at, terms.count)->dst[0] = node;
    else
        bc_assign(b, node, no_node(b));
}

static void refuse_node(bc_builder *b, bc_ref node, const char *text) {
    bc_inst *hook = emit_call(b, BC_HOOK_REFUSE, 1, &node, 1);
    hook->dst[0] = node;
    hook->text = text;
}

/* BC_NONE if no gradient passes. What passes through bits is only ever refused, so its size means nothing. */
static bc_ref emit_partial(bc_builder *b, const bc_inst *inst, unsigned k, bc_ref result) {
    kvm_scalar from = bc_scalar_of(b->code, inst->src[k]), to = bc_scalar_of(b->code, result);
    bool moves_bits = inst->op == BC_BITS || inst->op == BC_PACK_F16 || inst->op == BC_UNPACK_F16;
    if (moves_bits || (bc_is_int(from) && bc_is_int(to))) return bc_float(b, KVM_F32, 1);
    if (!bc_is_float(from) || !bc_is_float(to) || !bc_has_derivative(inst->op, k)) return BC_NONE;
    return bc_emit_derivative(b, inst->op, k, from, inst->src, result, bc_float(b, to, 1));
}

/* The result goes by way of a temporary, since it may replace an operand. */
static void trace_arithmetic(bc_builder *b, tracing *t, const bc_inst *inst) {
    bc_ref result = bc_temporary(b, bc_scalar_of(b->code, inst->dst[0]));
    bc_emit_copy(b, inst)->dst[0] = result;
    refs terms = {0};
    for (unsigned k = 0; k < inst->src_count; k++) {
        bc_ref node = node_of(b, t, inst->src[k]);
        bc_ref partial = node == no_node(b) ? BC_NONE : emit_partial(b, inst, k, result);
        if (partial == BC_NONE) continue;
        BC_PUSH(t->scratch, terms, node);
        BC_PUSH(t->scratch, terms, partial);
    }
    link_node(b, node_of(b, t, inst->dst[0]), terms);
    if (makes_float_of_bits(b->code, inst))
        refuse_node(b, node_of(b, t, inst->dst[0]),
                    "this float is made of another's bits, which have no derivative\n"
                    "keep floats in float arrays and registers, or cut the path with stop_gradient");
    bc_assign(b, inst->dst[0], result);
}

static void trace_extreme(bc_builder *b, tracing *t, const bc_inst *inst) {
    bc_emit_copy(b, inst);
    bc_ref terms[4];
    for (size_t k = 0; k < 2; k++) {
        terms[2 * k] = node_of(b, t, inst->src[k]);
        terms[2 * k + 1] = bc_op2(b, BC_EQ, inst->src[k], inst->dst[0]);
    }
    bc_ref node = node_of(b, t, inst->dst[0]);
    emit_call(b, BC_HOOK_EXTREME, 1, terms, BC_COUNT(terms))->dst[0] = node;
}

static void add_temporaries(bc_builder *b, tracing *t, refs *to, const bc_function *like) {
    BC_EACH (const bc_param, result, like->results)
        for (unsigned k = 0; k < result->type.components; k++)
            BC_PUSH(t->scratch, *to, bc_temporary(b, result->type.scalar));
}

static void call_on_constants(bc_builder *b, tracing *t, uint32_t callee, refs results, refs args) {
    put_nodes(b, t, NULL, args.count);
    bc_inst *call = emit_call(b, callee, results.count, args.at, args.count);
    for (unsigned k = 0; k < results.count; k++) call->dst[k] = results.at[k];
}

/* Asks a func's own adjoint for the partial derivatives of one result, by seeding that with 1. */
static bc_ref link_by_adjoint(bc_builder *b, tracing *t, const bc_inst *call, refs results, uint32_t seeded) {
    uint32_t adjoint = t->module->functions.at[call->aux].adjoint - 1;
    refs args = {0}, partials = {0}, terms = {0};
    for (unsigned k = 0; k < call->src_count; k++) BC_PUSH(t->scratch, args, call->src[k]);
    BC_EACH (const bc_ref, result, results) BC_PUSH(t->scratch, args, *result);
    for (uint32_t k = 0; k < results.count; k++)
        if (is_float(b->code, results.at[k]))
            BC_PUSH(t->scratch, args, bc_float(b, bc_scalar_of(b->code, results.at[k]), k == seeded));
    add_temporaries(b, t, &partials, &t->module->functions.at[adjoint]);
    call_on_constants(b, t, adjoint, partials, args);
    for (unsigned k = 0, next = 0; k < call->src_count; k++) {
        if (!is_float(b->code, call->src[k])) continue;
        BC_PUSH(t->scratch, terms, node_of(b, t, call->src[k]));
        BC_PUSH(t->scratch, terms, partials.at[next++]);
    }
    bc_ref node = node_of(b, t, results.at[seeded]); /* so far, by the arrays that the func reads */
    BC_PUSH(t->scratch, terms, node);
    BC_PUSH(t->scratch, terms, bc_float(b, KVM_F32, 1));
    link_node(b, node, terms);
    return node;
}

/* Host code runs only once, so it cannot be probed as a kernel is. */
static void refuse_close_pairs(bc_builder *b, const tracing *t, uint32_t func, refs results,
                               const bc_ref *nodes) {
    ad_spectrum spectrum = ad_spectrum_of(t->module, func);
    if (!spectrum.side) return;
    bc_if(b, ad_has_close_pair(b, &spectrum, results.at));
    for (unsigned k = 0; k < results.count; k++)
        if (!ad_is_value(&spectrum, k))
            refuse_node(
                b, nodes[k],
                "in a host function, these vectors have no derivative where two values are nearly equal\n"
                "decompose the matrix in a kernel, or use polar");
    bc_end(b);
}

static void trace_call_with_adjoint(bc_builder *b, tracing *t, const bc_inst *call) {
    refs results = {0};
    BC_RESERVE(t->scratch, results, call->dst_count);
    add_temporaries(b, t, &results, &t->module->functions.at[call->aux]);
    call_on_constants(b, t, call->aux, results, (refs){.at = call->src, .count = call->src_count});
    get_nodes(b, t, results.at, results.count);
    bc_ref *nodes = BC_NEW(t->scratch, bc_ref, call->dst_count);
    for (unsigned k = 0; k < call->dst_count; k++)
        nodes[k] = is_float(b->code, call->dst[k]) ? link_by_adjoint(b, t, call, results, k) : no_node(b);
    refuse_close_pairs(b, t, call->aux, results, nodes);
    for (unsigned k = 0; k < call->dst_count; k++) {
        bc_assign(b, call->dst[k], results.at[k]);
        if (has_node(t, b->code, call->dst[k])) bc_assign(b, node_of(b, t, call->dst[k]), nodes[k]);
    }
}

static bool trace_floats(bc_builder *b, const bc_inst *inst, void *context) {
    tracing *t = context;
    if (inst->op == BC_CALL && t->module->functions.at[inst->aux].adjoint) {
        trace_call_with_adjoint(b, t, inst);
        return true;
    }
    if (inst->op == BC_STORE) put_nodes(b, t, inst->src + inst->src_count - 1, 1);
    if (inst->op == BC_CALL || inst->op == BC_RETURN || inst->op == BC_FILL ||
        bc_op_is(inst->op, BC_IS_LAUNCH))
        put_nodes(b, t, inst->src, inst->src_count);
    bool gives_node = inst->dst_count && has_node(t, b->code, inst->dst[0]);
    if (inst->op == BC_CALL || (inst->op == BC_LOAD && gives_node)) {
        bc_emit_copy(b, inst);
        get_nodes(b, t, inst->dst, inst->dst_count);
        return true;
    }
    if (gives_node && inst->op == BC_COPY)
        bc_assign(b, node_of(b, t, inst->dst[0]), node_of(b, t, inst->src[0]));
    else if (is_extreme(inst->op) && inst->aux == SHARES_TIES)
        trace_extreme(b, t, inst);
    else if (gives_node)
        trace_arithmetic(b, t, inst);
    return gives_node && inst->op != BC_COPY;
}

static bc_inst *emit_access(bc_builder *b, bc_op op, const bc_inst *atomic, unsigned operands) {
    bc_inst *access = bc_add_inst(b->code, op, op == BC_LOAD, operands + (op == BC_STORE), b->loc);
    access->aux = atomic->aux;
    access->text = atomic->text;
    for (unsigned k = 0; k < operands; k++) access->src[k] = atomic->src[k];
    return access;
}

static bc_ref combine(bc_builder *b, bc_op op, bc_ref old, bc_ref value) {
    bc_ref result = bc_temporary(b, bc_scalar_of(b->code, old)), operands[] = {old, value};
    bc_inst inst = {.op = op, .dst_count = 1, .src_count = 2, .dst = &result, .src = operands, .loc = b->loc};
    if (is_extreme(op) && is_float(b->code, old)) inst.aux = SHARES_TIES;
    bc_emit_copy(b, &inst);
    return result;
}

/* Nothing else is running on a host function's array, so an atomic is a load and a store. */
static bool write_out_atomic(bc_builder *b, const bc_inst *inst, void *context) {
    (void)context;
    if (!bc_op_is(inst->op, BC_IS_ATOMIC)) return false;
    unsigned operands = inst->src_count - bc_access_value_count(inst->op);
    bc_ref old = bc_temporary(b, bc_scalar_of(b->code, inst->src[0])), value = inst->src[inst->src_count - 1];
    emit_access(b, BC_LOAD, inst, operands)->dst[0] = old;
    if (inst->op == BC_ATOMIC_CAS)
        value = bc_op3(b, BC_SELECT, bc_op2(b, BC_EQ, old, inst->src[operands]), value, old);
    if (bc_atomic_operation(inst->op) != BC_NOP)
        value = combine(b, bc_atomic_operation(inst->op), old, value);
    if (inst->op != BC_ATOMIC_LOAD) emit_access(b, BC_STORE, inst, operands)->src[operands] = value;
    if (inst->dst_count) bc_assign(b, inst->dst[0], old);
    return true;
}

/* This comes after the checks, which give each access one index. */
static bool report_arrays(bc_builder *b, const bc_inst *inst, void *context) {
    bool is_access =
        inst->op == BC_STORE || (inst->op == BC_LOAD && has_node(context, b->code, inst->dst[0]));
    if (!is_access && inst->op != BC_ALLOC && inst->op != BC_FILL && inst->op != BC_COPY_ARRAY) return false;
    bc_emit_copy(b, inst);
    if (is_access) {
        bc_ref operands[] = {inst->src[0], inst->src[1], bc_int(b, KVM_U32, bc_access_component(inst)),
                             inst->src[inst->src_count - 1]};
        emit_call(b, inst->op == BC_LOAD ? BC_HOOK_LOAD : BC_HOOK_STORE, 0, operands,
                  inst->op == BC_LOAD ? 3 : 4);
    } else if (inst->op == BC_ALLOC) {
        emit_call(b, BC_HOOK_ALLOC, 0, inst->dst, 1);
    } else {
        emit_call(b, inst->op == BC_FILL ? BC_HOOK_FILL : BC_HOOK_COPY, 0, inst->src, inst->src_count);
    }
    return true;
}

static void get_parameters(bc_code *code, tracing *t, bc_loc loc) {
    uint32_t count = code->insts.count;
    get_nodes(&(bc_builder){.code = code, .loc = loc}, t, code->params.at, code->params.count);
    if (code->insts.count == count) return;
    bc_inst get = code->insts.at[count];
    memmove(code->insts.at + 1, code->insts.at, count * sizeof get);
    code->insts.at[0] = get;
}

/* The passes of passes/lower.def, with the three above between them. */
static void run_passes(void *context) {
    const bc_pipeline *p = context;
    bc_kernel *kernel = p->kernel;
    bc_code *code = &kernel->code;
    tracing t = {.module = kernel->module,
                 .scratch = bc_arena_child(code->arena),
                 .follows_bits = may_make_float_of_bits(kernel->module)};
    bc_inline(code, kernel->module, kernel->function);
    bc_unchain(code);
    bc_rewrite(code, write_out_atomic, NULL);
    bc_rewrite(code, trace_floats, &t);
    get_parameters(code, &t, kernel->function->loc);
    bc_expand(code, p->target, kernel->function->fast);
    bc_add_checks(code, kernel->module, p->target->wide);
    bc_rewrite(code, report_arrays, &t);
    bc_arena_free(t.scratch);
}

bc_code *bc_lower_traced_host(bc_arena *arena, const bc_module *module, uint32_t function,
                              const bc_target *target, kvm_error *error) {
    bc_pipeline p = bc_start_pipeline(arena, module, function, target, error);
    bc_run_pipeline(&p, run_passes, &p);
    return &p.kernel->code;
}
