/* From a kernel's scalar code to its tree. The code is followed from top to bottom, with the node that each
 * register holds. A jump only sets flags, and what follows it goes into an `if` on the first of them. Short
 * `for` loops are written out, so that their indices become constants. */
#include "bytecode/gradient/nodes.h"
#include "bytecode/passes/passes.h"
#include "bytecode/support/error.h"

enum { MOST_CALL_DEPTH = 200, MOST_UNROLLED_TRIPS = 16, MOST_COPIES = 128, MOST_UNROLLED_INSTS = 16384 };

/* These follow a function's own registers, and its results follow them. */
enum {
    SKIPS,    /* the rest of this trip, or of the func */
    IS_DONE,  /* with the innermost loop */
    RETURNED, /* from the func */
    FLAG_COUNT
};

/* What all calls of one function share. */
typedef struct source {
    const bc_function *function;
    bc_code code; /* without `else if` */
    const uint32_t *partners;
    uint32_t *first, *last; /* where each register is mentioned, counted from 1; a parameter from 0 */
    ad_node **arrays;       /* that it declares */
    uint32_t result_count;
} source;

typedef struct change {
    bc_ref ref;
    ad_node *value;
} change;

typedef BC_LIST(change) changes;

typedef struct frame {
    const source *source;
    bc_arena *arena;
    ad_node **values;
    bc_ref flags;
    changes undo;   /* what each assignment replaced */
    bc_ref counter; /* of the innermost loop, if that is a `for` */
} frame;

typedef struct builder {
    ad_maker m;
    source **sources; /* for each function */
    ad_node **tables;
    uint64_t plain;
    unsigned call_depth;
    uint32_t copies; /* how often the loops that are being written out repeat this code */
} builder;

/* ---- Registers ---- */

static ad_node *add_array(builder *b, ad_array array) {
    ad_tree *tree = b->m.tree;
    array.number = tree->arrays.count;
    BC_PUSH(tree->arena, tree->arrays, bc_duplicate(tree->arena, &array, 1, sizeof array));
    ad_node *node = ad_leaf(&b->m, AD_ARRAY, KVM_NO_TYPE, array.number, 0);
    node->array = tree->arrays.at[array.number];
    return node;
}

static ad_node *builtin(builder *b, const bc_value *value) {
    const ad_tree *tree = b->m.tree;
    unsigned axis = value->component ? value->component - 1u : 0;
    if (value->bits == BC_BDIM) return ad_constant(&b->m, KVM_U32, tree->kernel->block[axis]);
    bool is_flat = value->bits <= BC_GDIM && !(tree->spread_axes >> axis & 1);
    if (is_flat) return ad_constant(&b->m, KVM_U32, value->bits == BC_GDIM);
    return ad_leaf(&b->m, AD_BUILTIN, KVM_U32, value->bits, axis);
}

static ad_node *value_of(builder *b, const frame *f, bc_ref ref) {
    const bc_value *value = &f->source->code.values.at[ref];
    if (value->kind == BC_CONSTANT) return ad_constant(&b->m, value->type.scalar, value->bits);
    if (value->kind == BC_BUILTIN) return builtin(b, value);
    if (value->kind != BC_TABLE)
        return f->values[ref] ? f->values[ref] : ad_constant(&b->m, value->type.scalar, 0);
    ad_array table = {
        .space = AD_TABLE, .name = value->name, .type = value->type, .table = (uint32_t)value->bits};
    if (!b->tables[table.table]) b->tables[table.table] = add_array(b, table);
    return b->tables[table.table];
}

static void assign(frame *f, bc_ref ref, ad_node *value) {
    BC_PUSH(f->arena, f->undo, (change){ref, f->values[ref]});
    f->values[ref] = value;
}

static void set_flag(builder *b, frame *f, unsigned flag, bool value) {
    assign(f, f->flags + flag, ad_constant(&b->m, KVM_BOOL, value));
}

