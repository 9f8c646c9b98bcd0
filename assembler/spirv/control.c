/* Walks a function's blocks in structured order, writing out calls. The merge block of each construct becomes
 * a scope that branches leave, which jumps.c then resolves. So does a case that another falls into. */
#include "assembler/spirv/importer.h"

/* Past FLAT_DEPTH an `else if` stands behind its `if` and not within, since code may nest only so deep. */
enum { MAX_DEPTH = 512, FLAT_DEPTH = 16 };

typedef struct walker {
    spv_importer *im;
    uint32_t call, depth;
    uint32_t return_scope;
    spv_value result; /* registers */
} walker;

static void walk(walker w, spv_id *block);

/* ---- Scopes, whose numbers start at 1 ---- */

static void mark(spv_importer *im, unsigned op, uint32_t scope) {
    bc_inst *inst = bc_add_inst(im->b.code, BC_NOP, 0, 0, im->b.loc);
    inst->op = (uint16_t)op;
    inst->aux = scope;
}

static uint32_t open_scope(spv_importer *im, spv_scope_kind kind, spv_id *label) {
    BC_PUSH(im->scratch, im->scopes, (spv_scope){.kind = kind});
    mark(im, SPV_OPEN, im->scopes.count);
    SPV_NEED(im, !label || !label->is.scope, "two constructs share a merge block");
    if (label) label->is.scope = im->scopes.count;
    return im->scopes.count;
}

/* Returns the label if anything reaches it. */
static spv_id *close_scope(spv_importer *im, uint32_t scope, spv_id *label) {
    mark(im, SPV_CLOSE, scope);
    if (label) label->is.scope = 0;
    return im->scopes.at[scope - 1].is_left ? label : NULL;
}

static void leave(spv_importer *im, uint32_t scope) {
    im->scopes.at[scope - 1].is_left = true;
    mark(im, SPV_LEAVE, scope);
}

/* ---- Edges ---- */

static uint32_t start_of(spv_importer *im, const spv_id *block) {
    SPV_NEED(im, block->at && (im->words[block->at] & SpvOpCodeMask) == SpvOpLabel,
             "a branch leads to no block");
    return spv_fetch(im, block->at);
}

/* Edges assign these registers and the phi copies them, so that phis may read each other. */
static bc_ref *incoming(const walker *w, const spv_type *type) {
    spv_id *phi = spv_id_at(w->im, 2);
    if (phi->is.call != w->call || !phi->is.incoming) {
        phi->is.incoming = spv_new_registers(w->im, type, NULL);
        phi->is.call = w->call;
        phi->is.is_copied = false;
        phi->is.phi_at = w->im->inst.at;
    }
    SPV_NEED(w->im, phi->is.phi_at == w->im->inst.at, "an id is defined twice");
    return phi->is.incoming;
}

static void assign_all(spv_importer *im, const spv_type *type, const bc_ref *registers, spv_value value) {
    SPV_NEED(im, value.type->scalars == type->scalars, "a value has the wrong type");
    spv_charge(im, type->scalars);
    for (uint32_t k = 0; k < type->scalars; k++) bc_assign(&im->b, registers[k], value.parts[k]);
}

/* Returns the block to go on with, or NULL if the edge left a scope. */
static spv_id *take_edge(const walker *w, const spv_id *from, spv_id *to) {
    spv_importer *im = w->im;
    for (uint32_t at = start_of(im, to);;) {
        at = spv_fetch(im, at);
        SpvOp op = im->inst.op;
        if (op == SpvOpLine || op == SpvOpNoLine || op == SpvOpExtInst) continue;
        if (op != SpvOpPhi) break;
        uint32_t k = 3;
        while (spv_word(im, k + 1) != from->number) k += 2;
        const spv_type *type = spv_type_at(im, 1);
        const bc_ref *registers = incoming(w, type);
        assign_all(im, type, registers, spv_value_at(im, k));
    }
    if (!to->is.scope) return to;
    leave(im, to->is.scope);
    return NULL;
}

static void follow(const walker *w, const spv_id *from, spv_id *to) {
    walk(*w, take_edge(w, from, to));
}

static void copy_to_result(spv_importer *im, const bc_ref *registers) {
    spv_value result = spv_result(im);
    for (uint32_t k = 0; k < result.type->scalars; k++) result.parts[k] = bc_variable(&im->b, registers[k]);
}

