/* A module as text. It states a type only where typing.h would infer another. */
#include "assembler/folding.h"
#include "assembler/syntax.h"
#include "assembler/typing.h"

#include <inttypes.h>
#include <string.h>

enum { TABLE_LINE_WIDTH = 100 };

typedef struct writer {
    bc_arena *out_arena, *arena;
    bc_buffer *out;
    const bc_module *module;
    bc_map tables; /* 1 for the name of each */

    bc_arena *scratch; /* for one function, as is all that follows */
    const bc_function *function;
    const bc_code *code;
    const char **names; /* of each register, once its first assignment has been written */
    asm_folding folding;
    bc_map visible; /* 1 for the name of each register in scope */
    uint32_t unnamed_count;
    BC_LIST(const bc_inst *) blocks;
} writer;

static void put(writer *w, const char *text) {
    bc_append(w->out_arena, w->out, text, strlen(text));
}

#define PUTF(w, ...) bc_appendf((w)->out_arena, (w)->out, __VA_ARGS__)

static void put_literal(writer *w, kvm_scalar type, uint64_t bits) {
    asm_append_literal(w->out_arena, w->out, type, bits);
}

static void put_type(writer *w, kvm_type type, unsigned rows, bool with_access) {
    if (type.rank && with_access) PUTF(w, "%s ", bc_access_name(type.access));
    put(w, bc_matrix_type_name(type, rows).text);
}

static void put_element_type(writer *w, kvm_type array, unsigned rows) {
    asm_type element = asm_type_from(array, rows);
    element.rank = 0;
    put(w, asm_type_name(element).text);
}

static unsigned rows_of(const writer *w, bc_ref ref) {
    return bc_type_of(w->code, ref).rank ? bc_rows_of(w->module, w->code, ref) : 0;
}

static void put_string(writer *w, const char *text, bool double_braces) {
    static const char special[] = "\n\t\r\"\\", escapes[] = "ntr\"\\";
    put(w, "\"");
    for (; *text; text++) {
        const char *escape = strchr(special, *text);
        if (escape)
            PUTF(w, "\\%c", escapes[escape - special]);
        else if ((unsigned char)*text < ' ' || *text == 0x7f)
            PUTF(w, "\\x%02x", (unsigned)*text);
        else
            bc_append(w->out_arena, w->out, text, 1);
        if (double_braces && (*text == '{' || *text == '}')) bc_append(w->out_arena, w->out, text, 1);
    }
    put(w, "\"");
}

/* ---- Names ---- */

static uint32_t lookup(const bc_map *map, const char *name) {
    const uint32_t *slot = bc_map_find(map, name, strlen(name));
    return slot ? *slot : 0;
}

static void mark(bc_arena *arena, bc_map *map, const char *name, uint32_t number) {
    *bc_map_slot(arena, map, name, strlen(name)) = number;
}

static bool is_free(const writer *w, const char *name) {
    return bc_is_identifier(name) && !asm_is_reserved(name, strlen(name)) && !lookup(&w->tables, name) &&
           !lookup(&w->visible, name);
}

static void name_register(writer *w, bc_ref ref) {
    const char *name = w->code->values.at[ref].name;
    if (is_free(w, name))
        mark(w->scratch, &w->visible, name, 1);
    else
        name = bc_sprintf(w->scratch, "%%%u", w->unnamed_count++);
    w->names[ref] = name;
}

/* ---- Operands ---- */

static asm_number_kind literal_kind(kvm_scalar type) {
    return type == KVM_BOOL ? ASM_BOOL : bc_is_float(type) ? ASM_FLOAT : ASM_INTEGER;
}

static void put_component(writer *w, uint32_t part) {
    if (part) PUTF(w, ".%c", "xyzw"[part - 1]);
}

/* `implied` is the type that a literal would get here. */
static void put_value(writer *w, bc_ref ref, kvm_scalar implied) {
    const bc_value *value = &w->code->values.at[ref];
    if (value->kind == BC_CONSTANT) {
        put_literal(w, value->type.scalar, value->bits);
        if (value->type.scalar != implied) PUTF(w, ":%s", bc_scalar_name(value->type.scalar));
        return;
    }
    put(w, value->kind == BC_TABLE     ? w->module->tables.at[value->bits].name
           : value->kind == BC_BUILTIN ? bc_builtin_names[value->bits]
                                       : w->names[bc_whole(w->code, ref)]);
    put_component(w, value->component);
}