static void clear_flags(builder *b, frame *f) {
    for (unsigned flag = 0; flag < FLAG_COUNT; flag++) set_flag(b, f, flag, false);
}

static ad_node *flag_of(const frame *f, unsigned flag) {
    return f->values[f->flags + flag];
}

/* Whether a register matters outside the instructions from `first` to before `end`. */
static bool escapes(const frame *f, bc_ref ref, uint32_t first, uint32_t end) {
    return ref >= f->flags || f->source->first[ref] <= first || f->source->last[ref] > end;
}

/* Takes back the assignments since `mark`, and gives them, with the latest first. */
static changes take_back(frame *f, uint32_t mark) {
    changes made = {0};
    while (f->undo.count > mark) {
        change undone = f->undo.at[--f->undo.count];
        BC_PUSH(f->arena, made, (change){undone.ref, f->values[undone.ref]});
        f->values[undone.ref] = undone.value;
    }
    return made;
}

/* ---- Branches ---- */

static uint32_t build_run(builder *b, frame *f, uint32_t at, uint32_t end);
static void build_block(builder *b, frame *f, uint32_t at, uint32_t end);

static void join_arms(builder *b, frame *f, ad_node *branch, const changes arms[2], uint32_t first,
                      uint32_t end) {
    BC_PUSH(b->m.tree->arena, b->m.region->nodes, branch);
    bc_map places = {0};
    BC_LIST(struct {
        bc_ref ref;
        ad_node *values[2];
    }) joins = {0};
    for (unsigned arm = 0; arm < 2; arm++) {
        for (uint32_t k = arms[arm].count; k--;) {
            change made = arms[arm].at[k];
            if (!escapes(f, made.ref, first, end)) continue;
            uint32_t *place = bc_map_slot(f->arena, &places, &made.ref, sizeof made.ref);
            if (!*place) {
                BC_RESERVE(f->arena, joins, 1);
                joins.at[joins.count].ref = made.ref;
                joins.at[joins.count].values[0] = joins.at[joins.count].values[1] = f->values[made.ref];
                *place = ++joins.count;
            }
            joins.at[*place - 1].values[arm] = made.value;
        }
    }
    for (uint32_t k = 0; k < joins.count; k++)
        assign(f, joins.at[k].ref, ad_join(&b->m, branch, joins.at[k].values[0], joins.at[k].values[1]));
}

/* NOLINTBEGIN(misc-no-recursion): bounded by the limit on nesting, and MOST_CALL_DEPTH */

static uint32_t build_if(builder *b, frame *f, uint32_t at) {
    const source *s = f->source;
    uint32_t middle = s->partners[at];
    uint32_t end = s->code.insts.at[middle].op == BC_ELSE ? s->partners[middle] : middle;
    const uint32_t starts[] = {at + 1, middle + 1}, ends[] = {middle, end};
    ad_node *condition = value_of(b, f, s->code.insts.at[at].src[0]);
    if (condition->op == AD_CONSTANT) {
        build_block(b, f, starts[!condition->bits], ends[!condition->bits]);
        return end + 1;
    }
    ad_node *branch = ad_new_node(&b->m, BC_IF, KVM_NO_TYPE, &condition, 1);
    changes arms[2];
    for (unsigned arm = 0; arm < 2; arm++) {
        uint32_t mark = f->undo.count;
        ad_open_region(&b->m, branch, arm);
        build_block(b, f, starts[arm], ends[arm]);
        ad_close_region(&b->m);
        arms[arm] = take_back(f, mark);
    }
    join_arms(b, f, branch, arms, at, end + 1);
    return end + 1;
}

