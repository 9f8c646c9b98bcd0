/* A module as the bytes of a .kbc file. */
#include "bytecode/binding.h"
#include "bytecode/format/format.h"
#include "bytecode/marks.h"
#include "bytecode/support/error.h"

#include <string.h>
#include <xxhash.h>

typedef struct writer {
    bc_arena *arena;
    bc_buffer *out;
    kvm_error *error;
} writer;

static void put_bytes(writer *w, const void *bytes, size_t size) {
    if (size > BC_MAX_MODULE_BYTES - w->out->count)
        bc_throw(w->arena,
                 bc_fail(w->error, KVM_ERROR_MODULE, "the module would be larger than the limit of 64 MiB"));
    bc_append(w->arena, w->out, bytes, size);
}

enum { MAX_NUMBER_SIZE = 10 };

static size_t encode_number(uint8_t bytes[MAX_NUMBER_SIZE], uint64_t number) {
    size_t size = 0;
    for (; number >= 0x80; number >>= 7) bytes[size++] = (uint8_t)(number | 0x80);
    bytes[size++] = (uint8_t)number;
    return size;
}

void bc_append_number(bc_arena *arena, bc_buffer *out, uint64_t number) {
    uint8_t bytes[MAX_NUMBER_SIZE];
    bc_append(arena, out, bytes, encode_number(bytes, number));
}

static void put_number(writer *w, uint64_t number) {
    uint8_t bytes[MAX_NUMBER_SIZE];
    put_bytes(w, bytes, encode_number(bytes, number));
}

static void put_text(writer *w, const char *text) {
    size_t length = text ? strlen(text) : 0;
    put_number(w, length);
    put_bytes(w, text, length);
}

static void put_type(writer *w, kvm_type type, unsigned rows) {
    put_number(w, type.scalar);
    put_number(w, rows * BC_ROW_UNIT + (type.rank && rows ? type.components / rows : type.components));
    put_number(w, type.rank);
    put_number(w, type.access);
}

static uint32_t begin_section(writer *w, const char *tag) {
    put_bytes(w, tag, BC_TAG_SIZE);
    put_bytes(w, &(uint32_t){0}, sizeof(uint32_t));
    return w->out->count;
}

static void end_section(writer *w, uint32_t start) {
    uint32_t size = w->out->count - start;
    memcpy(w->out->at + start - sizeof size, &size, sizeof size);
}

static void put_table(writer *w, const bc_table *table) {
    put_text(w, table->name);
    put_type(w, table->type, table->rows);
    for (unsigned d = 0; d < table->type.rank; d++) put_number(w, table->shape[d]);
    put_bytes(w, table->data, table->size);
}

static void put_param(writer *w, const bc_param *param) {
    put_text(w, param->name);
    put_type(w, param->type, param->rows);
    put_number(w, param->has_default);
    for (unsigned k = 0; param->has_default && !param->type.rank && k < param->type.components; k++)
        put_number(w, param->default_bits[k]);
}

/* The file numbers values in the order of their first appearance. */
typedef struct numbering {
    const bc_code *code;
    uint32_t *numbers; /* plus one */
    bc_ref *order;
    uint32_t count, next;
} numbering;

static uint32_t number_of(numbering *n, bc_ref ref) {
    bc_ref whole = bc_whole(n->code, ref);
    if (!n->numbers[whole]) {
        n->numbers[whole] = n->next + 1;
        n->next += 1 + bc_component_count(bc_type_of(n->code, whole));
        n->order[n->count++] = whole;
    }
    return n->numbers[whole] - 1 + (ref - whole);
}

static void put_value(writer *w, const bc_value *value) {
    put_number(w, value->kind);
    if (value->kind == BC_REGISTER) {
        put_type(w, value->type, value->type.rank ? value->rows : 0);
        put_text(w, value->name);
        return;
    }
    if (value->kind == BC_CONSTANT) put_number(w, value->type.scalar);
    put_number(w, value->bits);
}

static void put_inst(writer *w, numbering *n, const bc_inst *inst) {
    put_number(w, inst->op);
    put_number(w, inst->aux);
    put_number(w, inst->dst_count);
    put_number(w, inst->src_count);
    for (unsigned k = 0; k < inst->dst_count; k++) put_number(w, number_of(n, inst->dst[k]));
    for (unsigned k = 0; k < inst->src_count; k++) put_number(w, number_of(n, inst->src[k]));
    if (bc_op_is(inst->op, BC_IS_TEXT)) put_text(w, inst->text);
}

static void put_code(writer *w, const bc_code *code) {
    bc_arena *scratch = bc_arena_child(w->arena);
    numbering n = {.code = code,
                   .numbers = BC_NEW(scratch, uint32_t, code->values.count),
                   .order = BC_NEW(scratch, bc_ref, code->values.count)};
    BC_EACH (const bc_ref, param, code->params) number_of(&n, *param);
    BC_EACH (const bc_inst, inst, code->insts) {
        for (unsigned k = 0; k < inst->dst_count; k++) number_of(&n, inst->dst[k]);
        for (unsigned k = 0; k < inst->src_count; k++) number_of(&n, inst->src[k]);
    }
    put_number(w, n.count - code->params.count);
    for (uint32_t i = code->params.count; i < n.count; i++) put_value(w, &code->values.at[n.order[i]]);
    put_number(w, code->insts.count);
    BC_EACH (const bc_inst, inst, code->insts) put_inst(w, &n, inst);
    bc_arena_free(scratch);
}

