/* An expression's text as a tree. Names are resolved, and arithmetic on exact numbers is done, on the way. */
#include "assembler/expressions/expressions.h"

#include <string.h>

static asm_node *parse_choice(asm_body *body, unsigned depth);
static asm_node *parse_binary(asm_body *body, asm_precedence loosest, unsigned depth);

static void check_depth(asm_body *body, unsigned depth, asm_span span) {
    if (depth > ASM_MAX_DEPTH)
        asm_fail(body->as, span, "compute a part of it on a line of its own",
                 "this expression is nested deeper than the limit of %d levels", ASM_MAX_DEPTH);
}

static asm_node *new_node(asm_body *body, asm_node_kind kind, asm_span start) {
    if (++body->node_count > ASM_MAX_PARTS)
        asm_fail(body->as, body->as->lexer.token.span, "compute a part of it on a line of its own",
                 "this statement is longer than the limit of 10,000 operands and operations");
    asm_node *node = BC_NEW(asm_scratch(body), asm_node, 1);
    node->kind = kind;
    node->span = start;
    node->is_plain = kind != ASM_CALL;
    return node;
}

static void adopt(asm_body *body, asm_node *parent, asm_node *child) {
    *(parent->last ? &parent->last->next : &parent->first) = child;
    parent->last = child;
    parent->child_count++;
    parent->is_plain &= child->is_plain;
    if (parent->height <= child->height) parent->height = child->height + 1;
    check_depth(body, parent->height, parent->span);
}

/* Ends the node at the last token passed. */
static asm_node *finish(asm_body *body, asm_node *node) {
    node->span = node->value.span = asm_span_since(&body->as->lexer, node->span);
    node->end = body->as->lexer.passed;
    node->loc = node->kind == ASM_LEAF ? body->loc : asm_loc_of(body->as, node->span);
    return node;
}

static bool is_exact(const asm_node *node) {
    return node->kind == ASM_LEAF && asm_is_exact(&node->value);
}

static bool is_exact_number(const asm_node *node) {
    return is_exact(node) && node->value.number.kind != ASM_BOOL;
}

/* An exact leaf that has taken in more of the text. */
static asm_node *widen(asm_body *body, asm_node *leaf, asm_span start) {
    leaf->span = start;
    return finish(body, leaf);
}

/* ---- Operands ---- */

static asm_node *parse_literal(asm_body *body) {
    asm_node *node = new_node(body, ASM_LEAF, body->as->lexer.token.span);
    node->value.value = BC_NONE;
    node->value.number = asm_read_literal(body->as, &node->value.span);
    return finish(body, node);
}

static void parse_items(asm_body *body, asm_node *parent, int closer, unsigned depth) {
    asm_lexer *lexer = &body->as->lexer;
    do adopt(body, parent, parse_choice(body, depth + 1));
    while (asm_accept(lexer, ',') && lexer->token.kind != closer);
    if (lexer->token.kind == ':' && closer == ']')
        asm_fail(body->as, lexer->token.span, "name one element, or loop over them", "there are no slices");
    if (lexer->token.kind == '=' && closer == ')')
        asm_fail(body->as, lexer->token.span, "give the arguments in order", "an argument has no name");
    asm_expect(body->as, closer, closer == ')' ? "',' or ')'" : "',' or ']'");
}

static asm_node *parse_call(asm_body *body, unsigned depth) {
    asm_node *node = new_node(body, ASM_CALL, body->as->lexer.token.span);
    node->name = asm_expect(body->as, ASM_WORD, "the name of a function");
    asm_expect(body->as, '(', "'(' and the arguments");
    if (!asm_accept(&body->as->lexer, ')')) parse_items(body, node, ')', depth);
    return finish(body, node);
}

/* The lexer keeps `a.xy.x` in one word. This passes its first name, and leaves the dot as the next token. */
static asm_token take_name(asm_body *body, const char *what) {
    asm_token *word = &body->as->lexer.token;
    if (word->kind == ASM_WORD) *word = asm_base_name(*word);
    return asm_expect(body->as, ASM_WORD, what);
}