/* What follows a jump that only some threads take, up to the next such jump. */
static uint32_t build_unless_skipped(builder *b, frame *f, uint32_t at, uint32_t end) {
    ad_node *skips = flag_of(f, SKIPS), *branch = ad_new_node(&b->m, BC_IF, KVM_NO_TYPE, &skips, 1);
    changes arms[2] = {{0}, {0}};
    /* A thread that leaves a `for` needs its counter no more, so that stays an induction variable. */
    bool drops_counter = f->counter != BC_NONE && skips == flag_of(f, IS_DONE);
    ad_open_region(&b->m, branch, 0);
    ad_close_region(&b->m);
    uint32_t mark = f->undo.count;
    ad_open_region(&b->m, branch, 1);
    clear_flags(b, f);
    uint32_t stop = build_run(b, f, at, end);
    ad_close_region(&b->m);
    arms[1] = take_back(f, mark);
    if (drops_counter) BC_PUSH(f->arena, arms[0], (change){f->counter, NULL});
    join_arms(b, f, branch, arms, at, stop);
    return stop;
}

static void build_block(builder *b, frame *f, uint32_t at, uint32_t end) {
    while (at < end && !ad_is_constant(flag_of(f, SKIPS), true))
        at = (ad_is_constant(flag_of(f, SKIPS), false) ? build_run : build_unless_skipped)(b, f, at, end);
}

/* ---- Loops ---- */

typedef struct loop_survey {
    uint32_t first_break; /* the first that leaves this loop */
    uint32_t breaks;
    bool returns;
    bool uses_shared; /* whose backward code is too long to copy */
    uint64_t size;    /* with its calls written out */
} loop_survey;

static loop_survey survey_loop(const builder *b, const frame *f, uint32_t at) {
    const source *s = f->source;
    loop_survey found = {0};
    for (uint32_t i = at + 1; i < s->partners[at]; i++) {
        const bc_inst *inst = &s->code.insts.at[i];
        if (inst->op == BC_BREAK && s->partners[i] == at && !found.breaks++) found.first_break = i;
        found.returns |= inst->op == BC_RETURN;
        for (unsigned k = 0; k < inst->src_count; k++) {
            const ad_node *operand = f->values[inst->src[k]];
            found.uses_shared |= operand && operand->op == AD_ARRAY && operand->array->space == AD_SHARED;
        }
        found.size += inst->op == BC_CALL ? b->m.tree->module->functions.at[inst->aux].facts.inst_count : 1;
    }
    return found;
}

/* Of a `for`. */
static uint64_t count_trips(builder *b, const frame *f, const bc_inst *written) {
    ad_node *from = value_of(b, f, written->src[written->aux]),
            *to = value_of(b, f, written->src[!written->aux]);
    ad_node *step = value_of(b, f, written->src[2]);
    if (from->op != AD_CONSTANT || to->op != AD_CONSTANT || step->op != AD_CONSTANT || !step->bits)
        return UINT64_MAX;
    if (!bc_eval(BC_LT, from->type, KVM_BOOL, from->bits, to->bits, 0)) return 0;
    return (((to->bits - from->bits) & bc_type_mask(from->type)) - 1) / step->bits + 1;
}

static bool unroll(builder *b, frame *f, uint32_t at, loop_survey survey, uint64_t trips) {
    if (trips > MOST_UNROLLED_TRIPS || survey.breaks > 1 || survey.returns || survey.uses_shared)
        return false;
    if (trips * b->copies > MOST_COPIES || trips * b->copies * survey.size > MOST_UNROLLED_INSTS)
        return false;
    uint32_t copies = b->copies;
    b->copies *= (uint32_t)trips;
    for (uint64_t trip = 0; trip < trips; trip++) {
        build_block(b, f, survey.first_break + 1, f->source->partners[at]);
        clear_flags(b, f);
    }
    b->copies = copies;
    return true;
}

static void carry(builder *b, frame *f, ad_node *loop, changes *carried, bc_ref ref, kvm_scalar type) {
    ad_node *start = f->values[ref] ? f->values[ref] : ad_constant(&b->m, type, 0);
    if (start->owner == loop) return;
    ad_node *node = ad_new_node(&b->m, AD_CARRIED, type, (ad_node *[]){start, start}, 2);
    node->owner = loop;
    BC_PUSH(b->m.tree->arena, loop->construct->values, node);
    BC_PUSH(f->arena, *carried, (change){ref, node});
    assign(f, ref, node);
}