static void put_function(writer *w, const bc_function *function) {
    put_text(w, function->name);
    put_number(w, function->kind);
    put_number(w, function->fast ? BC_FUNCTION_FAST : 0);
    for (unsigned axis = 0; function->kind == KVM_KERNEL && axis < 3; axis++)
        put_number(w, function->block[axis]);
    put_number(w, function->params.count);
    BC_EACH (const bc_param, param, function->params) put_param(w, param);
    put_number(w, function->results.count);
    BC_EACH (const bc_param, result, function->results) put_param(w, result);
    put_code(w, &function->code);
}

static void put_layout(writer *w, const kvm_layout *layout) {
    put_text(w, layout->name);
    put_number(w, layout->offset);
    put_number(w, layout->kind);
    put_number(w, layout->kind == KVM_LAYOUT_SCALAR ? layout->scalar : layout->length);
    if (layout->kind == KVM_LAYOUT_ARRAY) put_number(w, layout->stride);
    for (uint32_t k = 0; k < bc_layout_part_count(layout); k++) put_layout(w, &layout->parts[k]);
}

/* Other functions inherit theirs when they are verified. */
static bool stores_binding(const bc_function *function, const bc_param *param) {
    return function->kind == KVM_KERNEL && param->binding;
}

static void put_bindings(writer *w, const bc_module *module) {
    uint32_t count = 0;
    BC_EACH (const bc_function, function, module->functions)
        BC_EACH (const bc_param, param, function->params) count += stores_binding(function, param);
    if (!count) return;
    uint32_t start = begin_section(w, BC_TAG_BINDINGS);
    put_number(w, count);
    BC_EACH (const bc_function, function, module->functions) {
        BC_EACH (const bc_param, param, function->params) {
            if (!stores_binding(function, param)) continue;
            put_number(w, (uint64_t)(function - module->functions.at));
            put_number(w, (uint64_t)(param - function->params.at));
            put_number(w, param->binding->resource);
            put_number(w, param->binding->set);
            put_number(w, param->binding->binding);
            put_number(w, param->binding->is_packed);
            put_layout(w, &param->binding->layout);
        }
    }
    end_section(w, start);
}

static void put_adjoints(writer *w, const bc_module *module) {
    bool has_any = false;
    BC_EACH (const bc_function, function, module->functions) has_any |= function->adjoint != 0;
    if (!has_any) return;
    uint32_t start = begin_section(w, BC_TAG_ADJOINTS);
    BC_EACH (const bc_function, function, module->functions) put_number(w, function->adjoint);
    end_section(w, start);
}

static void put_loc(writer *w, bc_loc loc, uint32_t *last_line) {
    uint32_t step = loc.line - *last_line;
    put_number(w, loc.file);
    put_number(w, step << 1 ^ -(step >> 31));
    put_number(w, loc.column);
    *last_line = loc.line;
}

static void put_lines(writer *w, const bc_module *module) {
    uint32_t start = begin_section(w, BC_TAG_LINES), line = 0;
    put_number(w, module->files.count);
    BC_EACH (const bc_file, file, module->files) put_text(w, file->name);
    BC_EACH (const bc_function, function, module->functions) {
        put_loc(w, function->loc, &line);
        BC_EACH (const bc_inst, inst, function->code.insts) put_loc(w, inst->loc, &line);
        put_loc(w, function->end_loc, &line);
    }
    end_section(w, start);
}

static bool needs_version_2(const bc_function *function) {
    const bc_code *code = &function->code;
    BC_EACH (const bc_param, param, function->params)
        if (param->rows || (param->type.rank && param->has_default)) return true;
    BC_EACH (const bc_param, result, function->results)
        if (result->rows) return true;
    BC_EACH (const bc_inst, inst, code->insts) {
        if (inst->op == BC_ROW || inst->op == BC_STOP_GRADIENT) return true;
        if (inst->op == BC_ASSERT && inst->src_count > 1) return true;
        if (bc_may_be_implied(inst->op) && inst->aux) return true;
        if (inst->dst_count && bc_type_of(code, inst->dst[0]).rank && code->values.at[inst->dst[0]].rows)
            return true;
    }
    return false;
}

uint32_t bc_version_needed(const bc_module *module) {
    BC_EACH (const bc_table, table, module->tables)
        if (table->rows) return 2;
    BC_EACH (const bc_function, function, module->functions)
        if (needs_version_2(function) || function->facts.has_broadcasts) return 2;
    return 1;
}

void bc_write(bc_arena *arena, const bc_module *module, bool strip, bc_buffer *out, kvm_error *error) {
    writer w = {arena, out, error};
    uint64_t checksum = 0;
    put_bytes(&w, BC_MAGIC, BC_MAGIC_SIZE);
    put_bytes(&w, &(uint32_t){bc_version_needed(module)}, sizeof(uint32_t));
    put_bytes(&w, &checksum, sizeof checksum);

    uint32_t start = begin_section(&w, BC_TAG_TABLES);
    put_number(&w, module->tables.count);
    BC_EACH (const bc_table, table, module->tables) put_table(&w, table);
    end_section(&w, start);

    start = begin_section(&w, BC_TAG_FUNCTIONS);
    put_number(&w, module->functions.count);
    BC_EACH (const bc_function, function, module->functions) put_function(&w, function);
    end_section(&w, start);

    put_bindings(&w, module);
    put_adjoints(&w, module);
    if (!strip && module->files.count) put_lines(&w, module);
    begin_section(&w, BC_TAG_END);

    checksum = XXH3_64bits(out->at + BC_HEADER_SIZE, out->count - BC_HEADER_SIZE);
    memcpy(out->at + BC_CHECKSUM_OFFSET, &checksum, sizeof checksum);
}