static asm_node *parse_name(asm_body *body) {
    asm_node *node = new_node(body, ASM_LEAF, body->as->lexer.token.span);
    node->value = asm_value_named(body, take_name(body, "an operand"));
    return finish(body, node);
}

static asm_node *parse_primary(asm_body *body, unsigned depth) {
    asm_lexer *lexer = &body->as->lexer;
    if (asm_accept(lexer, '(')) {
        asm_node *inner = parse_choice(body, depth + 1);
        if (lexer->token.kind == ',')
            asm_fail(body->as, lexer->token.span, "make a vector with vec(a, b)", "there are no tuples");
        asm_expect(body->as, ')', "')'");
        inner->end = lexer->passed;
        return inner;
    }
    char last = lexer->text[lexer->passed - 1];
    if (lexer->token.kind == ASM_END_OF_LINE && strchr("+-*/%@&|^<>", last))
        asm_fail(body->as, (asm_span){lexer->token.span.file, lexer->token.span.line, lexer->passed, 0},
                 "to go on in the next line, put the expression in brackets",
                 "expected an operand, but the line ends");
    asm_lexer ahead = *lexer;
    if (asm_accept_word(&ahead, "call") && ahead.token.kind == ASM_WORD && asm_peek(&ahead).kind == '(' &&
        !asm_is_value(body, lexer->token))
        *lexer = ahead;
    if (lexer->token.kind == ASM_WORD && asm_peek(lexer).kind == '(') return parse_call(body, depth);
    return asm_at_literal(body->as) ? parse_literal(body) : parse_name(body);
}

/* As in `m[0, 1]`, which is checked before the program runs. */
static bool has_only_constant_indices(const asm_body *body, const asm_node *index) {
    for (const asm_node *item = index->first->next; item; item = item->next)
        if (!is_exact(item)) return false;
    return index->first->kind != ASM_LEAF || !asm_type_of(body, &index->first->value).rank;
}

static asm_node *parse_suffixes(asm_body *body, asm_node *node, asm_span start, unsigned depth) {
    asm_lexer *lexer = &body->as->lexer;
    while (lexer->token.kind == '[' || lexer->token.kind == '.') {
        bool is_index = asm_advance(lexer).kind == '[';
        asm_node *outer = new_node(body, is_index ? ASM_INDEX : ASM_MEMBER, start);
        adopt(body, outer, node);
        if (is_index)
            parse_items(body, outer, ']', depth);
        else
            outer->name = take_name(body, "x, y, z or w");
        if (!is_index && lexer->token.kind == '(')
            asm_fail(body->as, outer->name.span, "write a function before its operand, as in length(v)",
                     "there are no methods, such as '%.*s'", ASM_QUOTE(outer->name));
        if (is_index) outer->is_plain &= has_only_constant_indices(body, outer);
        node = finish(body, outer);
    }
    return node;
}

/* ---- Operators ---- */

static asm_node *make_unary(asm_body *body, asm_operator op, asm_node *operand, asm_span start) {
    asm_number *number = &operand->value.number;
    if (op != ASM_NOT && is_exact_number(operand) && (op != ASM_INVERT || number->kind == ASM_INTEGER)) {
        if (op != ASM_PLUS) asm_number_negate(number);
        if (op == ASM_INVERT)
            asm_fold_exact(body->as, number, ASM_SUB, &(asm_number){.kind = ASM_INTEGER, .digits = 1}, start);
        return widen(body, operand, start);
    }
    asm_node *node = new_node(body, ASM_UNARY, start);
    node->prefix = op;
    adopt(body, node, operand);
    return finish(body, node);
}

/* A constant may be 0 where a condition guards it, as in `8 // N if N > 0 else 0`. That is left to trap. */
static bool is_computed_zero(asm_body *body, const asm_node *divisor) {
    const asm_number *number = &divisor->value.number;
    return !number->digits && !number->ratio && strcmp(asm_text_of(body->as, divisor->span), "0") != 0;
}

