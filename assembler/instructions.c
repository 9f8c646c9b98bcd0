/* Instructions: a mnemonic and its operands. Those with a signature in ops.def need no code of their own. */
#include "assembler/body.h"
#include "assembler/library.h"
#include "assembler/typing.h"

#include <string.h>

/* The others are read as statements, or have no mnemonic of their own. */
static bool is_instruction(bc_op op) {
    return bc_ops[op].mnemonic && op != BC_COPY && op != BC_SHARED && op != BC_LOCAL && op != BC_SWAP &&
           !bc_op_is(op, BC_IS_FLOW | BC_IS_TEXT | BC_IS_LAUNCH);
}

void asm_index_mnemonics(asm_body *body) {
    for (unsigned op = 0; op < BC_FIRST_LOWERED_OP; op++) {
        const char *mnemonic = op == BC_LAUNCH_THREADS ? "launch"
                               : is_instruction(op)    ? bc_ops[op].mnemonic
                                                       : NULL;
        if (mnemonic) *bc_map_slot(body->as->arena, &body->mnemonics, mnemonic, strlen(mnemonic)) = op;
    }
}

/* Returns 0 for an unknown mnemonic. `to.` and `bits.` are followed by a type. */
static bc_op find_op(const asm_body *body, asm_token word) {
    const uint32_t *op = bc_map_find(&body->mnemonics, word.text, word.span.length);
    if (op) return *op;
    const char *dot = memchr(word.text, '.', word.span.length);
    op = dot ? bc_map_find(&body->mnemonics, word.text, (size_t)(dot - word.text)) : NULL;
    return op && (*op == BC_TO || *op == BC_BITS) ? *op : 0;
}

bool asm_at_instruction(const asm_body *body) {
    asm_token word = body->as->lexer.token;
    if (word.kind != ASM_WORD) return false;
    asm_token next = asm_peek(&body->as->lexer);
    bc_op op = find_op(body, word);
    if (asm_ends_statement(next) || next.kind == ',' || next.kind == ':')
        return op == BC_WARP_ACTIVE || (op && !asm_is_value(body, word));
    if (op) return true;
    /* `warp` is a value, but one without components. */
    if (asm_is_value(body, word)) return word.span.length > 5 && !memcmp(word.text, "warp.", 5);
    return next.kind == ASM_WORD || next.kind == ASM_NUMBER || next.kind == '(' ||
           memchr(word.text, '.', word.span.length);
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
        {"length", "write 'len'"},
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
        bool is_kernel = as->module->functions.at[symbol->index].kind == KVM_KERNEL;
        return bc_sprintf(as->arena,
                          is_kernel ? "write 'launch %.*s(...) threads n'" : "write 'call %.*s(...)'",
                          ASM_QUOTE(word));
    }
    const char *dot = memchr(word.text, '.', word.span.length);
    if (dot && bc_map_find(&body->mnemonics, word.text, (size_t)(dot - word.text)))
        return bc_sprintf(as->arena, "write '%.*s': the operands give its type", (int)(dot - word.text),
                          word.text);
    asm_guess guess = asm_start_guess(as, word.text, word.span.length);
    for (unsigned op = 0; op < BC_FIRST_LOWERED_OP; op++)
        if (op != BC_THEN && op != BC_TO && op != BC_BITS && !bc_op_is(op, BC_IS_LAUNCH))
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
    inst->results[inst->result_count++] = type;
}

/* Checks that what follows could follow an instruction, so that a count is never blamed for bad syntax. */
static void finish_operands(asm_body *body) {
    if (body->as->lexer.token.kind != ',') asm_expect_end(body->as);
}

