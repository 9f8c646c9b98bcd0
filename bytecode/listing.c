#include "bytecode/listing.h"

static void list_value(bc_arena *arena, const bc_code *code, bc_ref ref, bc_buffer *out) {
    const bc_value *value = &code->values.at[ref];
    if (value->name || value->kind == BC_CONSTANT)
        bc_appendf(arena, out, "%s", bc_value_name(code, ref).text);
    if (value->kind == BC_CONSTANT && value->type.scalar != KVM_BOOL)
        bc_appendf(arena, out, ":%s", bc_type_name(value->type).text);
    if (value->kind != BC_CONSTANT && value->kind != BC_BUILTIN) bc_appendf(arena, out, "%%%u", ref);
}

static void list_values(bc_arena *arena, const bc_code *code, const bc_ref *refs, unsigned count, bool typed,
                        bc_buffer *out) {
    for (unsigned k = 0; k < count; k++) {
        if (k) bc_append(arena, out, ", ", 2);
        list_value(arena, code, refs[k], out);
        if (typed) bc_appendf(arena, out, ": %s", bc_type_name(bc_type_of(code, refs[k])).text);
    }
}

/* A user's text must not start a line of its own, or steer a terminal. */
static void list_text(bc_arena *arena, const char *text, bc_buffer *out) {
    bc_append(arena, out, " \"", 2);
    for (const char *c = text; *c; c++)
        bc_appendf(arena, out, (unsigned char)*c < ' ' || *c == '"' || *c == 0x7f ? "\\x%02x" : "%c", *c);
    bc_append(arena, out, "\"", 1);
}

void bc_list_code(bc_arena *arena, const bc_code *code, bc_buffer *out) {
    bc_appendf(arena, out, "; parameters: ");
    list_values(arena, code, code->params.at, code->params.count, true, out);
    bc_appendf(arena, out, "\n;    #  line\n");
    int depth = 0;
    for (uint32_t i = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        bc_op op = inst->op;
        bool between_arms = op == BC_ELSE || op == BC_ELSE_IF || op == BC_THEN;
        depth -= op == BC_END;
        bc_appendf(arena, out, "%6u %5u  %*s", i, inst->loc.line, 4 * (depth - between_arms), "");
        list_values(arena, code, inst->dst, inst->dst_count, true, out);
        bc_appendf(arena, out, "%s%s%s", inst->dst_count ? " = " : "", bc_ops[op].mnemonic,
                   op != BC_COPY && inst->src_count ? " " : "");
        list_values(arena, code, inst->src, inst->src_count, false, out);
        if (inst->aux) bc_appendf(arena, out, " #%u", inst->aux);
        if (inst->text) list_text(arena, inst->text, out);
        bc_append(arena, out, "\n", 1);
        depth += op == BC_IF || op == BC_LOOP || op == BC_FOR;
    }
}
