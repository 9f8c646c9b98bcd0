/* Copying functions into a new module, with marked arrays followed through calls. */
#include "bytecode/transform/transform.h"

#include "bytecode/support/error.h"
#include "bytecode/verify/verify.h"

#include <string.h>

/* One copy of a function. Its bytes are its key, so it has no padding. */
typedef struct request {
    uint32_t function;
    bool marks[BC_MAX_OPERANDS + 1];
} request;

typedef struct copier {
    bc_transform *t;
    const bc_module *from;
    const bc_rewriter *rewriter;
    uint32_t first; /* the number of the first copy; the others follow in the order of `requests` */
    BC_LIST(request) requests;
    bc_map numbers; /* in `requests`, plus one */
} copier;

/* For each value of the function that is being copied. */
typedef struct marks {
    bool *is_marked;
    bc_ref *companions;
} marks;

static bool take_name(bc_transform *t, const char *name) {
    return (*bc_map_slot(t->scratch, &t->names, name, strlen(name)))++ == 0;
}

const char *bc_unique_name(bc_transform *t, const char *wanted) {
    const char *name = wanted;
    for (uint32_t k = t->names.count; !take_name(t, name); k++)
        name = bc_sprintf(t->module->arena, "%s_%u", wanted, k);
    return name;
}

bc_transform bc_begin_transform(bc_arena *arena, const bc_module *source, uint32_t kernel) {
    bc_transform t = {.source = source, .module = bc_module_new(arena), .scratch = bc_arena_child(arena)};
    t.module->made_from = source->functions.at[kernel].name;
    BC_EACH (const bc_file, file, source->files) BC_PUSH(arena, t.module->files, *file);
    BC_EACH (const bc_table, table, source->tables) {
        BC_PUSH(arena, t.module->tables, *table);
        take_name(&t, table->name);
    }
    BC_EACH (const bc_function, function, source->functions) take_name(&t, function->name);
    t.is_copied = BC_NEW(t.scratch, bool, source->functions.count);
    return t;
}

static bool is_library(const copier *c) {
    return c->from != c->t->source;
}

static uint32_t ask_for(copier *c, const request *wanted) {
    uint32_t *number = bc_map_slot(c->t->scratch, &c->numbers, wanted, sizeof *wanted);
    if (!*number) {
        BC_PUSH(c->t->scratch, c->requests, *wanted);
        *number = c->requests.count;
    }
    return c->first + *number - 1;
}

static bool has_companions(const copier *c) {
    return c->rewriter && c->rewriter->companion.rank;
}

/* The arguments of a launch are followed by its sizes. */
static void copy_call(copier *c, bc_builder *b, const marks *m, const bc_inst *inst) {
    uint32_t count = c->from->functions.at[inst->aux].params.count;
    request callee = {.function = inst->aux};
    bc_ref operands[2 * BC_MAX_OPERANDS + 3];
    bc_inst call = *inst;
    call.src = memcpy(operands, inst->src, count * sizeof *operands);
    call.src_count = (uint16_t)count;
    for (uint32_t k = 0; k < count; k++) {
        callee.marks[k] = m->is_marked[inst->src[k]];
        if (callee.marks[k] && has_companions(c)) operands[call.src_count++] = m->companions[inst->src[k]];
    }
    for (uint32_t k = count; k < inst->src_count; k++) operands[call.src_count++] = inst->src[k];
    call.aux = ask_for(c, &callee);
    bc_emit_copy(b, &call);
}

static bool has_param(const bc_function *function, const char *name) {
    BC_EACH (const bc_param, param, function->params)
        if (!strcmp(param->name, name)) return true;
    return false;
}

static bc_ref add_companion(copier *c, bc_function *to, const char *array) {
    const char *name = bc_sprintf(c->t->module->arena, "%s_companion", array);
    do name = bc_unique_name(c->t, name);
    while (has_param(to, name));
    return bc_add_param(c->t->module, to, (bc_param){.name = name, .type = c->rewriter->companion});
}