static void read_counted_operands(asm_body *body, unsigned least, unsigned most) {
    asm_context *as = body->as;
    asm_instruction *inst = &body->instruction;
    if (as->lexer.token.kind == '(')
        asm_fail(as, as->lexer.token.span,
                 "write them as in 'r = add a, b', and compute each into a register first",
                 "an instruction's operands have no brackets");
    if (!asm_ends_statement(as->lexer.token)) asm_read_operands(body, &inst->operands);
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
    kvm_type type = bc_scalar_type(asm_settle_together(body, inst->op, inst->operands.at, letters, wanted));
    for (unsigned k = 0; letters[k]; k++) {
        asm_operand *operand = &inst->operands.at[k];
        asm_settle(body, operand,
                   letters[k] == 'C' ? asm_count_scalar(&operand->number)
                                     : asm_letter_type(letters[k], type, named).scalar);
        unsigned components = asm_operand_type(body, operand).components;
        if (asm_letter_is_vector(letters[k]) && components > type.components)
            type.components = (uint8_t)components;
    }
    for (; *results != ':'; results++) add_result(inst, asm_letter_type(*results, type, named));
}

/* The type of T's width that holds a literal under `bits.T`. */
static kvm_scalar bits_scalar(const asm_number *number, kvm_scalar named) {
    if (number->kind == ASM_BOOL) return KVM_BOOL;
    if (asm_number_is_float(number)) return bc_is_64(named) ? KVM_F64 : KVM_F32;
    return !number->negative ? bc_unsigned(named) : bc_is_64(named) ? KVM_I64 : KVM_I32;
}

static void read_conversion(asm_body *body) {
    asm_instruction *inst = &body->instruction;
    asm_token suffix = inst->mnemonic;
    uint32_t skipped = (uint32_t)strlen(bc_ops[inst->op].mnemonic) + 1;
    if (suffix.span.length < skipped)
        asm_fail(body->as, suffix.span,
                 bc_sprintf(body->as->arena, "write %.*s.f32, for example", ASM_QUOTE(suffix)),
                 "'%.*s' needs a type", ASM_QUOTE(suffix));
    suffix.text += skipped;
    suffix.span.offset += skipped;
    suffix.span.length -= skipped;
    kvm_scalar named = asm_register_scalar(body->as, suffix);
    read_counted_operands(body, 1, 1);
    asm_operand *operand = inst->operands.at;
    if (inst->op == BC_BITS) {
        asm_settle(body, operand, bits_scalar(&operand->number, named));
    } else if (operand->value == BC_NONE && !operand->number.type) {
        inst->op = BC_COPY;
        operand->value = bc_constant(body->code, named, asm_number_convert(&operand->number, named));
    }
    apply_signature(body, KVM_NO_TYPE, named);
    inst->names_result_type = true;
}

static void read_vec(asm_body *body, kvm_scalar wanted) {
    asm_instruction *inst = &body->instruction;
    read_counted_operands(body, 2, KVM_MAX_COMPONENTS);
    const char *letters = &"TTTT"[KVM_MAX_COMPONENTS - inst->operands.count];
    add_result(inst, bc_vector_type(asm_settle_together(body, BC_VEC, inst->operands.at, letters, wanted),
                                    inst->operands.count));
}

/* ---- Arrays ---- */

/* The type of the first operand, which must be an array for the other operands to have a type. */
static kvm_type array_type(asm_body *body) {
    const asm_operand *array = body->instruction.operands.at;
    kvm_type type = asm_operand_type(body, array);
    if (type.rank) return type;
    asm_fail(body->as, array->span,
             type.components > 1 ? "a vector's components are .x, .y, .z and .w" : NULL,
             "'%.*s' needs an array, but '%s' is %s", ASM_QUOTE(body->instruction.mnemonic),
             asm_text_of(body->as, array->span), type.scalar ? bc_type_name(type).text : "a literal");
}

static bool is_short_integer(const asm_operand *operand) {
    const asm_number *number = &operand->number;
    return operand->value == BC_NONE && number->kind == ASM_INTEGER && !number->type && !number->ratio;
}

