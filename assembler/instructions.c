/* Instructions: a mnemonic and its operands. Those with a signature in ops.def need no code of their own. */
#include "assembler/expressions/expressions.h"
#include "assembler/library.h"

#include <string.h>

bool asm_is_instruction(bc_op op) {
    return bc_ops[op].mnemonic && op != BC_COPY && op != BC_SHARED && op != BC_LOCAL && op != BC_SWAP &&
           op != BC_ROW && !bc_op_is(op, BC_IS_FLOW | BC_IS_TEXT | BC_IS_LAUNCH);
}

void asm_index_mnemonics(asm_bodies *shared) {
    for (unsigned op = 0; op < BC_FIRST_LOWERED_OP; op++) {
        const char *mnemonic = op == BC_LAUNCH_THREADS  ? "launch"
                               : asm_is_instruction(op) ? bc_ops[op].mnemonic
                                                        : NULL;
        if (mnemonic) *bc_map_slot(shared->as->arena, &shared->mnemonics, mnemonic, strlen(mnemonic)) = op;
    }
}

/* `to.` and `bits.` are followed by a type. */
bc_op asm_find_op(const asm_body *body, asm_token word) {
    const uint32_t *op = bc_map_find(&body->shared->mnemonics, word.text, word.span.length);
    if (op) return *op;
    op = bc_map_find(&body->shared->mnemonics, word.text, asm_base_name(word).span.length);
    return op && (*op == BC_TO || *op == BC_BITS) ? *op : 0;
}

/* ---- Instruction or expression ---- */

static bool ends_operands(asm_token token) {
    return asm_ends_statement(token) || token.kind == ',';
}

/* Moves past one token with its sign and stated type, as in `-5:i64`. */
static void skip_lone_operand(asm_lexer *lexer) {
    if (!asm_accept(lexer, '-')) asm_accept(lexer, '+');
    asm_advance(lexer);
    if (asm_accept(lexer, ':')) asm_accept(lexer, ASM_WORD);
}

/* As in `round = round - 1` for an integer, which the instruction could not assign. */
static bool gives_float_to_integer(const asm_body *body, bc_op op, unsigned result_count) {
    if (result_count != 1 || body->target_count != 1 || body->targets->place) return false;
    bc_ref target = asm_find_register(body, body->targets->name);
    return bc_ops[op].types == BC_TYPES_FLOAT && target != BC_NONE &&
           bc_is_int(bc_scalar_of(body->code, target));
}

/* After a word that is a value and a mnemonic, `-1` is an operand only where the instruction is whole. */
static bool at_signed_operand(const asm_body *body, bc_op op, asm_lexer lexer) {
    asm_token after_sign = asm_peek(&lexer);
    const char *letters = asm_operand_letters(op);
    if (after_sign.kind != ASM_NUMBER &&
        (after_sign.kind != ASM_WORD || asm_find_register(body, after_sign) != BC_NONE))
        return false;
    skip_lone_operand(&lexer);
    if (op == BC_VEC || (letters && strlen(letters) > 1)) return lexer.token.kind == ',';
    return letters && *letters && ends_operands(lexer.token);
}

/* `round - 1` is spaced as a subtraction, so reading it as the instruction on -1 would be a silent surprise.
 */
static void refuse_spaced_as_operator(const asm_body *body, bc_op op, asm_token word, asm_lexer lexer) {
    asm_token sign = asm_advance(&lexer), operand = lexer.token;
    bool is_prefix = sign.text > word.text + word.span.length && operand.text == sign.text + 1;
    if (is_prefix || op == BC_VEC || strlen(asm_operand_letters(op)) > 1) return;
    asm_fail(body->as, word.span,
             bc_sprintf(body->as->arena,
                        "write (%.*s) %c %.*s for the value, or %.*s(%c%.*s) for the function",
                        ASM_QUOTE(word), sign.kind, ASM_QUOTE(operand), ASM_QUOTE(word), sign.kind,
                        ASM_QUOTE(operand)),
             "'%.*s' names both a value and an instruction here", ASM_QUOTE(word));
}