static changes find_carried(builder *b, frame *f, ad_node *loop, uint32_t at) {
    const bc_code *code = &f->source->code;
    uint32_t end = f->source->partners[at];
    changes carried = {0};
    for (const bc_inst *inst = &code->insts.at[at]; inst < &code->insts.at[end]; inst++) {
        for (unsigned k = 0; k < inst->dst_count; k++)
            if (escapes(f, inst->dst[k], at, end + 1))
                carry(b, f, loop, &carried, inst->dst[k], bc_scalar_of(code, inst->dst[k]));
        if (inst->op != BC_RETURN) continue;
        carry(b, f, loop, &carried, f->flags + RETURNED, KVM_BOOL);
        for (unsigned k = 0; k < inst->src_count; k++)
            carry(b, f, loop, &carried, f->flags + FLAG_COUNT + k, bc_scalar_of(code, inst->src[k]));
    }
    return carried;
}

static bool is_at_top_of(const source *s, uint32_t loop, uint32_t wanted) {
    uint32_t at = loop + 1;
    while (at < wanted) {
        bc_op op = s->code.insts.at[at].op;
        at = op == BC_IF || op == BC_ELSE || op == BC_LOOP ? s->partners[at] : at + 1;
    }
    return at == wanted;
}

/* Makes the loop's first `break` its `stop`, if nothing has happened by then. Gives where to go on. */
static uint32_t build_head(builder *b, frame *f, ad_node *loop, changes carried, uint32_t at, uint32_t exit) {
    const bc_inst *inst = &f->source->code.insts.at[exit];
    if (!exit || !inst->src_count || !is_at_top_of(f->source, at, exit)) return at + 1;
    uint32_t effects = b->m.effects;
    build_block(b, f, at + 1, exit);
    bool is_idle = effects == b->m.effects && ad_is_constant(flag_of(f, SKIPS), false);
    BC_EACH (const change, each, carried) is_idle &= f->values[each->ref] == each->value;
    if (!is_idle) return exit;
    loop->src[0] = value_of(b, f, inst->src[0]);
    loop->construct->head = b->m.region->nodes.count;
    return exit + 1;
}

static void build_trips(builder *b, frame *f, uint32_t at, loop_survey survey, uint32_t most_trips) {
    ad_node *never = ad_constant(&b->m, KVM_BOOL, false);
    ad_node *loop = ad_new_node(&b->m, BC_LOOP, KVM_NO_TYPE, (ad_node *[]){never, never}, 2);
    loop->construct->most_trips = most_trips;
    uint32_t mark = f->undo.count;
    ad_open_region(&b->m, loop, 0);
    changes carried = find_carried(b, f, loop, at);
    set_flag(b, f, RETURNED, false);
    BC_EACH (change, each, carried) each->value = f->values[each->ref];
    build_block(b, f, build_head(b, f, loop, carried, at, survey.first_break), f->source->partners[at]);
    loop->src[1] = flag_of(f, IS_DONE);
    ad_node **nodes = loop->construct->values.at;
    for (uint32_t k = 0; k < carried.count; k++) nodes[k]->src[1] = f->values[carried.at[k].ref];
    ad_close_region(&b->m);
    take_back(f, mark);

    BC_PUSH(b->m.tree->arena, b->m.region->nodes, loop);
    for (uint32_t k = 0; k < carried.count; k++) {
        ad_node *exit = nodes[k]->exit = ad_new_node(&b->m, AD_EXIT, nodes[k]->type, &nodes[k], 1);
        exit->owner = loop;
        assign(f, carried.at[k].ref, exit);
    }
    assign(f, f->flags + SKIPS, flag_of(f, RETURNED));
    assign(f, f->flags + IS_DONE, flag_of(f, RETURNED));
}