/* A relay is written out several times, and what follows may read its phis, so the copies share registers. */
static void copy_phi(const walker *w) {
    spv_importer *im = w->im;
    const spv_type *type = spv_type_at(im, 1);
    bc_ref *registers = incoming(w, type);
    spv_id *phi = spv_id_at(im, 2);
    if (phi->is.is_copied) {
        SPV_NEED(im, phi->is.value.type == type, "an id is defined twice");
        assign_all(im, type, phi->is.value.parts, (spv_value){type, registers});
    } else {
        copy_to_result(im, registers);
    }
    phi->is.is_copied = true;
}

/* ---- Branches. Each returns the block to go on with, if any. ---- */

static bool starts_selection(spv_importer *im, const spv_id *block) {
    for (uint32_t at = start_of(im, block);;) {
        at = spv_fetch(im, at);
        if (im->inst.op == SpvOpSelectionMerge) return true;
        if (im->inst.op == SpvOpLabel || im->inst.op == SpvOpFunctionEnd) return false;
    }
}

static bool leaves_loop(const spv_importer *im, const spv_id *label) {
    return label->is.scope && im->scopes.at[label->is.scope - 1].kind == SPV_LOOP;
}

/* The opposite of an integer comparison that was just made is another comparison. */
static bc_ref opposite(spv_importer *im, bc_ref condition) {
    const bc_code *code = im->b.code;
    bc_inst last = code->insts.at[code->insts.count - 1];
    if ((last.op != BC_LT && last.op != BC_LE) || last.dst[0] != condition ||
        !bc_is_int(bc_scalar_of(code, last.src[0])))
        return spv_op1(im, BC_NOT, condition);
    return spv_op2(im, last.op == BC_LT ? BC_LE : BC_LT, last.src[1], last.src[0]);
}

static spv_id *branch(const walker *w, const spv_id *block, bool has_merge) {
    spv_importer *im = w->im;
    bc_ref condition = spv_scalar_at(im, 1);
    spv_id *yes = spv_id_at(im, 2), *no = spv_id_at(im, 3);
    uint64_t known = 1;
    if (yes == no || spv_is_known(im, condition, &known)) return take_edge(w, block, known ? yes : no);
    bc_loc loc = im->b.loc;
    bool swaps = !has_merge && no->is.scope && (!yes->is.scope || leaves_loop(im, no));
    bc_if(&im->b, swaps ? opposite(im, condition) : condition);
    follow(w, block, swaps ? no : yes);
    im->b.loc = loc;
    if (!has_merge || (w->depth > FLAT_DEPTH && !no->is.scope && starts_selection(im, no))) {
        bc_end(&im->b);
        return take_edge(w, block, swaps ? yes : no);
    }
    bc_else(&im->b);
    follow(w, block, no);
    bc_end(&im->b);
    return NULL;
}

/* ---- Switches ---- */

typedef struct arm {
    spv_id *target;
    bc_ref condition; /* the default's is never read */
    bc_ref any;       /* of the first in a chain: whether one of the chain is selected */
    struct arm *next; /* the one that it falls into */
    bool is_fallen_into;
} arm;

typedef struct cases {
    BC_LIST(arm) arms; /* the default is first */
    bc_map slots;      /* by target, plus one */
    bc_map seen;
} cases;

static arm *arm_of(const cases *c, const spv_id *target) {
    const uint32_t *slot = bc_map_find(&c->slots, &target->number, sizeof(uint32_t));
    return slot ? &c->arms.at[*slot - 1] : NULL;
}

static void add_arm(spv_importer *im, cases *c, spv_id *target, bc_ref condition) {
    arm *same = arm_of(c, target);
    if (!same) {
        BC_PUSH(im->scratch, c->arms, (arm){.target = target, .condition = condition});
        *bc_map_slot(im->scratch, &c->slots, &target->number, sizeof(uint32_t)) = c->arms.count;
    } else if (same != c->arms.at) {
        same->condition = spv_op2(im, BC_OR, same->condition, condition);
    }
}

