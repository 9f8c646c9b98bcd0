/* The bytes of a .kbc file as a module. Nothing in them is trusted: every count is held to the bytes that
 * remain, and every number to its range. What the code means is the verifier's business. */
#include "bytecode/binding.h"
#include "bytecode/eval.h"
#include "bytecode/format/format.h"
#include "bytecode/support/error.h"
#include "bytecode/support/utf8.h"

#include <xxhash.h>

typedef struct reader {
    bc_module *module;
    const uint8_t *file, *at, *end;
    kvm_error *error;
} reader;

static _Noreturn void malformed(const reader *r, const char *what, const char *fault) {
    bc_fail(r->error, KVM_ERROR_MODULE, "the module is malformed at byte %td: %s %s", r->at - r->file, what,
            fault);
    bc_throw(r->module->arena, KVM_ERROR_MODULE);
}

static size_t remaining(const reader *r) {
    return (size_t)(r->end - r->at);
}

static const uint8_t *take_bytes(reader *r, uint64_t size, const char *what) {
    if (size > remaining(r)) malformed(r, what, "is cut short");
    r->at += size;
    return r->at - size;
}

static uint64_t take_number(reader *r, uint64_t most, const char *what) {
    uint64_t number = 0;
    for (unsigned shift = 0;; shift += 7) {
        uint8_t byte = *take_bytes(r, 1, what);
        if ((shift == 63 && byte > 1) || (shift && !byte)) malformed(r, what, "is badly encoded");
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) break;
    }
    if (number > most) malformed(r, what, "is out of range");
    return number;
}

static uint32_t take_u32(reader *r, const char *what) {
    return (uint32_t)take_number(r, UINT32_MAX, what);
}

static uint32_t take_index(reader *r, uint32_t count, const char *what) {
    uint32_t index = take_u32(r, what);
    if (index >= count) malformed(r, what, "is out of range");
    return index;
}

static const char *take_text(reader *r, const char *what) {
    size_t length = take_u32(r, what);
    const char *text = (const char *)take_bytes(r, length, what);
    if (memchr(text, 0, length) || !bc_is_utf8(text, length)) malformed(r, what, "is not UTF-8 text");
    return length ? bc_strndup(r->module->arena, text, length) : "";
}

/* NULL if it is empty. */
static const char *take_name(reader *r) {
    const char *name = take_text(r, "a name");
    if (*name && !bc_is_identifier(name)) malformed(r, "a name", "is not an identifier");
    return *name ? name : NULL;
}

static kvm_type take_type(reader *r, uint8_t *rows) {
    kvm_type type;
    type.scalar = (uint8_t)take_number(r, UINT8_MAX, "a type");
    type.components = (uint8_t)take_number(r, UINT8_MAX, "a type");
    type.rank = (uint8_t)take_number(r, UINT8_MAX, "a type");
    type.access = (uint8_t)take_number(r, UINT8_MAX, "a type");
    *rows = type.components / BC_ROW_UNIT;
    type.components %= BC_ROW_UNIT;
    if (type.rank && *rows) type.components *= *rows;
    if (!bc_type_is_valid(type, *rows)) malformed(r, "a type", "is unknown");
    return type;
}

static void take_tables(reader *r) {
    bc_module *module = r->module;
    for (uint32_t count = take_u32(r, "the number of tables"); count; count--) {
        bc_table table = {.name = take_name(r)};
        table.type = take_type(r, &table.rows);
        if (table.type.access != KVM_IN) malformed(r, "a table", "is not an 'in' array");
        uint64_t size = bc_element_size(table.type);
        for (unsigned d = 0; d < table.type.rank; d++) {
            table.shape[d] = take_u32(r, "a table's length");
            size *= table.shape[d];
            if (!size || size > BC_MAX_MODULE_BYTES) malformed(r, "a table's length", "is out of range");
        }
        table.size = size;
        table.data = bc_duplicate(module->arena, take_bytes(r, size, "a table"), size, 1);
        BC_PUSH(module->arena, module->tables, table);
    }
}