static uint32_t build_loop(builder *b, frame *f, uint32_t at) {
    const source *s = f->source;
    const bc_inst *inst = &s->code.insts.at[at];
    loop_survey survey = survey_loop(b, f, at);
    bc_ref outer_counter = f->counter;
    uint64_t trips = UINT64_MAX;
    f->counter = BC_NONE;
    if (inst->is_counted) trips = count_trips(b, f, &s->function->code.insts.at[inst->origin]);
    if (!unroll(b, f, at, survey, trips)) {
        if (inst->is_counted) f->counter = inst[-1].dst[0];
        bool is_short = inst->is_counted && !bc_is_64(bc_scalar_of(&s->code, f->counter));
        build_trips(b, f, at, survey, trips < UINT32_MAX ? (uint32_t)trips : is_short ? UINT32_MAX : 0);
    }
    f->counter = outer_counter;
    return s->partners[at] + 1;
}

/* ---- Memory ---- */

static void declare_array(builder *b, frame *f, const bc_inst *inst) {
    const source *s = f->source;
    const bc_value *value = &s->code.values.at[inst->dst[0]];
    bool is_shared = inst->op == BC_SHARED;
    ad_node **node = &s->arrays[inst->dst[0]];
    bool is_fresh = !*node && !b->m.region->loop;
    if (!*node) {
        ad_array array = {.space = is_shared ? AD_SHARED : AD_LOCAL,
                          .name = value->name ? value->name : "array",
                          .type = {value->type.scalar, 1, 1, KVM_INOUT},
                          .components = value->type.components,
                          .cells = value->type.components};
        for (unsigned d = 0; d < inst->src_count; d++)
            array.cells *= array.shape[d] = (uint32_t)s->code.values.at[inst->src[d]].bits;
        *node = add_array(b, array);
    }
    f->values[inst->dst[0]] = *node;
    if (is_shared && b->call_depth > 1) ad_add_node(&b->m, BC_BARRIER, KVM_NO_TYPE, NULL, 0);
    if (is_fresh) return;
    ad_node *clear = ad_add_node(&b->m, AD_CLEAR, KVM_NO_TYPE, NULL, 0);
    clear->array = (*node)->array;
    BC_PUSH(b->m.tree->arena, clear->array->accesses, clear);
    if (is_shared) ad_add_node(&b->m, BC_BARRIER, KVM_NO_TYPE, NULL, 0);
}

static ad_node *scale_and_add(ad_maker *m, ad_node *x, uint32_t factor, ad_node *y) {
    ad_node *scaled = ad_pure2(m, BC_MUL, x, ad_constant(m, KVM_U32, factor));
    return ad_pure2(m, BC_ADD, scaled, ad_pure(m, BC_TO, KVM_U32, 0, &y, 1));
}

/* An atomic, on an element that no other thread touches. `src` has room for a value. */
static ad_node *update(ad_maker *m, bc_op op, ad_array *array, uint32_t component, ad_node **src) {
    unsigned rank = array->type.rank;
    ad_node *old = ad_access(m, BC_LOAD, array, component, src, rank);
    if (op == BC_ATOMIC_LOAD) return old;
    bc_op combine = bc_atomic_operation(op);
    bool compares = bc_is_float(old->type) && (combine == BC_MIN || combine == BC_MAX);
    if (op == BC_ATOMIC_CAS) {
        ad_node *choice[] = {ad_pure2(m, BC_EQ, old, src[rank]), src[rank + 1], old};
        src[rank] = ad_pure(m, BC_SELECT, old->type, 0, choice, 3);
    } else if (combine != BC_NOP) {
        src[rank] = ad_pure(m, combine, old->type, compares, (ad_node *[]){old, src[rank]}, 2);
    }
    ad_access(m, BC_STORE, array, component, src, rank + 1);
    return old;
}

