/* One kernel as the bytes of a cache key.
 *
 * Functions, tables and files are numbered in the order in which the kernel reaches them. Values keep their
 * own order, which lowering can see: so equal keys lower to equal code, instruction for instruction. */
#include "bytecode/format/key.h"

#include "bytecode/format/format.h"

#include <string.h>

/* The module's numbers of what has been reached so far. */
typedef struct reached {
    BC_LIST(uint32_t) order;
    bc_map places; /* in `order`, plus one */
} reached;

typedef struct key_writer {
    bc_arena *arena, *scratch;
    bc_buffer *out;
    reached functions, tables, files;
} key_writer;

static uint32_t reach(key_writer *w, reached *kind, uint32_t number) {
    uint32_t *place = bc_map_slot(w->scratch, &kind->places, &number, sizeof number);
    if (!*place) {
        BC_PUSH(w->scratch, kind->order, number);
        *place = kind->order.count;
    }
    return *place - 1;
}

static void put_number(key_writer *w, uint64_t number) {
    bc_append_number(w->arena, w->out, number);
}

static void put_bytes(key_writer *w, const void *bytes, size_t size) {
    put_number(w, size);
    if (size) bc_append(w->arena, w->out, bytes, size);
}

static void put_text(key_writer *w, const char *text) {
    put_bytes(w, text, text ? strlen(text) + 1 : 0);
}

static void put_type(key_writer *w, kvm_type type) {
    bc_append(w->arena, w->out, &type, sizeof type);
}

static void put_loc(key_writer *w, bc_loc loc) {
    put_number(w, loc.line);
    put_number(w, loc.column);
    put_number(w, reach(w, &w->files, loc.file));
}

static void put_refs(key_writer *w, const bc_ref *refs, uint32_t count) {
    put_number(w, count);
    for (uint32_t k = 0; k < count; k++) put_number(w, refs[k]);
}

static void put_params(key_writer *w, const bc_param *params, uint32_t count) {
    put_number(w, count);
    for (uint32_t i = 0; i < count; i++) {
        put_text(w, params[i].name);
        put_type(w, params[i].type);
    }
}

static void put_code(key_writer *w, const bc_code *code) {
    put_number(w, code->values.count);
    BC_EACH (const bc_value, value, code->values) {
        put_type(w, value->type);
        put_number(w, value->kind);
        put_number(w, value->kind == BC_TABLE ? reach(w, &w->tables, (uint32_t)value->bits) : value->bits);
        put_text(w, value->name);
    }
    put_refs(w, code->params.at, code->params.count);
    put_number(w, code->insts.count);
    BC_EACH (const bc_inst, inst, code->insts) {
        put_number(w, inst->op);
        put_number(w, inst->op == BC_CALL ? reach(w, &w->functions, inst->aux) : inst->aux);
        put_refs(w, inst->dst, inst->dst_count);
        put_refs(w, inst->src, inst->src_count);
        put_text(w, inst->text);
        put_loc(w, inst->loc);
    }
}

static void put_function(key_writer *w, const bc_function *function) {
    put_text(w, function->name);
    put_number(w, function->fast);
    for (unsigned axis = 0; axis < 3; axis++) put_number(w, function->block[axis]);
    put_loc(w, function->loc);
    put_loc(w, function->end_loc);
    put_params(w, function->params.at, function->params.count);
    put_params(w, function->results.at, function->results.count);
    put_code(w, &function->code);
}

static void put_table(key_writer *w, const bc_table *table) {
    put_text(w, table->name);
    put_type(w, table->type);
    for (unsigned d = 0; d < table->type.rank; d++) put_number(w, table->shape[d]);
    put_bytes(w, table->data, table->size);
}

void bc_kernel_key(bc_arena *arena, const bc_module *module, uint32_t kernel, bc_buffer *out) {
    key_writer w = {.arena = arena, .scratch = bc_arena_child(arena), .out = out};
    reach(&w, &w.functions, kernel);
    for (uint32_t i = 0; i < w.functions.order.count; i++)
        put_function(&w, &module->functions.at[w.functions.order.at[i]]);
    BC_EACH (const uint32_t, table, w.tables.order) {
        put_number(&w, *table);
        put_table(&w, &module->tables.at[*table]);
    }
    BC_EACH (const uint32_t, file, w.files.order)
        put_text(&w, *file < module->files.count ? module->files.at[*file].path : NULL);
    bc_arena_free(w.scratch);
}