static bc_param take_param(reader *r) {
    bc_param param = {.name = take_name(r)};
    param.type = take_type(r, &param.rows);
    param.has_default = take_number(r, !param.type.rank || param.type.access == KVM_IN, "a default's flag");
    for (unsigned k = 0; param.has_default && !param.type.rank && k < param.type.components; k++)
        param.default_bits[k] = take_number(r, bc_type_mask(param.type.scalar), "a default");
    return param;
}

static void take_value(reader *r, bc_code *code) {
    uint32_t count = code->values.count;
    bc_value_kind kind = (bc_value_kind)take_number(r, BC_TABLE, "a value's kind");
    if (kind == BC_REGISTER) {
        bc_value value = {.kind = BC_REGISTER};
        value.type = take_type(r, &value.rows);
        if (value.rows && !value.type.rank) malformed(r, "a register", "is a matrix");
        value.name = take_name(r);
        bc_add_value(code, value);
    } else if (kind == BC_CONSTANT) {
        kvm_scalar type = (kvm_scalar)take_number(r, KVM_F64, "a constant's type");
        if (type == KVM_NO_TYPE) malformed(r, "a constant's type", "is unknown");
        bc_constant(code, type, take_number(r, bc_type_mask(type), "a constant"));
    } else if (kind == BC_BUILTIN) {
        bc_builtin_value(code, (bc_builtin)take_index(r, BC_BUILTIN_LIMIT, "a built-in"));
    } else {
        uint32_t index = take_index(r, r->module->tables.count, "a table's number");
        bc_table_value(code, index, r->module->tables.at[index].type, r->module->tables.at[index].name);
    }
    if (code->values.count == count) malformed(r, "a value", "is listed twice");
}

static void take_inst(reader *r, bc_code *code) {
    enum { MOST_OPERANDS = BC_MAX_OPERANDS + 3 };
    bc_op op = (bc_op)take_index(r, BC_FIRST_LOWERED_OP, "an opcode");
    if (!bc_ops[op].mnemonic) malformed(r, "an opcode", "is unknown");
    uint32_t aux = take_u32(r, "an immediate");
    unsigned dst_count = (unsigned)take_number(r, MOST_OPERANDS, "the number of results");
    unsigned src_count = (unsigned)take_number(r, MOST_OPERANDS, "the number of operands");
    bc_inst *inst = bc_add_inst(code, op, dst_count, src_count, (bc_loc){0});
    inst->aux = aux;
    for (unsigned k = 0; k < dst_count; k++) inst->dst[k] = take_index(r, code->values.count, "a result");
    for (unsigned k = 0; k < src_count; k++) inst->src[k] = take_index(r, code->values.count, "an operand");
    if (bc_op_is(op, BC_IS_TEXT)) inst->text = take_text(r, "a text");
}

static void take_function(reader *r) {
    bc_module *module = r->module;
    const char *name = take_name(r);
    kvm_function_kind kind = (kvm_function_kind)take_number(r, KVM_HOST, "a function's kind");
    bc_function *function = bc_add_function(module, kind, name);
    function->fast = take_number(r, kind == KVM_KERNEL ? BC_FUNCTION_FAST : 0, "a function's flags") != 0;
    for (unsigned axis = 0; kind == KVM_KERNEL && axis < 3; axis++)
        function->block[axis] = take_u32(r, "a block's size");
    for (uint64_t count = take_number(r, BC_MAX_OPERANDS, "the number of parameters"); count; count--)
        bc_add_param(module, function, take_param(r));
    for (uint64_t count = take_number(r, BC_MAX_OPERANDS, "the number of results"); count; count--) {
        bc_param result = take_param(r);
        if (result.has_default) malformed(r, "a result", "has a default");
        BC_PUSH(module->arena, function->results, result);
    }
    for (uint32_t count = take_u32(r, "the number of values"); count; count--) take_value(r, &function->code);
    for (uint32_t count = take_u32(r, "the number of instructions"); count; count--)
        take_inst(r, &function->code);
}

static void take_functions(reader *r) {
    for (uint32_t count = take_u32(r, "the number of functions"); count; count--) take_function(r);
}