/* A load or a store in a shader's block. The shader's own casts of a float member cancel these. */
static ad_node *access_word(ad_maker *m, bc_op op, ad_array *array, uint32_t component, ad_node **src) {
    unsigned rank = array->type.rank;
    if (op == BC_STORE) src[rank] = ad_pure(m, BC_BITS, KVM_F32, 0, &src[rank], 1);
    ad_node *access = ad_access(m, op, array, component, src, rank + (op == BC_STORE));
    return op == BC_STORE ? access : ad_pure(m, BC_BITS, KVM_U32, 0, &access, 1);
}

static ad_node *build_access(builder *b, const bc_inst *inst, ad_node **operands) {
    ad_array *array = operands[0]->array;
    unsigned values = bc_access_value_count(inst->op), rank = inst->src_count - 1u - values;
    uint32_t component = bc_access_component(inst);
    ad_node **src = operands + 1;
    if (array->cells) {
        ad_node *cell = ad_constant(&b->m, KVM_U32, 0);
        for (unsigned d = 0; d < rank; d++) cell = scale_and_add(&b->m, cell, array->shape[d], src[d]);
        src += rank - 1;
        *src = scale_and_add(&b->m, cell, array->components, ad_constant(&b->m, KVM_U32, component));
        component = 0;
    }
    if (array->space == AD_GLOBAL &&
        array->type.scalar != b->m.tree->kernel->params.at[array->number].type.scalar)
        return access_word(&b->m, inst->op, array, component, src);
    bool is_plain =
        array->space == AD_GLOBAL ? b->plain >> array->number & 1 : ad_has_one_user(b->m.tree, array);
    if (is_plain && bc_op_is(inst->op, BC_IS_ATOMIC) && (inst->op != BC_ATOMIC_ADD || inst->dst_count))
        return update(&b->m, inst->op, array, component, src);
    return ad_access(&b->m, inst->op, array, component, src, array->type.rank + values);
}

static ad_node *build_length(builder *b, ad_node *operand, uint32_t dimension) {
    const ad_array *array = operand->array;
    if (array->space == AD_GLOBAL) return ad_pure(&b->m, BC_LEN, KVM_U32, dimension, &operand, 1);
    const uint32_t *shape = array->cells ? array->shape : b->m.tree->module->tables.at[array->table].shape;
    return ad_constant(&b->m, KVM_U32, shape[dimension]);
}

/* ---- Functions ---- */

static void mention(source *s, const bc_ref *refs, unsigned count, uint32_t place) {
    for (unsigned k = 0; k < count; k++) {
        if (place < s->first[refs[k]]) s->first[refs[k]] = place;
        s->last[refs[k]] = place;
    }
}

static const source *source_of(builder *b, const bc_function *function) {
    bc_arena *arena = b->m.tree->arena;
    source **slot = &b->sources[function - b->m.tree->module->functions.at];
    if (*slot) return *slot;
    source *s = *slot = BC_NEW(arena, source, 1);
    *s = (source){.function = function, .code = {.arena = arena}};
    BC_EACH (const bc_value, value, function->scalar.values) BC_PUSH(arena, s->code.values, *value);
    BC_EACH (const bc_inst, inst, function->scalar.insts) BC_PUSH(arena, s->code.insts, *inst);
    BC_EACH (const bc_param, result, function->results) s->result_count += result->type.components;
    bc_unchain(&s->code);
    s->partners = bc_partners(arena, &s->code);
    uint32_t count = s->code.values.count;
    s->arrays = BC_NEW(arena, ad_node *, count);
    s->first = memset(BC_NEW(arena, uint32_t, count), 0xff, count * sizeof *s->first);
    s->last = BC_NEW(arena, uint32_t, count);
    mention(s, function->scalar.params.at, function->scalar.params.count, 0);
    for (uint32_t i = 0; i < s->code.insts.count; i++) {
        mention(s, s->code.insts.at[i].dst, s->code.insts.at[i].dst_count, i + 1);
        mention(s, s->code.insts.at[i].src, s->code.insts.at[i].src_count, i + 1);
    }
    return s;
}

