/* Writes a kernel's calls out. A func that returns early becomes a loop that runs once, so that lanes meet
 * again behind the call as they do behind any loop; a flag carries a `return` out of the func's own loops.
 *
 *     func f(x)                      loop
 *         return 0 if lt x, 0            if lt a, 0
 *         return x              =>           y = 0; break
 *     end                                end
 *     y = call f(a)                      y = a; break
 *                                    end
 */
#include "bytecode/passes/passes.h"

/* There is no recursion, so each func needs only one of these however often it is called. */
typedef struct callee {
    bc_ref *values;   /* where each of its values went... */
    uint32_t *stamps; /* ...in the call with this number */
    uint32_t call;
    bool returns_early;
} callee;

typedef struct frame {
    const bc_code *source;
    callee *callee;
    uint32_t next;
    const bc_inst *call; /* NULL for the outermost */
    bc_ref first_result, returned;
    unsigned loops; /* its own that are open */
} frame;

typedef struct inliner {
    bc_builder b;
    bc_arena *scratch;
    const bc_module *module;
    const bc_function *root;
    bc_map numbers; /* of each function in `callees`, plus one */
    BC_LIST(callee *) callees;
    BC_LIST(frame) frames;
    struct {
        bool is_loop, has_return;
    } open[BC_MAX_LOWERED_NESTING + 1];
    unsigned depth;
} inliner;

static bc_ref translate(inliner *n, const bc_value *value) {
    bc_code *code = n->b.code;
    switch ((bc_value_kind)value->kind) {
    case BC_CONSTANT: return bc_constant(code, value->type.scalar, value->bits);
    case BC_TABLE: return bc_table_value(code, (uint32_t)value->bits, value->type, value->name);
    case BC_BUILTIN:
        if (value->bits == BC_BDIM) return bc_constant(code, KVM_U32, n->root->block[value->component - 1]);
        return bc_builtin_value(code, (bc_builtin)value->bits) + value->component;
    default: return bc_add_register(code, value->type, value->name);
    }
}

static void bind(const frame *f, bc_ref ref, bc_ref to) {
    f->callee->values[ref] = to;
    f->callee->stamps[ref] = f->callee->call;
}

static bc_ref mapped(inliner *n, const frame *f, bc_ref ref) {
    if (f->callee->stamps[ref] != f->callee->call) bind(f, ref, translate(n, &f->source->values.at[ref]));
    return f->callee->values[ref];
}

static bc_inst *emit_mapped(inliner *n, const frame *f, const bc_inst *inst) {
    bc_inst *copy = bc_add_copy(n->b.code, inst);
    if (f->call) copy->origin = n->b.origin;
    for (unsigned k = 0; k < inst->dst_count; k++) copy->dst[k] = mapped(n, f, inst->dst[k]);
    for (unsigned k = 0; k < inst->src_count; k++) copy->src[k] = mapped(n, f, inst->src[k]);
    if (bc_op_is(inst->op, BC_IS_ACCESS)) {
        /* A trap names the array as its own line does, whatever the caller calls it. */
        const char *name = f->source->values.at[inst->src[0]].name;
        copy->text = name ? name : "array";
    }
    return copy;
}

static frame *push_frame(inliner *n, const bc_function *function, const bc_inst *call) {
    const bc_code *source = &function->scalar;
    uint32_t index = (uint32_t)(function - n->module->functions.at);
    uint32_t *number = bc_map_slot(n->scratch, &n->numbers, &index, sizeof index);
    if (!*number) {
        callee *c = BC_NEW(n->scratch, callee, 1);
        c->values = BC_NEW(n->scratch, bc_ref, source->values.count);
        c->stamps = BC_NEW(n->scratch, uint32_t, source->values.count);
        for (uint32_t i = 0; i + 1 < source->insts.count; i++)
            c->returns_early |= source->insts.at[i].op == BC_RETURN;
        BC_PUSH(n->scratch, n->callees, c);
        *number = n->callees.count;
    }
    callee *c = n->callees.at[*number - 1];
    c->call++;
    BC_PUSH(n->scratch, n->frames, (frame){.source = source, .callee = c, .call = call});
    return &n->frames.at[n->frames.count - 1];
}

static bc_ref add_array(inliner *n, const frame *f, const bc_inst *inst) {
    bc_value array = f->source->values.at[inst->dst[0]];
    array.kind = inst->op == BC_SHARED ? BC_SHARED_ARRAY : BC_LOCAL_ARRAY;
    array.bits = 1;
    for (unsigned d = 0; d < inst->src_count; d++) array.bits *= f->source->values.at[inst->src[d]].bits;
    return bc_add_value(n->b.code, array);
}

/* Declarations move to the start of the call, where the whole block is known to be together. */
static void declare_arrays(inliner *n, const frame *f) {
    bool synced = !f->call;
    BC_EACH (const bc_inst, inst, f->source->insts) {
        if (inst->op != BC_SHARED && inst->op != BC_LOCAL) continue;
        if (inst->op == BC_SHARED && !synced) bc_emit(&n->b, BC_BARRIER, BC_NONE, BC_NONE, BC_NONE, BC_NONE);
        synced |= inst->op == BC_SHARED;
        bc_ref array = inst->dst[0];
        bind(f, array, f->callee->call == 1 ? add_array(n, f, inst) : f->callee->values[array]);
        emit_mapped(n, f, inst);
    }
}