/* Whether what is next can only go on from a value, as in `min if c else 0`. A register may be named `if`. */
static bool at_word_operator(const asm_body *body, asm_lexer lexer) {
    asm_token word = lexer.token;
    if (*word.text == '%') return asm_find_register(body, word) == BC_NONE;
    if (!asm_peek_operator(&lexer) && !asm_token_is(word, "if")) return false;
    asm_token after = asm_peek(&lexer);
    return !ends_operands(after) && after.kind != '[' &&
           !(after.kind == '(' && asm_function_named(body, word));
}

bool asm_at_instruction(const asm_body *body, unsigned result_count) {
    asm_lexer lexer = body->as->lexer;
    asm_token word = asm_advance(&lexer), next = lexer.token;
    if (word.kind != ASM_WORD || body->is_python || next.kind == '(') return false;
    bc_op op = asm_find_op(body, word);
    /* `warp` is a value, but one without components. */
    bool is_value = asm_is_value(body, word) && !(word.span.length > 5 && !memcmp(word.text, "warp.", 5));
    if (ends_operands(next) || next.kind == ':') return op && !is_value;
    bool has_operands = (next.kind == ASM_WORD && !at_word_operator(body, lexer)) || next.kind == ASM_NUMBER;
    if (!op) return !is_value && has_operands;
    if (op == BC_CALL && has_operands && asm_function_named(body, next))
        return asm_has_plain_results(body, next, result_count);
    if (op == BC_CALL && has_operands) return false;
    if (op == BC_NOT && !is_value) {
        skip_lone_operand(&lexer);
        return ends_operands(lexer.token) && !(lexer.token.kind == ',' && result_count > 1);
    }
    if (!is_value)
        return has_operands || next.kind == ASM_WORD || next.kind == ASM_STRAY || next.kind == '-' ||
               next.kind == '+' || next.kind == '~';
    if (next.kind != '-' && next.kind != '+') return has_operands;
    if (!at_signed_operand(body, op, lexer) || gives_float_to_integer(body, op, result_count)) return false;
    refuse_spaced_as_operator(body, op, word, lexer);
    return true;
}

/* ---- Unknown mnemonics ---- */

static const char *foreign_hint(asm_token word) {
    static const char *const foreign[][2] = {
        {"elif", "write 'else if'"},
        {"elseif", "write 'else if'"},
        {"elsif", "write 'else if'"},
        {"mov", "write a copy as 'a = b'"},
        {"let", "the first assignment declares a register: write 'a = 1'"},
        {"var", "the first assignment declares a register: write 'a = 1'"},
        {"ret", "write 'return'"},
        {"goto", "there are no jumps: use if, loop, break and continue"},
        {"jmp", "there are no jumps: use if, loop, break and continue"},
        {"printf", "write: print \"x = {}\", x"},
        {"println", "write: print \"x = {}\", x"},
        {"__syncthreads", "write 'barrier'"},
        {"mad", "write 'fma'"},
        {"length", "write 'len' for an array, or 'length(v)' for a vector"},
        {"size", "write 'len'"},
        {"int", "convert with to.i32"},
        {"float", "convert with to.f32"},
        {"i32", "convert with to.i32"},
        {"u32", "convert with to.u32"},
        {"f32", "convert with to.f32"},
        {"f64", "convert with to.f64"},
    };
    for (size_t i = 0; i < BC_COUNT(foreign); i++)
        if (asm_token_is(word, foreign[i][0])) return foreign[i][1];
    return NULL;
}

static const char *mnemonic_hint(asm_body *body, asm_token word) {
    static const char *const others[] = {"to.i32", "to.u32",   "to.i64",   "to.u64", "to.f32",
                                         "to.f64", "bits.u32", "bits.f32", "launch", "while"};
    asm_context *as = body->as;
    const asm_symbol *symbol = asm_find_symbol(as, word.text, word.span.length);
    if (symbol && symbol->kind == ASM_SYMBOL_FUNCTION) {
        bool is_kernel =
            asm_is_in_module(symbol) && as->module->functions.at[symbol->index].kind == KVM_KERNEL;
        return bc_sprintf(as->arena, is_kernel ? "write 'launch %.*s(...) threads n'" : "write '%.*s(...)'",
                          ASM_QUOTE(word));
    }
    asm_token base = asm_base_name(word);
    if (asm_find_op(body, base))
        return bc_sprintf(as->arena, "write '%.*s': the operands give its type", ASM_QUOTE(base));
    if (asm_is_builtin(body, word) && !foreign_hint(word))
        return bc_sprintf(as->arena, "it is a function: write '%.*s(...)'", ASM_QUOTE(word));
    asm_guess guess = asm_start_guess(as, word.text, word.span.length);
    for (unsigned op = 0; op < BC_FIRST_LOWERED_OP; op++)
        if (op != BC_THEN && op != BC_ROW && op != BC_TO && op != BC_BITS && !bc_op_is(op, BC_IS_LAUNCH))
            asm_consider(&guess, bc_ops[op].mnemonic);
    for (size_t i = 0; i < BC_COUNT(others); i++) asm_consider(&guess, others[i]);
    return foreign_hint(word) ? foreign_hint(word) : asm_guess_hint(&guess, NULL);
}