/* For operands whose place gives them their type. */
static void put_values(writer *w, const bc_ref *refs, unsigned count) {
    for (unsigned k = 0; k < count; k++) {
        if (k) put(w, ", ");
        put_value(w, refs[k], bc_scalar_of(w->code, refs[k]));
    }
}

static void put_count(writer *w, bc_ref ref) {
    const bc_value *value = &w->code->values.at[ref];
    kvm_scalar type = value->type.scalar;
    bool negative = bc_is_signed(type) && value->bits >> (bc_is_64(type) ? 63 : 31);
    uint64_t magnitude = !negative        ? value->bits
                         : bc_is_64(type) ? 0 - value->bits
                                          : (uint32_t)(0 - value->bits);
    put_value(
        w, ref,
        asm_count_scalar(&(asm_number){.kind = ASM_INTEGER, .negative = negative, .digits = magnitude}));
}

/* ---- Instructions ---- */

static const char *letters_of(const bc_inst *inst) {
    if (inst->op == BC_VEC || inst->op == BC_FOR) return &"TTTT"[KVM_MAX_COMPONENTS - inst->src_count];
    return asm_operand_letters(inst->op);
}

static bool result_follows_type(const bc_inst *inst) {
    return inst->op == BC_VEC || inst->op == BC_FOR || asm_letter_follows_type(*bc_ops[inst->op].signature);
}

/* The instruction's type as the assembler would infer it from the operands alone. */
static kvm_type inferred_type(const writer *w, const bc_inst *inst) {
    const char *letters = letters_of(inst);
    kvm_type type = bc_scalar_type(KVM_NO_TYPE);
    kvm_scalar of_literals = KVM_NO_TYPE;
    for (unsigned k = 0; letters[k]; k++) {
        kvm_type operand = bc_type_of(w->code, inst->src[k]);
        if (asm_letter_is_vector(letters[k]) && operand.components > type.components)
            type.components = operand.components;
        if (letters[k] != 'T') continue;
        if (bc_is_constant(w->code, inst->src[k]))
            of_literals = asm_default_scalar(inst->op, literal_kind(operand.scalar));
        else
            type.scalar = operand.scalar;
    }
    if (!type.scalar) type.scalar = of_literals;
    return type;
}

static kvm_type inferred_result(const writer *w, const bc_inst *inst, unsigned k) {
    kvm_type actual = bc_type_of(w->code, inst->dst[k]);
    if (inst->op == BC_CALL) return w->module->functions.at[inst->aux].results.at[k].type;
    if (inst->op == BC_COPY && actual.rank) return bc_type_of(w->code, inst->src[0]);
    if (inst->op == BC_ROW) actual.access = bc_type_of(w->code, inst->src[0]).access;
    if (inst->op == BC_ROW) return actual;
    if (bc_op_is(inst->op, BC_IS_ACCESS))
        return asm_access_type(bc_type_of(w->code, inst->src[0]), inst->aux);
    if (inst->op == BC_VEC || inst->op == BC_FOR)
        return bc_vector_type(inferred_type(w, inst).scalar, actual.components);
    if (letters_of(inst))
        return asm_letter_type(bc_ops[inst->op].signature[k], inferred_type(w, inst), actual.scalar);
    if (actual.rank) actual.access = KVM_INOUT;
    return actual;
}

static void put_destinations(writer *w, const bc_inst *inst) {
    for (unsigned k = 0; k < inst->dst_count; k++) {
        bc_ref ref = inst->dst[k];
        bool is_new = !w->names[bc_whole(w->code, ref)];
        if (is_new) name_register(w, ref);
        if (k) put(w, ", ");
        put_value(w, ref, KVM_NO_TYPE);
        kvm_type type = bc_type_of(w->code, ref), inferred = inferred_result(w, inst, k);
        if (!is_new || (bc_same_shape(type, inferred) && type.access == inferred.access)) continue;
        put(w, ": ");
        put_type(w, type, rows_of(w, ref), true);
    }
}