static bool fold(asm_body *body, asm_node *left, asm_operator op, const asm_node *right, asm_span start) {
    if (!is_exact_number(left) || !is_exact_number(right)) return false;
    if ((op == ASM_FLOOR_DIV || op == ASM_MOD) && is_computed_zero(body, right)) return false;
    asm_number *number = &left->value.number;
    asm_span span = asm_span_since(&body->as->lexer, start);
    if (op == ASM_DIV && number->kind == ASM_INTEGER && right->value.number.kind == ASM_INTEGER) {
        if (!body->is_python) return false; /* evaluating it gives the error */
        if (!right->value.number.digits && !right->value.number.ratio)
            asm_check_number(body->as, ASM_ZERO_DIVISOR, KVM_NO_TYPE, span);
        number->kind = ASM_FLOAT;
    }
    if (!asm_fold_exact(body->as, number, op, &right->value.number, span)) return false;
    widen(body, left, start);
    return true;
}

static asm_node *start_chain(asm_body *body, asm_precedence level, asm_node *first, asm_span start) {
    asm_node_kind kind = level < ASM_RELATION    ? ASM_LOGIC
                         : level == ASM_RELATION ? ASM_COMPARISON
                                                 : ASM_ARITHMETIC;
    asm_node *chain = new_node(body, kind, start);
    adopt(body, chain, first);
    return chain;
}

static void extend_chain(asm_body *body, asm_node *chain, asm_operator op, asm_node *term) {
    term->joiner = op;
    adopt(body, chain, term);
    if (op == ASM_FLOOR_DIV || op == ASM_MOD || op == ASM_POW) chain->is_plain = false;
}

/* A sign is the literal's own, as in `-5:i64`, unless a power binds tighter. */
static bool at_signed_literal(asm_body *body) {
    asm_lexer *lexer = &body->as->lexer, start = *lexer;
    int sign = asm_advance(lexer).kind, first = lexer->token.kind;
    bool is_literal = sign != '~' && first != '+' && first != '-' && asm_at_literal(body->as);
    asm_advance(lexer);
    if (asm_accept(lexer, ':')) asm_accept(lexer, ASM_WORD);
    is_literal &= asm_peek_operator(lexer) != ASM_POW && lexer->token.kind != '(';
    *lexer = start;
    return is_literal;
}

static asm_node *parse_unary(asm_body *body, unsigned depth) {
    asm_lexer *lexer = &body->as->lexer;
    asm_span start = lexer->token.span;
    int kind = lexer->token.kind;
    check_depth(body, depth, start);
    if (kind == '-' || kind == '+' || kind == '~') {
        if (at_signed_literal(body)) return parse_literal(body);
        asm_advance(lexer);
        asm_operator op = kind == '-' ? ASM_MINUS : kind == '+' ? ASM_PLUS : ASM_INVERT;
        return make_unary(body, op, parse_unary(body, depth + 1), start);
    }
    asm_node *base = parse_suffixes(body, parse_primary(body, depth), start, depth);
    if (asm_peek_operator(lexer) != ASM_POW) return base;
    asm_skip_operator(lexer, ASM_POW);
    asm_node *exponent = parse_unary(body, depth + 1);
    if (fold(body, base, ASM_POW, exponent, start)) return base;
    asm_node *power = start_chain(body, ASM_POWER, base, start);
    extend_chain(body, power, ASM_POW, exponent);
    return finish(body, power);
}

static asm_precedence next_precedence(const asm_body *body) {
    return asm_operators[asm_peek_operator(&body->as->lexer)].precedence;
}

static asm_node *parse_chain(asm_body *body, asm_node *left, asm_span start, unsigned depth) {
    asm_precedence level = next_precedence(body);
    asm_node *chain = NULL;
    do {
        asm_operator op = asm_peek_operator(&body->as->lexer);
        asm_skip_operator(&body->as->lexer, op);
        asm_node *term = parse_binary(body, level + 1, depth);
        bool needs_term_again = level == ASM_RELATION && next_precedence(body) == level;
        if (!chain && !needs_term_again && fold(body, left, op, term, start)) continue;
        if (!chain) chain = start_chain(body, level, left, start);
        extend_chain(body, chain, op, term);
    } while (next_precedence(body) == level);
    return chain ? finish(body, chain) : left;
}