/* Gives its results. */
static ad_node **build_function(builder *b, const bc_function *function, ad_node *const *arguments) {
    ad_tree *tree = b->m.tree;
    if (++b->call_depth > MOST_CALL_DEPTH)
        ad_refuse(tree, &(ad_node){.loc = b->m.loc, .call = b->m.call}, "write some of the funcs out",
                  "calls nest over %d deep here, which is too deep to differentiate", MOST_CALL_DEPTH);
    const source *s = source_of(b, function);
    frame f = {
        .source = s, .arena = bc_arena_child(tree->arena), .flags = s->code.values.count, .counter = BC_NONE};
    f.values = BC_NEW(f.arena, ad_node *, f.flags + FLAG_COUNT + s->result_count);
    for (uint32_t k = 0; k < function->scalar.params.count; k++)
        f.values[function->scalar.params.at[k]] = arguments[k];
    clear_flags(b, &f);
    BC_EACH (const bc_inst, inst, s->code.insts)
        if (inst->op == BC_SHARED || inst->op == BC_LOCAL) declare_array(b, &f, inst);
    build_block(b, &f, 0, s->code.insts.count);

    ad_node **results = BC_NEW(tree->arena, ad_node *, s->result_count),
            **returned = f.values + f.flags + FLAG_COUNT;
    uint32_t k = 0;
    BC_EACH (const bc_param, result, function->results)
        for (unsigned c = 0; c < result->type.components; c++, k++)
            results[k] = returned[k] ? returned[k] : ad_constant(&b->m, result->type.scalar, 0);
    bc_arena_free(f.arena);
    b->call_depth--;
    return results;
}

/* No derivative goes through the body from the arguments. One from an array that it reads still does. */
static ad_node **call_with_adjoint(builder *b, const bc_inst *inst, ad_node **arguments) {
    ad_maker *m = &b->m;
    ad_node **stopped = BC_NEW(m->tree->arena, ad_node *, inst->src_count);
    for (unsigned k = 0; k < inst->src_count; k++)
        stopped[k] = bc_is_float(arguments[k]->type) && arguments[k]->op != AD_CONSTANT
                         ? ad_pure(m, BC_STOP_GRADIENT, arguments[k]->type, 0, &arguments[k], 1)
                         : arguments[k];
    ad_node **results = build_function(b, &m->tree->module->functions.at[inst->aux], stopped);
    m->loc = inst->loc;
    ad_node *call = ad_add_node(m, BC_CALL, KVM_NO_TYPE, arguments, inst->src_count);
    call->func = inst->aux;
    for (unsigned k = 0; k < inst->dst_count; k++) {
        results[k] = ad_add_node(m, AD_RESULT, results[k]->type, (ad_node *[]){results[k], call}, 2);
        BC_PUSH(m->tree->arena, call->construct->values, results[k]);
    }
    return results;
}

static void build_call(builder *b, frame *f, const bc_inst *inst) {
    const bc_function *callee = &b->m.tree->module->functions.at[inst->aux];
    ad_node **arguments = BC_NEW(f->arena, ad_node *, inst->src_count);
    for (unsigned k = 0; k < inst->src_count; k++) arguments[k] = value_of(b, f, inst->src[k]);
    bc_loc outer = b->m.call;
    if (b->call_depth == 1) b->m.call = inst->loc;
    ad_node **results =
        callee->adjoint ? call_with_adjoint(b, inst, arguments) : build_function(b, callee, arguments);
    b->m.call = outer;
    for (unsigned k = 0; k < inst->dst_count; k++) assign(f, inst->dst[k], results[k]);
}

/* ---- Instructions ---- */