static void put_signature_operands(writer *w, const bc_inst *inst) {
    const char *letters = letters_of(inst);
    bool is_conversion = inst->op == BC_TO || inst->op == BC_BITS;
    for (unsigned k = 0; letters[k]; k++) {
        bc_ref ref = inst->src[k];
        kvm_scalar implied = bc_scalar_of(w->code, ref);
        if (letters[k] == 'T' && !result_follows_type(inst))
            implied = is_conversion ? KVM_NO_TYPE : inferred_type(w, inst).scalar;
        put(w, k ? ", " : inst->op == BC_COPY ? "" : " ");
        if (letters[k] == 'C')
            put_count(w, ref);
        else
            put_value(w, ref, implied);
    }
}

static void put_access(writer *w, const bc_inst *inst) {
    unsigned rank = bc_type_of(w->code, inst->src[0]).rank;
    put(w, " ");
    put_value(w, inst->src[0], KVM_NO_TYPE);
    for (unsigned k = 1; k <= rank; k++) {
        const bc_inst *offset = asm_maker_of(&w->folding, inst, inst->src[k]);
        put(w, k == 1 ? "[" : ", ");
        put_count(w, offset ? offset->src[0] : inst->src[k]);
        if (!offset) continue;
        put(w, offset->op == BC_ADD ? " + " : " - ");
        put_values(w, &offset->src[1], 1);
    }
    put(w, "]");
    asm_type array = asm_type_from(bc_type_of(w->code, inst->src[0]), rows_of(w, inst->src[0]));
    if (array.rows)
        PUTF(w, "[%u, %u]", (inst->aux - 1) / array.columns, (inst->aux - 1) % array.columns);
    else
        put_component(w, inst->aux);
    if (inst->src_count > rank + 1) put(w, ", ");
    put_values(w, inst->src + rank + 1, inst->src_count - rank - 1);
}

static void put_sized_array(writer *w, const bc_inst *inst) {
    put_element_type(w, bc_type_of(w->code, inst->dst[0]), rows_of(w, inst->dst[0]));
    put(w, "[");
    put_values(w, inst->src, inst->src_count);
    put(w, "]");
}

static void put_arguments(writer *w, const bc_inst *inst, unsigned count) {
    PUTF(w, " %s(", w->module->functions.at[inst->aux].name);
    put_values(w, inst->src, count);
    put(w, ")");
}

static bool is_one(const writer *w, bc_ref ref) {
    return bc_is_constant(w->code, ref) && w->code->values.at[ref].bits == 1;
}

static void put_launch(writer *w, const bc_inst *inst) {
    unsigned first_size = inst->src_count - 3U, axes = 3;
    while (axes > 1 && is_one(w, inst->src[first_size + axes - 1])) axes--;
    put(w, "launch");
    put_arguments(w, inst, first_size);
    PUTF(w, " %s ", bc_ops[inst->op].mnemonic);
    put_values(w, inst->src + first_size, axes);
}

/* What stands to the right of `=`. */
static void put_instruction(writer *w, const bc_inst *inst) {
    if (inst->op == BC_ROW) {
        put_value(w, inst->src[0], KVM_NO_TYPE);
        put(w, "[");
        put_count(w, inst->src[1]);
        put(w, "]");
        return;
    }
    put(w, bc_ops[inst->op].mnemonic);
    if (inst->op == BC_TO || inst->op == BC_BITS)
        PUTF(w, ".%s", bc_scalar_name(bc_scalar_of(w->code, inst->dst[0])));
    if (letters_of(inst)) {
        put_signature_operands(w, inst);
    } else if (bc_op_is(inst->op, BC_IS_ACCESS)) {
        put_access(w, inst);
    } else if (inst->op == BC_CALL) {
        put_arguments(w, inst, inst->src_count);
    } else if (inst->op == BC_ALLOC) {
        put(w, " ");
        put_sized_array(w, inst);
    } else {
        put(w, " ");
        put_values(w, inst->op == BC_SWAP ? inst->dst : inst->src, inst->src_count);
        if (inst->op == BC_LEN && inst->aux) PUTF(w, ", %u", inst->aux);
    }
}

static void put_condition(writer *w, const bc_inst *user) {
    bc_ref condition = user->src[user->op == BC_ASSERT ? 0 : user->src_count - 1];
    const bc_inst *maker = asm_maker_of(&w->folding, user, condition);
    if (maker && maker->op == BC_COPY) put(w, "to.bool ");
    if (maker)
        put_instruction(w, maker);
    else
        put_value(w, condition, KVM_BOOL);
}