static void take_layout(reader *r, kvm_layout *layout, unsigned depth, uint32_t *parts_left) {
    const char *name = take_name(r);
    layout->name = name ? name : "";
    layout->offset = take_u32(r, "a layout's offset");
    layout->kind = (kvm_layout_kind)take_number(r, depth < KVM_MAX_LAYOUT_DEPTH ? KVM_LAYOUT_STRUCT : 0,
                                                "a layout's kind or depth");
    if (layout->kind == KVM_LAYOUT_SCALAR) {
        layout->scalar = (kvm_scalar)take_index(r, BC_SCALAR_LIMIT, "a layout's scalar");
        return;
    }
    layout->length = take_u32(r, "a layout's length");
    if (layout->kind == KVM_LAYOUT_ARRAY) layout->stride = take_u32(r, "a layout's stride");
    uint32_t count = bc_layout_part_count(layout);
    if (count > *parts_left || count > remaining(r)) malformed(r, "a layout", "has too many parts");
    *parts_left -= count;
    kvm_layout *parts = BC_NEW(r->module->arena, kvm_layout, count);
    layout->parts = parts;
    for (uint32_t k = 0; k < count; k++) take_layout(r, &parts[k], depth + 1, parts_left);
}

static void take_bindings(reader *r) {
    bc_module *module = r->module;
    for (uint32_t count = take_u32(r, "the number of bindings"); count; count--) {
        uint32_t owner = take_index(r, module->functions.count, "a binding's function");
        bc_function *kernel = &module->functions.at[owner];
        bc_param *param = &kernel->params.at[take_index(r, kernel->params.count, "a binding's parameter")];
        kvm_binding *binding = BC_NEW(module->arena, kvm_binding, 1);
        binding->resource = (kvm_resource)take_number(r, KVM_SAMPLED_IMAGE, "a binding's resource");
        binding->set = take_u32(r, "a binding's set");
        binding->binding = take_u32(r, "a binding's number");
        binding->is_packed = take_number(r, 1, "a binding's flags");
        take_layout(r, &binding->layout, 0, &(uint32_t){KVM_MAX_LAYOUT_PARTS});
        if (param->binding) malformed(r, "a binding", "is listed twice");
        if (kernel->kind != KVM_KERNEL || !bc_binding_is_valid(binding, param->type))
            malformed(r, "a binding's layout", "cannot be that of its parameter");
        param->binding = binding;
    }
}

static void take_adjoints(reader *r) {
    BC_EACH (bc_function, function, r->module->functions)
        function->adjoint = (uint32_t)take_number(r, r->module->functions.count, "a func's adjoint");
}

static bc_loc take_loc(reader *r, uint32_t *line) {
    bc_loc loc = {.file = (uint16_t)take_index(r, r->module->files.count, "a file's number")};
    uint32_t step = take_u32(r, "a line");
    loc.line = *line += step >> 1 ^ -(step & 1);
    loc.column = (uint16_t)take_number(r, UINT16_MAX, "a column");
    return loc;
}

static void take_lines(reader *r) {
    bc_module *module = r->module;
    for (uint64_t count = take_number(r, BC_MAX_FILES, "the number of files"); count; count--) {
        const char *name = take_text(r, "a file's name");
        BC_PUSH(module->arena, module->files, (bc_file){name, name});
    }
    uint32_t line = 0;
    BC_EACH (bc_function, function, module->functions) {
        function->loc = take_loc(r, &line);
        BC_EACH (bc_inst, inst, function->code.insts) inst->loc = take_loc(r, &line);
        function->end_loc = take_loc(r, &line);
    }
}

static void take_nothing(reader *r) {
    (void)r;
}

static bool is_optional(const void *tag) {
    return *(const char *)tag >= 'a' && *(const char *)tag <= 'z';
}