static void copy_signature(copier *c, const bc_function *from, bc_function *to) {
    bc_arena *arena = c->t->module->arena;
    BC_EACH (const bc_value, value, from->code.values) BC_PUSH(arena, to->code.values, *value);
    BC_EACH (const bc_ref, param, from->code.params) BC_PUSH(arena, to->code.params, *param);
    BC_EACH (const bc_param, result, from->results) BC_PUSH(arena, to->results, *result);
    /* Only the VM launches a copy, and gives every argument. A library's names must not meet the tables'. */
    BC_EACH (const bc_param, param, from->params) {
        bc_param own = *param;
        own.has_default = false;
        own.binding = NULL;
        if (is_library(c)) own.name = bc_unique_name(c->t, param->name);
        BC_PUSH(arena, to->params, own);
    }
}

static marks mark_parameters(copier *c, bc_arena *scratch, const request *asked, bc_function *to) {
    marks m = {BC_NEW(scratch, bool, to->code.values.count), BC_NEW(scratch, bc_ref, to->code.values.count)};
    for (uint32_t p = 0, count = to->params.count; p < count; p++) {
        if (!asked->marks[p]) continue;
        bc_ref array = to->code.params.at[p];
        to->params.at[p].type.access = to->code.values.at[array].type.access = c->rewriter->access;
        m.is_marked[array] = true;
        m.companions[array] = has_companions(c) ? add_companion(c, to, to->params.at[p].name) : BC_NONE;
    }
    return m;
}

static void copy(copier *c, request asked) {
    bc_module *module = c->t->module;
    const bc_function *from = &c->from->functions.at[asked.function];
    bool keeps_name = !is_library(c) && !c->t->is_copied[asked.function];
    if (keeps_name) c->t->is_copied[asked.function] = true;
    bc_function *to =
        bc_add_function(module, from->kind, keeps_name ? from->name : bc_unique_name(c->t, from->name));
    to->fast = from->fast;
    memcpy(to->block, from->block, sizeof to->block);
    to->loc = is_library(c) ? (bc_loc){0} : from->loc;
    to->end_loc = is_library(c) ? (bc_loc){0} : from->end_loc;
    copy_signature(c, from, to);

    bc_arena *scratch = bc_arena_child(c->t->scratch);
    marks m = mark_parameters(c, scratch, &asked, to);
    BC_EACH (const bc_inst, inst, from->code.insts) {
        bc_builder b = {.code = &to->code, .loc = is_library(c) ? (bc_loc){0} : inst->loc};
        bool is_marked = bc_op_is(inst->op, BC_IS_ACCESS) && m.is_marked[inst->src[0]];
        if (inst->op == BC_CALL || bc_op_is(inst->op, BC_IS_LAUNCH))
            copy_call(c, &b, &m, inst);
        else if (!is_marked ||
                 !c->rewriter->rewrite(&b, inst, m.companions[inst->src[0]], c->rewriter->context))
            bc_emit_copy(&b, inst);
    }
    bc_arena_free(scratch);
}

static uint32_t copy_all(copier *c, const request *root) {
    c->first = c->t->module->functions.count;
    ask_for(c, root);
    for (uint32_t k = 0; k < c->requests.count; k++) copy(c, c->requests.at[k]);
    return c->first;
}

uint32_t bc_copy_function(bc_transform *t, uint32_t function, uint64_t marked, const bc_rewriter *rewriter) {
    request root = {.function = function};
    for (unsigned p = 0; p < 64; p++) root.marks[p] = marked >> p & 1;
    return copy_all(&(copier){.t = t, .from = t->source, .rewriter = rewriter}, &root);
}

uint32_t bc_link_function(bc_transform *t, const bc_module *library, const char *name) {
    request root = {0};
    while (strcmp(library->functions.at[root.function].name, name) != 0) root.function++;
    return copy_all(&(copier){.t = t, .from = library}, &root);
}

bc_module *bc_end_transform(bc_transform *t, const char *purpose, kvm_error *error) {
    bc_arena_free(t->scratch);
    bc_faults faults = {0};
    if (bc_verify(t->module, &faults)) return t->module;
    bc_fail(error, KVM_ERROR_UNSUPPORTED, "%s, the kernel is rewritten, and then %s", purpose,
            faults.at[0].message);
    if (error) bc_set_place(t->module, faults.at[0].loc, &error->at);
    bc_throw(t->module->arena, KVM_ERROR_UNSUPPORTED);
}