static asm_operand add_offset(asm_body *body, asm_operand index, char sign, asm_operand offset) {
    asm_span span = asm_span_since(&body->as->lexer, index.span);
    if (is_short_integer(&index) && is_short_integer(&offset)) {
        asm_check_number(body->as, asm_number_apply(body->as->arena, &index.number, sign, &offset.number),
                         KVM_NO_TYPE, span);
        index.span = span;
        return index;
    }
    asm_operand pair[] = {index, offset};
    kvm_type type = asm_operand_type(body, &index);
    if (offset.number.negative && !bc_is_signed(type.scalar) && !offset.number.type) {
        pair[1].number.negative = false;
        sign = sign == '+' ? '-' : '+';
    }
    kvm_scalar scalar = asm_settle_together(body, BC_ADD, pair, "TT", KVM_NO_TYPE);
    /* The verifier then finds fault with the index itself, by its name. */
    if (!bc_is_int(scalar) || type.rank || type.components > 1) return pair[0];
    asm_operand sum = asm_temporary(body, bc_scalar_type(scalar), span);
    asm_emit(body, sign == '+' ? BC_ADD : BC_SUB, &sum, 1, pair, 2);
    return sum;
}

static asm_operand read_index(asm_body *body) {
    asm_lexer *lexer = &body->as->lexer;
    asm_operand index = asm_read_operand(body);
    if (lexer->token.kind == '+' || lexer->token.kind == '-') {
        char sign = (char)asm_advance(lexer).kind;
        asm_operand offset = asm_read_operand(body);
        if (body->is_tainted) return index;
        if (offset.value != BC_NONE)
            asm_fail(body->as, offset.span, "compute the index into a register first, with add or sub",
                     "an index's offset must be a literal or a constant");
        index = add_offset(body, index, sign, offset);
    }
    asm_settle(body, &index, asm_count_scalar(&index.number));
    return index;
}

static void read_element(asm_body *body) {
    asm_context *as = body->as;
    asm_instruction *inst = &body->instruction;
    asm_append_operand(body, &inst->operands, asm_read_operand(body));
    if (!asm_accept(&as->lexer, '['))
        asm_fail(as, inst->operands.at[0].span, "write 'v = load a[i]' and 'store a[i], v'",
                 "'%.*s' needs an array element, such as a[i]", ASM_QUOTE(inst->mnemonic));
    do asm_append_operand(body, &inst->operands, read_index(body));
    while (asm_accept(&as->lexer, ','));
    asm_expect(as, ']', "',' or ']'");
    if (as->lexer.token.kind == '[')
        asm_fail(as, as->lexer.token.span, "write a[i, j]", "all indices stand in one pair of brackets");
    if (asm_accept(&as->lexer, '.'))
        inst->aux = asm_component_named(as, asm_expect(as, ASM_WORD, "x, y, z or w"));
}

static void read_access(asm_body *body) {
    asm_instruction *inst = &body->instruction;
    read_element(body);
    unsigned first_value = inst->operands.count, value_count = bc_access_value_count(inst->op);
    for (unsigned k = 0; k < value_count; k++) {
        asm_expect(body->as, ',', k + 1 < value_count ? "',' and the expected value" : "',' and the value");
        asm_append_operand(body, &inst->operands, asm_read_operand(body));
    }
    finish_operands(body);
    asm_check_taint(body);
    kvm_type type = asm_access_type(array_type(body), inst->aux);
    for (unsigned k = first_value; k < inst->operands.count; k++)
        asm_settle(body, &inst->operands.at[k], type.scalar);
    if (inst->op != BC_STORE && inst->op != BC_ATOMIC_STORE) add_result(inst, type);
    inst->may_drop_results = value_count > 0;
}

static void read_len(asm_body *body) {
    asm_instruction *inst = &body->instruction;
    read_counted_operands(body, 1, 2);
    array_type(body);
    if (inst->operands.count == 2) {
        const asm_operand *dimension = &inst->operands.at[--inst->operands.count];
        if (dimension->value != BC_NONE)
            asm_fail(body->as, dimension->span, NULL, "the dimension must be a literal or a constant");
        inst->aux = (uint32_t)asm_fit(body->as, &dimension->number, KVM_U32, dimension->span);
    }
    add_result(inst, bc_scalar_type(KVM_U32));
}