static _Noreturn void fail_on_mnemonic(asm_body *body, asm_token word) {
    static const bc_op statements[] = {BC_SHARED, BC_LOCAL, BC_SWAP, BC_PRINT, BC_ASSERT, BC_IF};
    for (size_t i = 0; i < BC_COUNT(statements); i++)
        if (asm_token_is(word, bc_ops[statements[i]].mnemonic))
            asm_fail(body->as, word.span, "it starts a line of its own", "'%.*s' gives no result",
                     ASM_QUOTE(word));
    asm_fail(body->as, word.span, mnemonic_hint(body, word), "unknown instruction '%.*s'", ASM_QUOTE(word));
}

/* ---- Instructions with a signature ---- */

static void add_result(asm_instruction *inst, kvm_type type) {
    inst->results[inst->result_count++] = asm_type_from(type, 0);
}

/* Checks that what follows could follow an instruction, so that a count is never blamed for bad syntax. */
static void finish_operands(asm_body *body) {
    if (body->as->lexer.token.kind != ',') asm_expect_end(body->as);
}

static void read_counted_operands(asm_body *body, unsigned least, unsigned most, kvm_scalar wanted) {
    asm_context *as = body->as;
    asm_instruction *inst = &body->instruction;
    if (!asm_ends_statement(as->lexer.token)) asm_read_operands(body, &inst->operands, wanted);
    finish_operands(body);
    unsigned count = inst->operands.count;
    if (count < least || count > most) {
        const char *range = least == most ? "" : bc_sprintf(as->arena, "%u to ", least);
        const char *hint = count == most + 1 && !body->target_count &&
                                   body->first.text == inst->mnemonic.text &&
                                   *bc_ops[inst->op].signature == 'T'
                               ? bc_sprintf(as->arena, "the destination stands before '=': r = %.*s ...",
                                            ASM_QUOTE(inst->mnemonic))
                               : NULL;
        asm_fail(as, count > most ? inst->operands.at[most].span : inst->mnemonic.span, hint,
                 "'%.*s' takes %s%u operand%s, but has %u", ASM_QUOTE(inst->mnemonic), range, most,
                 most == 1 ? "" : "s", count);
    }
    asm_check_taint(body);
}

static void apply_signature(asm_body *body, kvm_scalar wanted, kvm_scalar named) {
    asm_instruction *inst = &body->instruction;
    const char *results = bc_ops[inst->op].signature, *letters = asm_operand_letters(inst->op);
    if (!asm_letter_follows_type(*results)) wanted = KVM_NO_TYPE;
    kvm_type type =
        bc_scalar_type(asm_type_literals_alike(body, inst->op, inst->operands.at, letters, wanted));
    for (unsigned k = 0; letters[k]; k++) {
        asm_operand *operand = &inst->operands.at[k];
        asm_type_literal(body, operand,
                         letters[k] == 'C' ? asm_count_scalar(&operand->number)
                                           : asm_letter_type(letters[k], type, named).scalar);
        unsigned components = asm_type_of(body, operand).columns;
        if (asm_letter_is_vector(letters[k]) && components > type.components)
            type.components = (uint8_t)components;
    }
    for (; *results != ':'; results++) add_result(inst, asm_letter_type(*results, type, named));
}

static void read_signature(asm_body *body, kvm_scalar wanted) {
    bc_op op = body->instruction.op;
    unsigned count = (unsigned)strlen(asm_operand_letters(op));
    read_counted_operands(body, count, count,
                          asm_letter_follows_type(*bc_ops[op].signature) ? wanted : KVM_NO_TYPE);
    apply_signature(body, wanted, KVM_NO_TYPE);
}