/* ---- Statements ---- */

static void indent(writer *w, int change) {
    PUTF(w, "%*s", 4 * ((int)w->blocks.count + 1 + change), "");
}

static void put_for(writer *w, const bc_inst *inst) {
    const bc_value *step = &w->code->values.at[inst->src[2]];
    kvm_scalar type = step->type.scalar;
    /* A negative step that traps must not read as one that counts down. */
    bool traps = !inst->aux && step->kind == BC_CONSTANT && bc_is_signed(type) &&
                 step->bits >> (bc_is_64(type) ? 63 : 31);
    put(w, "for ");
    put_destinations(w, inst);
    put(w, " in ");
    put_values(w, inst->src, inst->aux || traps || is_one(w, inst->src[2]) ? 2 : 3);
    if (inst->aux) PUTF(w, ", -%" PRIu64, step->bits);
    if (traps) put(w, ", 0");
}

static void put_jump(writer *w, const bc_inst *inst) {
    unsigned values = inst->src_count - asm_has_condition(w->function, inst);
    PUTF(w, "%s%s", bc_ops[inst->op].mnemonic, values ? " " : "");
    put_values(w, inst->src, values);
    if (values == inst->src_count) return;
    put(w, " if ");
    put_condition(w, inst);
}

/* The text, and the values for its fields from operand `first` on. */
static void put_fields(writer *w, const bc_inst *inst, unsigned first) {
    put_string(w, inst->text, inst->op == BC_ASSERT && inst->src_count == first);
    for (unsigned k = first; k < inst->src_count; k++) {
        put(w, ", ");
        put_value(w, inst->src[k],
                  asm_default_scalar(BC_PRINT, literal_kind(bc_scalar_of(w->code, inst->src[k]))));
    }
}

static void put_statement(writer *w, const bc_inst *inst) {
    switch (inst->op) {
    case BC_IF:
    case BC_THEN:
    case BC_ASSERT:
        PUTF(w, "%s%s ", bc_ops[inst->op == BC_THEN ? BC_ELSE_IF : inst->op].mnemonic,
             inst->aux ? ".index" : "");
        put_condition(w, inst);
        if (inst->op != BC_ASSERT || !*inst->text) break;
        put(w, ", ");
        put_fields(w, inst, 1);
        break;
    case BC_FOR: put_for(w, inst); break;
    case BC_BREAK:
    case BC_CONTINUE:
    case BC_RETURN: put_jump(w, inst); break;
    case BC_PRINT:
        put(w, "print ");
        put_fields(w, inst, 0);
        break;
    case BC_SHARED:
    case BC_LOCAL:
        name_register(w, inst->dst[0]);
        PUTF(w, "%s %s: ", bc_ops[inst->op].mnemonic, w->names[inst->dst[0]]);
        put_sized_array(w, inst);
        break;
    case BC_LAUNCH_THREADS:
    case BC_LAUNCH_BLOCKS:
    case BC_LAUNCH_COVER: put_launch(w, inst); break;
    default:
        if (inst->dst_count && inst->op != BC_SWAP) {
            put_destinations(w, inst);
            put(w, " = ");
        }
        put_instruction(w, inst);
    }
}

static void close_block(writer *w) {
    const bc_inst *start = w->blocks.at[--w->blocks.count];
    if (start->op != BC_FOR) return;
    mark(w->scratch, &w->visible, w->names[start->dst[0]], 0);
    w->names[start->dst[0]] = NULL;
}

static void put_code(writer *w) {
    bool in_while = false;
    for (uint32_t at = 0; at < w->code->insts.count; at++) {
        const bc_inst *inst = &w->code->insts.at[at];
        if (w->folding.is_folded[at]) {
            in_while |= inst->op == BC_LOOP;
            continue;
        }
        if (inst->op == BC_END) close_block(w);
        indent(w, inst->op == BC_ELSE || inst->op == BC_THEN ? -1 : 0);
        if (in_while) {
            put(w, "while ");
            put_condition(w, inst - 1);
        } else {
            put_statement(w, inst);
        }
        put(w, "\n");
        if (in_while || inst->op == BC_IF || inst->op == BC_LOOP || inst->op == BC_FOR)
            BC_PUSH(w->scratch, w->blocks, inst);
        in_while = false;
    }
}