/* Returns the arm that is taken, if that is known. */
static arm *read_cases(spv_importer *im, cases *c) {
    spv_value selector = spv_numbers_at(im, 1);
    const spv_type *type = selector.type->scalar;
    spv_id *taken = spv_id_at(im, 2);
    uint64_t holds;
    add_arm(im, c, taken, BC_NONE);
    for (uint32_t k = 3, size = type->width == 64 ? 2 : 1; k < im->inst.count; k += size + 1) {
        uint64_t bits = spv_word(im, k) | (size == 2 ? (uint64_t)spv_word(im, k + 1) << 32 : 0);
        bc_ref literal = spv_fit(im, type, bc_constant(im->b.code, KVM_U64, bits));
        bc_ref condition = spv_op2(im, BC_EQ, selector.parts[0], literal);
        add_arm(im, c, spv_id_at(im, k + size), condition);
        if (spv_is_known(im, condition, &holds) && holds) taken = spv_id_at(im, k + size);
    }
    return c->arms.count == 1 || spv_is_known(im, selector.parts[0], &holds) ? arm_of(c, taken) : NULL;
}

static bool ends_block(SpvOp op) {
    return op == SpvOpFunctionEnd || (op >= SpvOpLoopMerge && op <= SpvOpUnreachable && op != SpvOpKill);
}

/* Returns how many there are. A loop or a switch is stepped over, as it cannot lead into another case. */
static uint32_t successors(spv_importer *im, const spv_id *block, spv_id *found[2]) {
    for (uint32_t at = start_of(im, block);;) {
        at = spv_fetch(im, at);
        SpvOp op = im->inst.op;
        if (!ends_block(op)) continue;
        if (op == SpvOpSelectionMerge || op == SpvOpLoopMerge || op == SpvOpBranch)
            found[0] = spv_id_at(im, 1);
        if (op == SpvOpSelectionMerge) continue;
        if (op != SpvOpBranchConditional) return found[0] != NULL;
        found[0] = spv_id_at(im, 2);
        found[1] = spv_id_at(im, 3);
        return 2;
    }
}

static void find_fall_through(spv_importer *im, cases *c, arm *from) {
    BC_LIST(spv_id *) waiting = {0};
    if (!from->target->is.scope) BC_PUSH(im->scratch, waiting, from->target);
    while (waiting.count) {
        spv_id *found[2] = {NULL, NULL};
        for (uint32_t k = successors(im, waiting.at[--waiting.count], found); k--;) {
            arm *into = arm_of(c, found[k]);
            if (found[k]->is.scope || (into && (into == from->next || found[k]->is.is_relay))) continue;
            if (into) {
                SPV_NEED(im, !from->next && !into->is_fallen_into,
                         "a switch's cases fall through out of order");
                from->next = into;
                into->is_fallen_into = true;
            } else if (!(*bc_map_slot(im->scratch, &c->seen, &found[k]->number, sizeof(uint32_t)))++) {
                BC_PUSH(im->scratch, waiting, found[k]);
            }
        }
    }
}

/* Whether any arm of a chain but the default is selected. */
static bc_ref any_selected(spv_importer *im, const cases *c, const arm *first) {
    bc_ref any = BC_NONE;
    for (const arm *a = first; a; a = a->next)
        if (a != c->arms.at) any = any == BC_NONE ? a->condition : spv_op2(im, BC_OR, any, a->condition);
    return any;
}

/* Returns the next case if this one falls into it. */
static spv_id *run_case(const walker *w, const arm *a) {
    uint32_t scope = open_scope(w->im, SPV_PLAIN, a->next->target);
    walk(*w, a->target);
    return close_scope(w->im, scope, a->next->target);
}

/* One of these arms is selected. Each is written once, and runs if it or an earlier one is, since all that
 * does not fall through has left by then. */
static void run_chain(const walker *w, const spv_id *block, const cases *c, const arm *a) {
    spv_importer *im = w->im;
    bc_loc loc = im->b.loc;
    spv_id *last = take_edge(w, block, a->target);
    for (const arm *each = a->next; each; each = each->next) last = take_edge(w, block, each->target);
    for (bc_ref runs = BC_NONE; a->next; a = a->next) {
        if (a == c->arms.at)
            runs = spv_op1(im, BC_NOT, any_selected(im, c, a));
        else
            runs = runs == BC_NONE ? a->condition : spv_op2(im, BC_OR, runs, a->condition);
        bc_if(&im->b, runs);
        run_case(w, a);
        im->b.loc = loc;
        bc_end(&im->b);
    }
    walk(*w, last);
}