kvm_scalar asm_named_scalar(asm_context *as, bc_op op, asm_token mnemonic) {
    asm_token suffix = mnemonic;
    uint32_t skipped = (uint32_t)strlen(bc_ops[op].mnemonic) + 1;
    if (suffix.span.length < skipped)
        asm_fail(as, suffix.span, bc_sprintf(as->arena, "write %.*s.f32, for example", ASM_QUOTE(suffix)),
                 "'%.*s' needs a type", ASM_QUOTE(suffix));
    suffix.text += skipped;
    suffix.span.offset += skipped;
    suffix.span.length -= skipped;
    return asm_register_scalar(as, suffix);
}

static void read_conversion(asm_body *body) {
    asm_instruction *inst = &body->instruction;
    kvm_scalar named = asm_named_scalar(body->as, inst->op, inst->mnemonic);
    read_counted_operands(body, 1, 1, inst->op == BC_TO ? named : KVM_NO_TYPE);
    asm_operand *operand = inst->operands.at;
    if (inst->op == BC_BITS) {
        asm_type_literal(body, operand, asm_bits_scalar(&operand->number, named));
    } else if (operand->value == BC_NONE && !operand->number.type) {
        inst->op = BC_COPY;
        operand->value = bc_constant(body->code, named, asm_number_convert(&operand->number, named));
    }
    apply_signature(body, KVM_NO_TYPE, named);
    inst->names_result_type = true;
}

static void read_vec(asm_body *body, kvm_scalar wanted) {
    asm_instruction *inst = &body->instruction;
    read_counted_operands(body, 2, KVM_MAX_COMPONENTS, wanted);
    const char *letters = &"TTTT"[KVM_MAX_COMPONENTS - inst->operands.count];
    add_result(inst, bc_vector_type(asm_type_literals_alike(body, BC_VEC, inst->operands.at, letters, wanted),
                                    inst->operands.count));
}

/* ---- Arrays ---- */

asm_type asm_array_type(asm_body *body, const asm_operand *array, asm_token mnemonic) {
    asm_check_taint(body);
    asm_type type = asm_type_of(body, array);
    if (type.rank) return type;
    asm_fail(body->as, array->span, type.columns > 1 ? "write v[i] or v.x for a vector's component" : NULL,
             "'%.*s' needs an array, but '%s' is %s", ASM_QUOTE(mnemonic), asm_text_of(body->as, array->span),
             type.scalar ? asm_type_name(type).text : "a literal");
}

static void read_index(asm_body *body) {
    asm_node *node = asm_parse_expression(body);
    /* An offset belongs to its instruction. */
    if (node->kind == ASM_ARITHMETIC && node->child_count == 2 && node->last->kind == ASM_LEAF &&
        asm_operators[node->last->joiner].precedence == ASM_SUM)
        node->loc = body->loc;
    asm_operand index = asm_evaluate(body, node, (asm_preference){0});
    asm_type_literal(body, &index, asm_count_scalar(&index.number));
    asm_type type = asm_type_of(body, &index);
    bool is_vector = !type.rank && !type.rows && bc_is_int(type.scalar);
    for (unsigned k = 0; k < (is_vector ? type.columns : 1); k++)
        asm_append_operand(body, &body->instruction.operands,
                           is_vector ? asm_scalar_at(body, index, k) : index);
}