static void build_jump(builder *b, frame *f, const bc_inst *inst) {
    bool returns = inst->op == BC_RETURN;
    ad_node *taken =
        !returns && inst->src_count ? value_of(b, f, inst->src[0]) : ad_constant(&b->m, KVM_BOOL, true);
    for (unsigned k = 0; returns && k < inst->src_count; k++)
        assign(f, f->flags + FLAG_COUNT + k, value_of(b, f, inst->src[k]));
    assign(f, f->flags + SKIPS, taken);
    if (inst->op != BC_CONTINUE) assign(f, f->flags + IS_DONE, taken);
    if (returns) assign(f, f->flags + RETURNED, taken);
}

static void build_operation(builder *b, frame *f, const bc_inst *inst) {
    ad_node *src[1 + KVM_MAX_RANK + 2] = {0}, *results[2] = {0};
    for (unsigned k = 0; k < inst->src_count; k++) src[k] = value_of(b, f, inst->src[k]);
    for (unsigned k = 0; k < inst->dst_count || !k; k++) {
        kvm_scalar type = inst->dst_count ? bc_scalar_of(&f->source->code, inst->dst[k]) : KVM_NO_TYPE;
        results[k] = bc_op_is(inst->op, BC_IS_ACCESS) ? build_access(b, inst, src)
                     : inst->op == BC_LEN             ? build_length(b, src[0], inst->aux)
                     : bc_op_is(inst->op, BC_IS_PURE)
                         ? ad_pure(&b->m, inst->op, type, k, src, inst->src_count)
                         : ad_add_node(&b->m, inst->op, type, src, inst->src_count);
    }
    for (unsigned k = 0; k < inst->dst_count; k++) assign(f, inst->dst[k], results[k]);
}

/* Goes on until a jump may have been taken, and gives where that is. */
static uint32_t build_run(builder *b, frame *f, uint32_t at, uint32_t end) {
    while (at < end && ad_is_constant(flag_of(f, SKIPS), false)) {
        const bc_inst *inst = &f->source->code.insts.at[at];
        b->m.loc = inst->loc;
        switch (inst->op) {
        case BC_IF: at = build_if(b, f, at); continue;
        case BC_LOOP: at = build_loop(b, f, at); continue;
        case BC_BREAK:
        case BC_CONTINUE:
        case BC_RETURN: build_jump(b, f, inst); break;
        case BC_CALL: build_call(b, f, inst); break;
        case BC_SHARED:
        case BC_LOCAL:
        case BC_PRINT:
        case BC_ASSERT:
        case BC_CHECK_STEP: break;
        default: build_operation(b, f, inst);
        }
        at++;
    }
    return at;
}

/* NOLINTEND(misc-no-recursion) */

ad_tree *ad_build_tree(bc_arena *arena, const bc_module *module, uint32_t kernel, unsigned spread_axes,
                       uint64_t plain, kvm_error *error) {
    const bc_function *function = &module->functions.at[kernel];
    ad_tree *tree = BC_NEW(arena, ad_tree, 1);
    *tree = (ad_tree){
        .arena = arena, .module = module, .kernel = function, .spread_axes = spread_axes, .error = error};
    builder b = {.m = {.tree = tree, .loc = function->loc},
                 .sources = BC_NEW(arena, source *, module->functions.count),
                 .tables = BC_NEW(arena, ad_node *, module->tables.count),
                 .plain = plain,
                 .copies = 1};
    ad_open_region(&b.m, NULL, 0);
    tree->root = b.m.region;
    ad_nodes arguments = {0};
    BC_RESERVE(arena, arguments, function->scalar.params.count + 1);
    for (uint32_t p = 0; p < function->params.count; p++) {
        const bc_param *param = &function->params.at[p];
        ad_node *array = add_array(
            &b,
            (ad_array){.space = AD_GLOBAL, .name = param->name, .type = bc_differentiated_type(function, p)});
        if (param->type.rank) BC_PUSH(arena, arguments, array);
        for (unsigned c = 0; !param->type.rank && c < param->type.components; c++)
            BC_PUSH(arena, arguments, ad_leaf(&b.m, AD_PARAM, param->type.scalar, p, c));
    }
    build_function(&b, function, arguments.at);
    ad_close_region(&b.m);
    return tree;
}