static spv_id *choose_case(const walker *w, const spv_id *block) {
    spv_importer *im = w->im;
    cases c = {0};
    BC_RESERVE(im->scratch, c.arms, im->inst.count / 2);
    const arm *taken = read_cases(im, &c), *otherwise = NULL;
    if (c.arms.count > 1)
        BC_EACH (arm, a, c.arms) find_fall_through(im, &c, a);
    uint32_t chained = 0;
    BC_EACH (arm, first, c.arms) {
        for (const arm *a = first->is_fallen_into ? NULL : first; a; a = a->next, chained++)
            if (a == c.arms.at) otherwise = first;
    }
    SPV_NEED(im, otherwise && chained == c.arms.count, "a switch's cases fall through in a cycle");
    if (taken) {
        spv_id *next = take_edge(w, block, taken->target);
        for (; next && taken->next; taken = taken->next) next = run_case(w, taken);
        return next;
    }
    BC_EACH (arm, a, c.arms)
        if (!a->is_fallen_into && a != otherwise) a->any = any_selected(im, &c, a);
    bc_loc loc = im->b.loc;
    bool is_open = false;
    BC_EACH (const arm, a, c.arms) {
        if (a->is_fallen_into || a == otherwise) continue;
        if (is_open) mark(im, BC_ELSE_IF, 0);
        bc_emit(&im->b, is_open ? BC_THEN : BC_IF, BC_NONE, a->any, BC_NONE, BC_NONE);
        is_open = true;
        run_chain(w, block, &c, a);
        im->b.loc = loc;
    }
    if (is_open) bc_else(&im->b);
    run_chain(w, block, &c, otherwise);
    if (is_open) bc_end(&im->b);
    return NULL;
}

static spv_id *terminate(const walker *w, const spv_id *block, bool has_merge) {
    spv_importer *im = w->im;
    switch (im->inst.op) {
    case SpvOpBranch: return take_edge(w, block, spv_id_at(im, 1));
    case SpvOpBranchConditional: return branch(w, block, has_merge);
    case SpvOpSwitch: return choose_case(w, block);
    case SpvOpReturnValue: assign_all(im, w->result.type, w->result.parts, spv_value_at(im, 1)); break;
    case SpvOpReturn: break;
    case SpvOpUnreachable:
        spv_assert(im, bc_constant(im->b.code, KVM_BOOL, 0),
                   "the shader reached code that it marks as unreachable");
        break;
    default: spv_corrupt(im, "a block does not end in a branch");
    }
    leave(im, w->return_scope);
    return NULL;
}

/* ---- Calls ---- */

static void run_function(walker w, spv_id *function, const spv_inst *call) {
    spv_importer *im = w.im;
    if (!function->at || (im->words[function->at] & SpvOpCodeMask) != SpvOpFunction)
        spv_refuse(im, "the SPIR-V module is cut short or corrupt: a function is missing");
    if (function->is.is_running) spv_refuse(im, "recursion is not supported");
    uint32_t at = spv_fetch(im, function->at);
    const spv_type *type = spv_type_at(im, 1);
    w.result = (spv_value){type, spv_new_registers(im, type, NULL)};
    w.call = ++im->calls;
    for (uint32_t k = 4; at = spv_fetch(im, at), im->inst.op != SpvOpLabel;) {
        SPV_NEED(im, im->inst.op != SpvOpFunctionEnd, "a function has no body");
        if (im->inst.op != SpvOpFunctionParameter) continue;
        SPV_NEED(im, call && k < call->count, "a call has too few arguments");
        const spv_id *argument = spv_find(im, call->words[k++]);
        spv_id *parameter = spv_id_at(im, 2);
        SPV_NEED(im, !parameter->is.storage && !parameter->is.is_constant, "an id is defined twice");
        parameter->is.value = argument->is.value;
        parameter->is.pointer = argument->is.pointer;
    }
    function->is.is_running = true;
    w.return_scope = open_scope(im, SPV_PLAIN, NULL);
    walk(w, spv_id_at(im, 1));
    close_scope(im, w.return_scope, NULL);
    function->is.is_running = false;
    if (!call) return;
    im->inst = *call;
    SPV_NEED(im, spv_type_at(im, 1) == type, "a call's result has the wrong type");
    copy_to_result(im, w.result.parts);
}