/* Reads `[row, column]` or `.z`, and returns that scalar's number from 1; or 0 for the whole element. */
static uint32_t read_component(asm_body *body, asm_type array) {
    asm_context *as = body->as;
    asm_token next = as->lexer.token;
    if (array.rows) {
        if (!asm_accept(&as->lexer, '['))
            asm_fail(as, body->instruction.mnemonic.span, "write 'm = a[i]', 'a[i] = m' or 'a[i] += m'",
                     "an instruction takes one scalar of a matrix, as in a[i][0, 1]");
        uint64_t row = asm_read_bits(as, KVM_U32);
        asm_expect(as, ',', "',' and the column");
        uint64_t column = asm_read_bits(as, KVM_U32);
        asm_expect(as, ']', "']'");
        if (row >= array.rows || column >= array.columns)
            asm_fail(as, asm_span_since(&as->lexer, next.span), NULL, "this is outside a matrix of %u by %u",
                     array.rows, array.columns);
        return (uint32_t)(1 + row * array.columns + column);
    }
    if (next.kind == '[')
        asm_fail(as, next.span, "write a[i, j]", "all indices stand in one pair of brackets");
    if (!asm_accept(&as->lexer, '.')) return 0;
    asm_token letter = asm_expect(as, ASM_WORD, "x, y, z or w");
    static const char *const letters[] = {"x", "y", "z", "w"};
    for (unsigned k = 0; k < KVM_MAX_COMPONENTS; k++)
        if (asm_token_is(letter, letters[k])) return k + 1;
    asm_fail(as, letter.span, "an instruction takes x, y, z or w; an expression takes several: a[i].xy",
             "unknown component '%.*s'", ASM_QUOTE(letter));
}

static asm_type read_element(asm_body *body) {
    asm_context *as = body->as;
    asm_instruction *inst = &body->instruction;
    asm_token name = as->lexer.token;
    if (name.kind != ASM_WORD || asm_peek(&as->lexer).kind != '[')
        asm_fail(as, name.span, "write 'v = load a[i]' and 'store a[i], v'",
                 "'%.*s' needs an array element, such as a[i]", ASM_QUOTE(inst->mnemonic));
    const asm_operand *array =
        asm_append_operand(body, &inst->operands, asm_value_named(body, asm_advance(&as->lexer)));
    asm_advance(&as->lexer);
    do read_index(body);
    while (asm_accept(&as->lexer, ','));
    asm_expect(as, ']', "',' or ']'");
    asm_type type = asm_array_type(body, array, inst->mnemonic);
    inst->aux = read_component(body, type);
    return type;
}

static void read_access(asm_body *body) {
    asm_instruction *inst = &body->instruction;
    asm_type array = read_element(body);
    kvm_type type = asm_access_type(asm_module_type(array), inst->aux);
    unsigned value_count = bc_access_value_count(inst->op);
    for (unsigned k = 0; k < value_count; k++) {
        asm_expect(body->as, ',', k + 1 < value_count ? "',' and the expected value" : "',' and the value");
        asm_operand value = asm_read_operand(body, type.scalar);
        asm_check_taint(body);
        asm_append_operand(body, &inst->operands,
                           asm_pass(body, value, asm_type_from(type, 0), false, "the value must be"));
    }
    finish_operands(body);
    if (inst->op != BC_STORE && inst->op != BC_ATOMIC_STORE) add_result(inst, type);
    inst->may_drop_results = value_count > 0;
}

uint32_t asm_dimension(asm_body *body, asm_operand dimension) {
    if (dimension.value != BC_NONE)
        asm_fail(body->as, dimension.span, NULL, "the dimension must be a literal or a constant");
    return (uint32_t)asm_fit(body->as, &dimension.number, KVM_U32, dimension.span);
}

static void read_len(asm_body *body) {
    asm_instruction *inst = &body->instruction;
    read_counted_operands(body, 1, 2, KVM_NO_TYPE);
    asm_array_type(body, inst->operands.at, inst->mnemonic);
    if (inst->operands.count == 2) inst->aux = asm_dimension(body, inst->operands.at[--inst->operands.count]);
    add_result(inst, bc_scalar_type(KVM_U32));
}

static asm_operand as_size(asm_body *body, asm_operand size) {
    return asm_pass(body, size, (asm_type){.scalar = KVM_U32, .columns = 1}, false, "a size must be");
}

void asm_read_sized_array(asm_body *body) {
    asm_instruction *inst = &body->instruction;
    asm_type type = asm_read_array_element(body->as);
    inst->operands.count = 0;
    asm_read_operands(body, &inst->operands, KVM_U32);
    asm_expect(body->as, ']', "',' or ']'");
    if (inst->operands.count > KVM_MAX_RANK)
        asm_fail(body->as, inst->operands.at[KVM_MAX_RANK].span, NULL, "an array has at most %d dimensions",
                 KVM_MAX_RANK);
    asm_check_taint(body);
    for (unsigned k = 0; k < inst->operands.count; k++)
        inst->operands.at[k] = as_size(body, inst->operands.at[k]);
    type.rank = (uint8_t)inst->operands.count;
    type.access = KVM_INOUT;
    inst->results[0] = type;
    inst->result_count = 1;
    inst->names_result_type = true;
}

