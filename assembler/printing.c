/* `print` and `assert`: a text, and the values for its fields. */
#include "assembler/expressions/expressions.h"
#include "bytecode/report.h"

/* Appends a vector whole, or one field and one value for each component. */
static void append_vector(asm_body *body, bc_buffer *text, bc_piece field, asm_operand value, bool splits,
                          asm_operands *values) {
    asm_type type = asm_type_of(body, &value);
    unsigned count = splits && !type.rank ? type.columns : 1;
    for (unsigned k = 0; k < count; k++) {
        bc_appendf(body->code->arena, text, "%s%.*s",
                   count == 1 ? ""
                   : k        ? ", "
                              : "[",
                   (int)field.length, field.text);
        asm_append_operand(body, values, count > 1 ? asm_scalar_at(body, value, k) : value);
    }
    bc_append(body->code->arena, text, "]", count > 1);
}

/* Appends the values, a matrix by its rows, and returns the text with a field for each. */
static const char *evaluate_fields(asm_body *body, const char *text, asm_node *list, bool splits_vectors,
                                   asm_operands *values) {
    bc_buffer expanded = {0};
    bc_arena *arena = body->code->arena;
    for (asm_node *item = list->first; item; item = item->next) {
        asm_operand value = asm_evaluate(body, item, (asm_preference){0});
        asm_type_literal(body, &value,
                         body->is_python ? asm_argument_scalar(&value.number, KVM_F32) : KVM_NO_TYPE);
        const char *start = text, *next = text;
        bc_piece field;
        while ((field = bc_next_piece(&next)).kind == BC_PIECE_TEXT) text = next;
        bc_append(arena, &expanded, start, (size_t)(text - start));
        if (field.kind != BC_PIECE_FIELD) { /* the verifier reports it */
            asm_append_operand(body, values, asm_scalar_at(body, value, 0));
            continue;
        }
        text = next;
        unsigned rows = asm_type_of(body, &value).rank ? 0 : value.rows;
        for (unsigned r = 0; r < (rows ? rows : 1); r++) {
            bc_appendf(arena, &expanded, "%s", !rows ? "" : r ? ", " : "[");
            append_vector(body, &expanded, field, asm_row(body, value, r), splits_vectors, values);
        }
        bc_append(arena, &expanded, "]", rows > 0);
    }
    bc_appendf(arena, &expanded, "%s", text);
    return expanded.at;
}

static asm_node *read_values(asm_body *body) {
    asm_node *list = asm_accept(&body->as->lexer, ',') ? asm_parse_list(body) : NULL;
    asm_expect_end(body->as);
    asm_check_taint(body);
    return list;
}

void asm_read_print(asm_body *body) {
    asm_context *as = body->as;
    asm_operands *values = &body->returned;
    int kind = as->lexer.token.kind;
    if (kind == '(' || kind == ASM_WORD || kind == ASM_NUMBER)
        asm_fail(as, as->lexer.token.span, "write: print \"x = {}\", x", "'print' starts with its text");
    const char *text = asm_read_string(as);
    asm_node *list = read_values(body);
    values->count = 0;
    if (list) text = evaluate_fields(body, text, list, false, values);
    asm_emit(body, BC_PRINT, NULL, 0, values->at, values->count)->text = text;
}

/* Without values, the text of an assert has no fields, so its doubled braces are halved here. */
static char *halve_braces(char *text) {
    char *out = text;
    for (const char *c = text; *c; c++) {
        *out++ = *c;
        c += (*c == '{' || *c == '}') && c[1] == *c;
    }
    *out = '\0';
    return text;
}

void asm_read_assert(asm_body *body, asm_operand condition) {
    asm_operands *operands = &body->returned;
    char *text = asm_accept(&body->as->lexer, ',') ? asm_read_string(body->as) : NULL;
    asm_node *list = read_values(body);
    /* Values that could trap, or have an effect, are evaluated only if the assertion fails. */
    bool branches = list && !list->is_plain;
    if (branches) {
        asm_operand fails = asm_op1(body, BC_NOT, condition);
        asm_flow(body, BC_IF, &fails);
    }
    operands->count = 0;
    asm_append_operand(body, operands, condition);
    const char *format = !text  ? ""
                         : list ? evaluate_fields(body, text, list, true, operands)
                                : halve_braces(text);
    bc_inst *check = asm_emit(body, BC_ASSERT, NULL, 0, operands->at, operands->count);
    check->text = format;
    check->aux = list && asm_token_is(body->first, "assert.index");
    if (branches) asm_flow(body, BC_END, NULL);
}