static void take_sections(reader *r) {
    static const struct {
        const char *tag;
        void (*take)(reader *r);
    } known[] = {{BC_TAG_TABLES, take_tables},     {BC_TAG_FUNCTIONS, take_functions},
                 {BC_TAG_BINDINGS, take_bindings}, {BC_TAG_ADJOINTS, take_adjoints},
                 {BC_TAG_LINES, take_lines},       {BC_TAG_END, take_nothing}};
    for (size_t next = 0; next < BC_COUNT(known);) {
        const uint8_t *tag = take_bytes(r, BC_TAG_SIZE, "the file");
        uint32_t size;
        memcpy(&size, take_bytes(r, sizeof size, "the file"), sizeof size);
        reader section = *r;
        take_bytes(r, size, "a section");
        section.end = r->at;

        size_t which = 0;
        while (which < BC_COUNT(known) && memcmp(tag, known[which].tag, BC_TAG_SIZE) != 0) which++;
        if (which == BC_COUNT(known)) {
            if (!is_optional(tag)) malformed(&section, "a required section", "is unknown");
            continue;
        }
        while (next < which && is_optional(known[next].tag)) next++;
        if (which != next++) malformed(&section, "a section", "is out of order");
        known[which].take(&section);
        if (remaining(&section)) malformed(&section, "a section", "has bytes left over");
    }
    if (remaining(r)) malformed(r, "the file", "goes on after its last section");
}

bool bc_looks_like_module(const void *bytes, size_t size) {
    const char *start = bytes;
    /* No UTF-8 text starts with the magic's first byte, but a PNG does. */
    if (size >= BC_MAGIC_SIZE && memcmp(start + 1, "PNG", 3) == 0) return false;
    return size &&
           (start[0] == BC_MAGIC[0] || (size >= BC_HEADER_SIZE && memcmp(start + 1, "KBC\1\0", 5) == 0));
}

static kvm_status check_header(const uint8_t *file, size_t size, uint32_t *version, kvm_error *error) {
    uint64_t checksum;
    if (!size) return bc_fail(error, KVM_ERROR_MODULE, "the module is empty");
    if (memcmp(file, BC_MAGIC, size < BC_MAGIC_SIZE ? size : BC_MAGIC_SIZE) != 0)
        return bc_fail(error, KVM_ERROR_MODULE,
                       "this is not a bytecode module: it does not start as a .kbc file does");
    if (size < BC_HEADER_SIZE)
        return bc_fail(error, KVM_ERROR_MODULE, "the module is cut short in its header");
    memcpy(version, file + BC_VERSION_OFFSET, sizeof *version);
    memcpy(&checksum, file + BC_CHECKSUM_OFFSET, sizeof checksum);
    if (*version == 0)
        return bc_fail(error, KVM_ERROR_MODULE, "the module is damaged: its format version is 0");
    if (*version > BC_FORMAT_VERSION) {
        bc_fail(error, KVM_ERROR_VERSION,
                "the module has format version %u, and this release reads up to version %d", *version,
                BC_FORMAT_VERSION);
        bc_hint(error, "use a newer release, or assemble the source again with this one");
        return KVM_ERROR_VERSION;
    }
    if (size > BC_MAX_MODULE_BYTES)
        return bc_fail(error, KVM_ERROR_MODULE, "the module is larger than the limit of 64 MiB");
    if (checksum != XXH3_64bits(file + BC_HEADER_SIZE, size - BC_HEADER_SIZE)) {
        bc_fail(error, KVM_ERROR_MODULE, "the module is damaged or cut short: its checksum does not match");
        bc_hint(error, "assemble it again, or copy it again as a binary file");
        return KVM_ERROR_MODULE;
    }
    return KVM_OK;
}

bc_module *bc_read(bc_arena *arena, const void *bytes, size_t size, kvm_error *error) {
    const uint8_t *file = bytes;
    bc_module *module = bc_module_new(arena);
    kvm_status status = check_header(file, size, &module->version, error);
    if (status != KVM_OK) bc_throw(arena, status);
    take_sections(&(reader){module, file, file + BC_HEADER_SIZE, file + size, error});
    if (bc_version_needed(module) > module->version)
        bc_throw(arena, bc_fail(error, KVM_ERROR_MODULE,
                                "the module is malformed: it uses more than its format version %u has",
                                module->version));
    return module;
}