/* A matrix is given whole, or row by row. */
static void read_fill(asm_body *body) {
    asm_instruction *inst = &body->instruction;
    const asm_operand *array = asm_append_operand(body, &inst->operands, asm_read_operand(body, KVM_NO_TYPE));
    asm_type type = asm_element_of(asm_array_type(body, array, inst->mnemonic));
    asm_expect(body->as, ',', "',' and the value");
    asm_node *values = asm_parse_list(body);
    finish_operands(body);
    asm_check_taint(body);
    if (values->child_count == type.rows)
        type.rows = 0;
    else if (values->child_count > 1)
        asm_fail(body->as, values->first->next->span, NULL, "'fill' takes 2 operands, but has %u",
                 1 + values->child_count);
    for (asm_node *item = values->first; item; item = item->next) {
        asm_operand value = asm_evaluate(body, item, asm_prefer_only(type.scalar));
        asm_append_rows(body, &inst->operands, asm_pass(body, value, type, false, "the value must be"),
                        type.rows);
    }
}

static void read_copy(asm_body *body) {
    asm_instruction *inst = &body->instruction;
    read_counted_operands(body, 2, 2, KVM_NO_TYPE);
    asm_type_literal(body, &inst->operands.at[1],
                     asm_array_type(body, inst->operands.at, inst->mnemonic).scalar);
}

/* ---- Calls and launches ---- */

static void read_call(asm_body *body) {
    asm_instruction *inst = &body->instruction;
    inst->mnemonic = body->as->lexer.token;
    asm_node *call = asm_parse_call(body);
    finish_operands(body);
    inst->aux = asm_pass_arguments(body, call, false, &inst->operands);
    BC_EACH (const bc_param, result, body->as->module->functions.at[inst->aux].results)
        inst->results[inst->result_count++] =
            asm_type_from(result->type, result->type.rank ? result->rows : 0);
    inst->may_drop_results = true;
}

static void read_launch(asm_body *body) {
    asm_context *as = body->as;
    asm_instruction *inst = &body->instruction;
    asm_node *call = asm_parse_call(body);
    while (!asm_accept_word(&as->lexer, bc_ops[inst->op].mnemonic))
        if (inst->op++ == BC_LAUNCH_COVER)
            asm_unexpected(as, "'threads', 'blocks' or 'cover', and the size of the launch");
    asm_node *sizes = asm_parse_list(body), *size = sizes->first;
    finish_operands(body);
    if (sizes->child_count > 3)
        asm_fail(as, size->next->next->next->span, NULL, "a launch has at most 3 sizes");
    inst->aux = asm_pass_arguments(body, call, true, &inst->operands);
    for (unsigned k = 0; k < 3; k++, size = size ? size->next : NULL)
        inst->operands.at[inst->operands.count++] =
            as_size(body, size ? asm_evaluate(body, size, asm_prefer_only(KVM_U32)) : asm_integer(body, 1));
}

void asm_read_instruction(asm_body *body, kvm_scalar wanted) {
    asm_instruction *inst = &body->instruction;
    inst->mnemonic = body->as->lexer.token;
    inst->op = asm_find_op(body, inst->mnemonic);
    if (!inst->op) fail_on_mnemonic(body, inst->mnemonic);
    inst->aux = inst->operands.count = inst->result_count = 0;
    inst->may_drop_results = inst->names_result_type = false;
    asm_advance(&body->as->lexer);
    if (bc_op_is(inst->op, BC_IS_ACCESS)) {
        read_access(body);
        return;
    }
    switch ((unsigned)inst->op) {
    case BC_TO:
    case BC_BITS: read_conversion(body); break;
    case BC_VEC: read_vec(body, wanted); break;
    case BC_LEN: read_len(body); break;
    case BC_ALLOC: asm_read_sized_array(body); break;
    case BC_FILL: read_fill(body); break;
    case BC_COPY_ARRAY: read_copy(body); break;
    case BC_CALL: read_call(body); break;
    case BC_LAUNCH_THREADS: read_launch(body); break;
    default: read_signature(body, wanted);
    }
}