void asm_read_sized_array(asm_body *body) {
    asm_instruction *inst = &body->instruction;
    kvm_type type = asm_read_array_element(body->as);
    inst->operands.count = inst->result_count = 0;
    asm_read_operands(body, &inst->operands);
    asm_expect(body->as, ']', "',' or ']'");
    if (inst->operands.count > KVM_MAX_RANK)
        asm_fail(body->as, inst->operands.at[KVM_MAX_RANK].span, NULL, "an array has at most %d dimensions",
                 KVM_MAX_RANK);
    asm_check_taint(body);
    for (unsigned k = 0; k < inst->operands.count; k++) asm_settle(body, &inst->operands.at[k], KVM_U32);
    type.rank = (uint8_t)inst->operands.count;
    type.access = KVM_INOUT;
    add_result(inst, type);
    inst->names_result_type = true;
}

static void read_fill_or_copy(asm_body *body) {
    read_counted_operands(body, 2, 2);
    asm_settle(body, &body->instruction.operands.at[1], array_type(body).scalar);
}

/* ---- Calls and launches ---- */

static const asm_symbol *read_callee(asm_body *body) {
    asm_context *as = body->as;
    asm_token name = asm_expect(as, ASM_WORD, "the name of a function");
    const asm_symbol *symbol = asm_find_symbol(as, name.text, name.span.length);
    if (symbol && symbol->kind == ASM_SYMBOL_FUNCTION) return symbol;
    asm_guess guess = asm_start_guess(as, name.text, name.span.length);
    asm_consider_symbols(&guess, ASM_SYMBOL_FUNCTION);
    const char *builtin =
        find_op(body, name)
            ? bc_sprintf(as->arena, "it is an instruction: write 'r = %.*s ...'", ASM_QUOTE(name))
            : NULL;
    const char *in_library = asm_library_function_hint(as->arena, name.text, name.span.length);
    asm_fail(as, name.span, builtin ? builtin : asm_guess_hint(&guess, in_library), "unknown function '%.*s'",
             ASM_QUOTE(name));
}

static asm_operand default_argument(asm_body *body, const bc_param *param) {
    asm_operand parts[KVM_MAX_COMPONENTS];
    unsigned count = bc_part_count(param->type);
    if (!count) return asm_implied(body, bc_constant(body->code, param->type.scalar, param->default_bits[0]));
    for (unsigned k = 0; k < count; k++)
        parts[k] = asm_implied(body, bc_constant(body->code, param->type.scalar, param->default_bits[k]));
    asm_operand vector = asm_temporary(body, param->type, body->first.span);
    asm_emit(body, BC_VEC, &vector, 1, parts, count);
    return vector;
}

static void match_arguments(asm_body *body, const bc_function *callee, asm_span call) {
    asm_operands *arguments = &body->instruction.operands;
    uint32_t count = callee->params.count;
    if (arguments->count > count)
        asm_fail(body->as, arguments->at[count].span, NULL, "'%.80s' takes %u argument%s, but is given %u",
                 callee->name, count, count == 1 ? "" : "s", arguments->count);
    for (uint32_t k = 0; k < count; k++) {
        const bc_param *param = &callee->params.at[k];
        if (k < arguments->count)
            asm_settle(body, &arguments->at[k], param->type.rank ? KVM_NO_TYPE : param->type.scalar);
        else if (param->has_default)
            asm_append_operand(body, arguments, default_argument(body, param));
        else
            asm_fail(body->as, call, NULL, "'%.80s' needs an argument for '%.80s: %s'", callee->name,
                     param->name, bc_type_name(param->type).text);
    }
}