/* ---- Declarations ---- */

static void put_param(writer *w, const bc_param *param, bc_ref ref) {
    name_register(w, ref);
    PUTF(w, "%s: ", w->names[ref]);
    put_type(w, param->type, param->rows, true);
    const char *name = w->names[ref];
    for (unsigned r = 0; r < param->rows && !param->type.rank; r++)
        w->names[w->code->params.at[param - w->function->params.at + r]] =
            bc_sprintf(w->scratch, "%s[%u]", name, r);
    for (unsigned k = 0; param->has_default && !param->type.rank && k < param->type.components; k++) {
        put(w, k ? ", " : param->type.components > 1 ? " = vec " : " = ");
        put_literal(w, param->type.scalar, param->default_bits[k]);
    }
}

static void put_results(writer *w, const bc_function *function) {
    bool is_list = function->results.count > 1 || function->results.at[0].name;
    put(w, is_list ? " -> (" : " -> ");
    BC_EACH (const bc_param, result, function->results) {
        if (result > function->results.at) put(w, ", ");
        if (result->name) PUTF(w, "%s: ", result->name);
        put_type(w, result->type, result->rows, result->type.access != KVM_INOUT);
        result += bc_param_width(result) - 1;
    }
    if (is_list) put(w, ")");
}

static void put_header(writer *w, const bc_function *function) {
    PUTF(w, "%s %s(", function->kind == KVM_HOST ? "host" : bc_function_kind_name(function->kind),
         function->name);
    for (uint32_t k = 0; k < function->params.count; k += bc_param_width(&function->params.at[k])) {
        if (k) put(w, ", ");
        put_param(w, &function->params.at[k], function->code.params.at[k]);
    }
    put(w, ")");
    if (function->results.count) put_results(w, function);
    unsigned axes = function->kind != KVM_KERNEL ? 0
                    : function->block[2] > 1     ? 3
                    : function->block[1] > 1     ? 2
                                                 : 1;
    for (unsigned k = 0; k < axes; k++) PUTF(w, "%s%u", k ? ", " : " block ", function->block[k]);
    put(w, function->fast ? " fast\n" : "\n");
}

static void put_function(const writer *outer, const bc_function *function) {
    writer w = *outer;
    w.scratch = bc_arena_child(w.arena);
    w.function = function;
    w.code = &function->code;
    w.names = BC_NEW(w.scratch, const char *, w.code->values.count);
    asm_fold(w.scratch, function, &w.folding);
    put_header(&w, w.function);
    if (function->adjoint) PUTF(&w, "    adjoint %s\n", w.module->functions.at[function->adjoint - 1].name);
    put_code(&w);
    put(&w, "end\n");
    bc_arena_free(w.scratch);
}

static void put_table(writer *w, const bc_table *table) {
    kvm_scalar type = table->type.scalar;
    size_t line_start = w->out->count, size = bc_scalar_size(type);
    PUTF(w, "const %s: ", table->name);
    put_element_type(w, table->type, table->rows);
    for (unsigned k = 0; k < table->type.rank; k++) PUTF(w, "%s%u", k ? ", " : "[", table->shape[k]);
    put(w, "] =");
    for (size_t at = 0; at < table->size; at += size) {
        bool wraps =
            at && at % bc_element_size(table->type) == 0 && w->out->count - line_start > TABLE_LINE_WIDTH;
        if (wraps) line_start = w->out->count;
        put(w, wraps ? ",\n    " : at ? ", " : " ");
        put_literal(w, type, asm_load_bits((const char *)table->data + at, type));
    }
    put(w, "\n");
}

void asm_disassemble(bc_arena *arena, const bc_module *module, bc_buffer *out) {
    writer w = {.out_arena = arena, .arena = bc_arena_child(arena), .out = out, .module = module};
    BC_EACH (const bc_table, table, module->tables) {
        mark(w.arena, &w.tables, table->name, 1);
        put_table(&w, table);
    }
    for (uint32_t i = 0; i < module->functions.count; i++) {
        if (i || module->tables.count) put(&w, "\n");
        put_function(&w, &module->functions.at[i]);
    }
    if (!module->functions.count && !module->tables.count)
        put(&w, "const EMPTY = true ; a source must define something\n");
    bc_arena_free(w.arena);
}