static void call_function(const walker *w) {
    spv_inst call = w->im->inst;
    bc_loc loc = w->im->b.loc;
    run_function(*w, spv_id_at(w->im, 3), &call);
    w->im->b.loc = loc;
}

void spv_translate_entry(spv_importer *im, spv_id *function) {
    run_function((walker){.im = im}, function, NULL);
}

/* ---- Blocks ---- */

static void translate(const walker *w) {
    spv_importer *im = w->im;
    switch (im->inst.op) {
    case SpvOpNop:
    case SpvOpAssumeTrueKHR:
    case SpvOpNoLine: break;
    case SpvOpLine: spv_set_line(im, spv_id_at(im, 1), spv_word(im, 2), spv_word(im, 3)); break;
    case SpvOpPhi: copy_phi(w); break;
    case SpvOpFunctionCall: call_function(w); break;
    default:
        if (!spv_memory(im) && !spv_composite(im) && !spv_arithmetic(im) && !spv_extended(im) &&
            !spv_synchronization(im) && !spv_subgroup(im) && !spv_image(im))
            spv_refuse_instruction(im);
    }
}

/* Whether a merge block only hands its phis on to an outer one. */
static bool only_relays(spv_importer *im, const spv_id *block) {
    spv_inst current = im->inst;
    uint32_t at = start_of(im, block);
    do at = spv_fetch(im, at);
    while (im->inst.op == SpvOpPhi || im->inst.op == SpvOpLine || im->inst.op == SpvOpNoLine);
    const spv_id *next = im->inst.op == SpvOpBranch ? spv_id_at(im, 1) : NULL;
    im->inst = current;
    return next && (next->is.scope || next->is.is_relay);
}

static spv_id *run_block(const walker *w, spv_id *block) {
    spv_importer *im = w->im;
    uint32_t at = start_of(im, block);
    while (at = spv_fetch(im, at), !ends_block(im->inst.op)) translate(w);
    spv_id *merge = im->inst.op == SpvOpSelectionMerge ? spv_id_at(im, 1) : NULL;
    if (merge || im->inst.op == SpvOpLoopMerge)
        while (at = spv_fetch(im, at), im->inst.op == SpvOpLine || im->inst.op == SpvOpNoLine) translate(w);
    if (!merge) return terminate(w, block, false);
    merge->is.is_relay = w->depth > FLAT_DEPTH && only_relays(im, merge);
    if (merge->is.is_relay) return terminate(w, block, true);
    uint32_t scope = open_scope(im, SPV_PLAIN, merge);
    walk(*w, terminate(w, block, true));
    return close_scope(im, scope, merge);
}

/* The current instruction is the header's OpLoopMerge. */
static spv_id *run_loop(const walker *w, spv_id *header) {
    spv_importer *im = w->im;
    spv_id *merge = spv_id_at(im, 1), *next = spv_id_at(im, 2);
    uint32_t loop = open_scope(im, SPV_LOOP, merge), body = open_scope(im, SPV_LOOP_BODY, next);
    walk(*w, run_block(w, header));
    if (close_scope(im, body, next) && next != header) {
        uint32_t back_edge = open_scope(im, SPV_PLAIN, header);
        walk(*w, next);
        close_scope(im, back_edge, header);
    }
    return close_scope(im, loop, merge);
}

static void walk(walker w, spv_id *block) {
    spv_importer *im = w.im;
    if (++w.depth > MAX_DEPTH)
        spv_refuse(im, "branches and calls are nested deeper than the limit of %d levels", MAX_DEPTH);
    uint32_t set_before = im->set_variables.count;
    for (uint32_t steps = 0; block; steps++) {
        SPV_NEED(im, steps <= im->ids.count, "blocks form a cycle that is no loop");
        uint32_t at = start_of(im, block);
        do at = spv_fetch(im, at);
        while (!ends_block(im->inst.op));
        block = im->inst.op == SpvOpLoopMerge ? run_loop(&w, block) : run_block(&w, block);
    }
    while (im->set_variables.count > set_before)
        im->set_variables.at[--im->set_variables.count]->is_set = false;
}