/* Reads `f(a, b)`, and sets `span` to it. */
static const bc_function *read_arguments(asm_body *body, asm_span *span) {
    asm_context *as = body->as;
    asm_span start = as->lexer.token.span;
    const asm_symbol *symbol = read_callee(body);
    asm_expect(as, '(', "'(' and the arguments");
    if (as->lexer.token.kind != ')') asm_read_operands(body, &body->instruction.operands);
    asm_expect(as, ')', "',' or ')'");
    *span = asm_span_since(&as->lexer, start);
    body->is_tainted |= symbol->state == ASM_BROKEN;
    body->instruction.aux = symbol->index;
    return &as->module->functions.at[symbol->index];
}

static void read_call(asm_body *body) {
    asm_instruction *inst = &body->instruction;
    asm_span span;
    inst->mnemonic = body->as->lexer.token;
    const bc_function *callee = read_arguments(body, &span);
    finish_operands(body);
    asm_check_taint(body);
    match_arguments(body, callee, span);
    BC_EACH (const bc_param, result, callee->results) add_result(inst, result->type);
    inst->may_drop_results = true;
}

static void read_launch(asm_body *body) {
    asm_context *as = body->as;
    asm_instruction *inst = &body->instruction;
    asm_operands *sizes = &body->destinations; /* free, since a launch has no result */
    asm_span span;
    const bc_function *kernel = read_arguments(body, &span);
    while (!asm_accept_word(&as->lexer, bc_ops[inst->op].mnemonic))
        if (inst->op++ == BC_LAUNCH_COVER)
            asm_unexpected(as, "'threads', 'blocks' or 'cover', and the size of the launch");
    sizes->count = 0;
    asm_read_operands(body, sizes);
    finish_operands(body);
    if (sizes->count > 3) asm_fail(as, sizes->at[3].span, NULL, "a launch has at most 3 sizes");
    asm_check_taint(body);
    match_arguments(body, kernel, span);
    for (unsigned k = 0; k < 3; k++) {
        asm_operand *size = &inst->operands.at[inst->operands.count++];
        *size = k < sizes->count ? sizes->at[k] : asm_implied(body, bc_constant(body->code, KVM_U32, 1));
        asm_settle(body, size, KVM_U32);
    }
}

static void start_instruction(asm_body *body, bc_op op) {
    asm_instruction *inst = &body->instruction;
    inst->op = op;
    inst->mnemonic = body->as->lexer.token;
    inst->aux = inst->operands.count = inst->result_count = 0;
    inst->may_drop_results = inst->names_result_type = false;
}

void asm_read_instruction(asm_body *body, kvm_scalar wanted) {
    bc_op op = find_op(body, body->as->lexer.token);
    if (!op) fail_on_mnemonic(body, body->as->lexer.token);
    start_instruction(body, op);
    asm_advance(&body->as->lexer);
    switch (op) {
    case BC_TO:
    case BC_BITS: read_conversion(body); break;
    case BC_VEC: read_vec(body, wanted); break;
    case BC_LEN: read_len(body); break;
    case BC_ALLOC: asm_read_sized_array(body); break;
    case BC_FILL:
    case BC_COPY_ARRAY: read_fill_or_copy(body); break;
    case BC_CALL: read_call(body); break;
    case BC_LAUNCH_THREADS: read_launch(body); break;
    default:
        if (bc_op_is(op, BC_IS_ACCESS)) {
            read_access(body);
        } else {
            unsigned count = (unsigned)strlen(asm_operand_letters(op));
            read_counted_operands(body, count, count);
            apply_signature(body, wanted, KVM_NO_TYPE);
        }
    }
}

void asm_read_copy(asm_body *body, kvm_scalar wanted) {
    asm_instruction *inst = &body->instruction;
    start_instruction(body, BC_COPY);
    asm_operand *source = asm_append_operand(body, &inst->operands, asm_read_operand(body));
    if (body->as->lexer.token.kind == ',' && body->target_count == 1)
        asm_fail(body->as, body->as->lexer.token.span, "make a vector with 'vec 1, 2, 3'",
                 "a copy has one operand");
    finish_operands(body);
    asm_check_taint(body);
    asm_settle(body, source, wanted);
    add_result(inst, asm_operand_type(body, source));
}