static asm_node *parse_binary(asm_body *body, asm_precedence loosest, unsigned depth) {
    asm_lexer *lexer = &body->as->lexer;
    asm_token start = lexer->token;
    asm_node *node;
    if (asm_token_is(start, "not") && !asm_is_value(body, start)) {
        if (loosest > ASM_NEGATION)
            asm_fail(body->as, start.span, "put it in brackets with its operand",
                     "'not' binds less tightly than the operator before it");
        check_depth(body, depth, asm_advance(lexer).span);
        node = make_unary(body, ASM_NOT, parse_binary(body, ASM_NEGATION, depth + 1), start.span);
    } else {
        node = parse_unary(body, depth);
    }
    while (next_precedence(body) >= loosest) node = parse_chain(body, node, start.span, depth);
    return node;
}

bool asm_at_choice(asm_lexer lexer) {
    if (!asm_accept_word(&lexer, "if")) return false;
    for (int depth = 0; depth >= 0 && !asm_ends_statement(lexer.token);) {
        asm_token token = asm_advance(&lexer);
        int next = lexer.token.kind;
        depth += (token.kind == '(' || token.kind == '[') - (token.kind == ')' || token.kind == ']');
        if (depth) continue;
        if (token.kind == ',') break;
        /* A register may be named `else`. */
        if (asm_token_is(token, "else") && next != ',' && next != '[' && !asm_ends_statement(lexer.token))
            return true;
    }
    return false;
}

static asm_node *fold_choice(asm_body *body, const asm_node *choice) {
    asm_node *first = choice->first, *condition = first->next, *second = choice->last;
    if (!is_exact(condition) || condition->value.number.kind != ASM_BOOL || !is_exact_number(first) ||
        !is_exact_number(second))
        return NULL;
    bool is_float = asm_number_is_float(&first->value.number) || asm_number_is_float(&second->value.number);
    asm_node *chosen = condition->value.number.digits ? first : second;
    if (is_float && chosen->value.number.kind == ASM_INTEGER) chosen->value.number.kind = ASM_FLOAT;
    chosen->next = NULL;
    return widen(body, chosen, choice->span);
}

/* Outside brackets, an `if` without an `else` belongs to the statement: `return x if done`. */
static asm_node *parse_choice(asm_body *body, unsigned depth) {
    asm_lexer *lexer = &body->as->lexer;
    asm_span start = lexer->token.span;
    asm_node *first = parse_binary(body, ASM_DISJUNCTION, depth);
    if (!asm_token_is(lexer->token, "if") || (!depth && !asm_at_choice(*lexer))) return first;
    asm_advance(lexer);
    asm_node *choice = new_node(body, ASM_CHOICE, start);
    adopt(body, choice, first);
    adopt(body, choice, parse_binary(body, ASM_DISJUNCTION, depth + 1));
    if (!asm_accept_word(lexer, "else")) asm_unexpected(body->as, "'else' and the other value");
    adopt(body, choice, parse_choice(body, depth + 1));
    asm_node *folded = fold_choice(body, choice);
    return folded ? folded : finish(body, choice);
}

asm_node *asm_parse_expression(asm_body *body) {
    return parse_choice(body, 0);
}

asm_node *asm_parse_place(asm_body *body) {
    asm_span start = body->as->lexer.token.span;
    return parse_suffixes(body, parse_name(body), start, 0);
}

asm_node *asm_parse_list(asm_body *body) {
    asm_lexer *lexer = &body->as->lexer;
    asm_node *list = new_node(body, ASM_LEAF, lexer->token.span);
    do {
        asm_node *item = parse_choice(body, 0);
        if (list->child_count == BC_MAX_OPERANDS)
            asm_fail(body->as, item->span, NULL, "an instruction has at most %d operands", BC_MAX_OPERANDS);
        item->height = 0; /* the list is no level of an expression */
        adopt(body, list, item);
    } while (lexer->token.kind == ',' && asm_peek(lexer).kind != ASM_STRING && asm_accept(lexer, ','));
    return finish(body, list);
}

asm_node *asm_parse_call(asm_body *body) {
    return parse_call(body, 0);
}