static void bind_param(inliner *n, const frame *f, bc_ref param, bc_ref argument) {
    if (bc_type_of(f->source, param).rank)
        bind(f, param, argument);
    else
        bc_assign(&n->b, mapped(n, f, param), argument);
}

static void begin_call(inliner *n, const bc_inst *call) {
    frame *f = push_frame(n, &n->module->functions.at[call->aux], call), *caller = f - 1;
    for (uint32_t k = 0; k < f->source->params.count; k++)
        bind_param(n, f, f->source->params.at[k], mapped(n, caller, call->src[k]));
    declare_arrays(n, f);
    f->first_result = n->b.code->values.count;
    for (unsigned k = 0; k < call->dst_count; k++)
        bc_temporary(&n->b, bc_scalar_of(caller->source, call->dst[k]));
    if (!f->callee->returns_early) return;
    f->returned = bc_variable(&n->b, bc_int(&n->b, KVM_BOOL, false));
    bc_loop(&n->b);
}

static void end_call(inliner *n, const frame *f) {
    n->b.loc = f->call->loc;
    if (f->callee->returns_early) {
        bc_break(&n->b, BC_NONE);
        bc_end(&n->b);
    }
    for (unsigned k = 0; k < f->call->dst_count; k++)
        bc_assign(&n->b, mapped(n, f - 1, f->call->dst[k]), f->first_result + k);
}

static void emit_return(inliner *n, const frame *f, const bc_inst *inst) {
    for (unsigned k = 0; k < f->call->dst_count; k++)
        bc_assign(&n->b, f->first_result + k, mapped(n, f, inst->src[k]));
    if (f->loops) bc_assign(&n->b, f->returned, bc_int(&n->b, KVM_BOOL, true));
    if (f->callee->returns_early) bc_break(&n->b, BC_NONE);
    for (unsigned depth = n->depth, loops = f->loops; loops; depth--) {
        n->open[depth].has_return = n->open[depth].is_loop;
        loops -= n->open[depth].is_loop;
    }
}

static void step_in_kernel(inliner *n, frame *f, const bc_inst *inst) {
    if (inst->op == BC_CALL) {
        begin_call(n, inst);
    } else if (inst->op == BC_RETURN && f->call) {
        emit_return(n, f, inst);
    } else if (inst->op != BC_SHARED && inst->op != BC_LOCAL) {
        emit_mapped(n, f, inst);
    }
    if (inst->op == BC_IF || inst->op == BC_LOOP) {
        n->depth++;
        n->open[n->depth].is_loop = inst->op == BC_LOOP;
        n->open[n->depth].has_return = false;
        f->loops += inst->op == BC_LOOP;
    } else if (inst->op == BC_END) {
        if (n->open[n->depth].has_return) bc_break(&n->b, f->returned);
        f->loops -= n->open[n->depth--].is_loop;
    }
}

static void inline_kernel(inliner *n, const frame *root) {
    bc_code *code = n->b.code;
    BC_EACH (const bc_ref, param, root->source->params) {
        bc_ref argument = translate(n, &root->source->values.at[*param]);
        BC_PUSH(code->arena, code->params, argument);
        bind_param(n, root, *param, argument);
    }
    declare_arrays(n, root);
    while (n->frames.count) {
        frame *f = &n->frames.at[n->frames.count - 1];
        if (code->insts.count > BC_MAX_LOWERED_INSTS) bc_throw(code->arena, KVM_ERROR_UNSUPPORTED);
        if (f->next < f->source->insts.count) {
            const bc_inst *inst = &f->source->insts.at[f->next++];
            n->b.loc = inst->loc;
            if (!f->call) n->b.origin = inst->origin;
            step_in_kernel(n, f, inst);
            continue;
        }
        if (f->call) end_call(n, f);
        n->frames.count--;
    }
}

static void copy_for_host(inliner *n, const frame *f) {
    bc_code *code = n->b.code;
    BC_EACH (const bc_ref, param, f->source->params) {
        bc_ref ref = mapped(n, f, *param);
        BC_PUSH(code->arena, code->params, ref);
    }
    BC_EACH (const bc_inst, inst, f->source->insts) {
        bc_inst *copy = emit_mapped(n, f, inst);
        if (inst->op == BC_LOCAL) copy->op = BC_ALLOC;
    }
}

void bc_inline(bc_code *code, const bc_module *module, const bc_function *function) {
    inliner n = {.b = {.code = code, .loc = function->loc},
                 .scratch = bc_arena_child(code->arena),
                 .module = module,
                 .root = function};
    const frame *root = push_frame(&n, function, NULL);
    if (function->kind == KVM_KERNEL)
        inline_kernel(&n, root);
    else
        copy_for_host(&n, root);
    bc_arena_free(n.scratch);
}
