/* Indices, swizzles and components: which scalars they name, and how those are read and written. */
#include "assembler/expressions/expressions.h"

#include <string.h>

static const char *text_of(asm_body *body, asm_span span) {
    return asm_text_of(body->as, span);
}

static void start_place(const asm_body *body, asm_place *place, asm_operand base) {
    *place = (asm_place){.base = base, .type = asm_type_of(body, &base), .part = place->part};
    for (unsigned k = 0; k < BC_MAX_ELEMENT_SCALARS; k++) place->scalars[k] = (uint8_t)k;
}

/* ---- Indices ---- */

static _Noreturn void fail_on_index_count(asm_body *body, const asm_place *place, asm_span span,
                                          unsigned count) {
    unsigned rank = asm_type_of(body, &place->base).rank;
    asm_fail(body->as, span, count < rank ? "only a host function can take a whole row" : NULL,
             "'%s' is %s and takes %u %s, not %u", text_of(body, place->base.span),
             asm_describe(body, &place->base), rank, rank == 1 ? "index" : "indices", count);
}

static void index_array(asm_body *body, asm_place *place, asm_operand index) {
    asm_type_literal(body, &index, asm_count_scalar(&index.number));
    unsigned count = asm_type_of(body, &index).columns;
    if (count > place->type.rank) fail_on_index_count(body, place, index.span, place->index_count + count);
    for (unsigned k = 0; k < count; k++) place->indices[place->index_count++] = asm_scalar_at(body, index, k);
    place->type.rank -= (uint8_t)count;
    if (!place->type.rank) place->type = asm_element_of(place->type);
}

/* The text that is being indexed, with a field in place of one index: `m[i, {}]`. */
static const char *with_field(asm_body *body, asm_span index) {
    asm_span before = body->part.span, after = before;
    before.length = index.offset - before.offset;
    after.offset = index.offset + index.length;
    after.length -= before.length + index.length;
    const char *head = text_of(body, before), *tail = text_of(body, after);
    /* A comment between two lines of it may hold braces. */
    if (strpbrk(head, "{}") || strpbrk(tail, "{}")) return "index {}";
    return bc_sprintf(asm_scratch(body), "%s{}%s", head, tail);
}

/* Traps unless the index is below `count`. Returns it without a sign, and safe from an assignment to
 * `v[v.x]`. */
static asm_operand checked_index(asm_body *body, asm_operand index, unsigned count, const char *limit) {
    asm_operand plain = asm_promote(body, index, bc_unsigned(asm_type_of(body, &index).scalar));
    if (plain.value == index.value) plain = asm_snapshot(body, plain);
    asm_operand operands[] = {asm_op2(body, BC_LT, plain, asm_integer(body, count)), index};
    const char *text =
        bc_sprintf(body->code->arena, "%s is out of bounds: %s", with_field(body, index.span), limit);
    bc_inst *check = asm_emit(body, BC_ASSERT, NULL, 0, operands, 2);
    check->text = text;
    check->aux = 1;
    return plain;
}

static bool is_evenly_spaced(const asm_place *place, unsigned count, unsigned width, int stride) {
    for (unsigned k = width; k < count * width; k++)
        if (place->scalars[k] - place->scalars[k - width] != stride) return false;
    return true;
}

/* Picks a row of a matrix, or a component of a vector. */
static void index_value(asm_body *body, asm_place *place, asm_operand index, asm_span indexed,
                        bool in_matrix) {
    asm_type type = place->type;
    unsigned count = type.rows ? type.rows : type.columns, width = type.rows ? type.columns : 1;
    const char *limit = in_matrix ? bc_sprintf(asm_scratch(body), "the matrix has %u %s", count,
                                               type.rows ? "rows" : "columns")
                                  : bc_sprintf(asm_scratch(body), "the vector has length %u", count);
    if (count < 2)
        asm_fail(body->as, index.span, NULL,
                 "there are too many indices for '%s': this one would index a scalar",
                 text_of(body, indexed));
    if (index.value == BC_NONE) {
        if (index.number.negative || index.number.ratio || index.number.digits >= count)
            asm_fail(body->as, index.span, "indices count from 0", "index %s is out of bounds: %s",
                     text_of(body, index.span), limit);
        memmove(place->scalars, place->scalars + index.number.digits * width, width);
    } else {
        if (!is_evenly_spaced(place, count, width, place->scalars[width] - place->scalars[0])) {
            start_place(body, place, asm_read_place(body, place));
            place->is_copy = true;
        }
        place->selectors[place->selector_count++] = (asm_selector){
            checked_index(body, index, count, limit), count, place->scalars[width] - place->scalars[0]};
    }
    place->type.rows = 0;
    place->type.columns = (uint8_t)width;
}

static void add_indices(asm_body *body, asm_place *place, const asm_node *node) {
    asm_span indexed = node->first->span;
    bool starts_in_array = place->type.rank, in_matrix = place->type.rows;
    if (!starts_in_array && place->type.columns < 2 && !place->index_count)
        asm_fail(body->as, indexed, NULL, "an index needs an array, a vector or a matrix, but '%s' is %s",
                 text_of(body, indexed), place->type.scalar ? asm_type_name(place->type).text : "a literal");
    for (asm_node *item = node->first->next; item; item = item->next) {
        asm_operand index = asm_evaluate(body, item, (asm_preference){0});
        asm_check_integer(body, &index, "an index");
        if (starts_in_array && !place->type.rank && place->type.columns < 2)
            fail_on_index_count(body, place, index.span, place->index_count + 1);
        if (place->type.rank) {
            index_array(body, place, index);
            continue;
        }
        unsigned count = asm_type_of(body, &index).columns;
        for (unsigned k = 0; k < (count ? count : 1); k++)
            index_value(body, place, asm_scalar_at(body, index, k), indexed, in_matrix);
    }
}

/* ---- Members ---- */

static void transpose(asm_place *place) {
    asm_place old = *place;
    for (unsigned r = 0; r < old.type.rows; r++)
        for (unsigned c = 0; c < old.type.columns; c++)
            place->scalars[c * old.type.rows + r] = old.scalars[r * old.type.columns + c];
    place->type.rows = old.type.columns;
    place->type.columns = old.type.rows;
}

static void add_member(asm_body *body, asm_place *place, const asm_node *node) {
    asm_context *as = body->as;
    asm_token name = node->name;
    asm_type type = place->type;
    if (type.rank)
        asm_fail(as, node->span, "write len(a) for its length, and a[i].x for a component",
                 "'%s' is an array, so it has no components", text_of(body, node->first->span));
    if (type.rows && asm_token_is(name, "T")) {
        transpose(place);
        return;
    }
    if (type.rows)
        asm_fail(as, name.span, "write m[i] for a row, m[i, j] for an element, and m.T for the transpose",
                 "a matrix has no '.%.*s'", ASM_QUOTE(name));
    static const char letters[] = "xyzw";
    uint8_t picked[KVM_MAX_COMPONENTS];
    for (unsigned k = 0; k < name.span.length; k++) {
        const char *letter = strchr(letters, name.text[k]);
        if (!letter || k == KVM_MAX_COMPONENTS)
            asm_fail(as, name.span, "the components are x, y, z and w, up to four at a time",
                     "unknown component '%.*s'", ASM_QUOTE(name));
        if (letter - letters >= (type.columns > 1 ? type.columns : 0))
            asm_fail(as, node->span, NULL, "'%s' is %s, so it has no .%c", text_of(body, node->first->span),
                     type.scalar ? asm_type_name(type).text : "a literal", *letter);
        picked[k] = place->scalars[letter - letters];
    }
    memcpy(place->scalars, picked, name.span.length);
    place->type.columns = (uint8_t)name.span.length;
}

asm_place *asm_find_place(asm_body *body, asm_node *node, asm_preference preference) {
    asm_place *place;
    asm_check_taint(body);
    if (node->kind == ASM_INDEX || node->kind == ASM_MEMBER) {
        body->depth++;
        place = asm_find_place(body, node->first, preference);
        asm_part outer = body->part;
        place->part = body->part = (asm_part){node->span, node->loc, "[]"};
        if (node->kind == ASM_INDEX)
            add_indices(body, place, node);
        else
            add_member(body, place, node);
        body->part = outer;
        body->depth--;
        return place;
    }
    place = BC_NEW(asm_scratch(body), asm_place, 1);
    place->part = (asm_part){node->span, node->loc, "="};
    start_place(body, place, asm_evaluate(body, node, preference));
    return place;
}

/* ---- Places that are known before the program runs ---- */

static bool is_in_order(const asm_place *place) {
    return is_evenly_spaced(place, asm_scalar_count(place->type), 1, 1);
}

/* The part of a register that the place names, with `shift` added to its scalars; or no value. */
static asm_operand part_of_register(const asm_body *body, const asm_place *place, int shift) {
    asm_type whole = asm_type_of(body, &place->base), type = place->type;
    unsigned first = (unsigned)(place->scalars[0] + shift);
    if (type.columns < 2) return asm_scalar_at(body, place->base, first);
    if (!is_in_order(place) || type.columns != whole.columns) return (asm_operand){.value = BC_NONE};
    return type.rows ? place->base : asm_row(body, place->base, first / whole.columns);
}

bc_ref asm_place_register(const asm_body *body, const asm_place *place) {
    if (place->index_count || place->selector_count || place->is_copy || place->type.rows) return BC_NONE;
    return part_of_register(body, place, 0).value;
}

static asm_operand emit_access(asm_body *body, const asm_place *place, bc_op op, uint32_t component,
                               const asm_operand *values, bool gives_result) {
    asm_operand operands[1 + KVM_MAX_RANK + 2] = {place->base}, result = {.value = BC_NONE};
    unsigned count = 1;
    for (unsigned k = 0; k < place->index_count; k++) operands[count++] = place->indices[k];
    for (unsigned k = 0; k < bc_access_value_count(op); k++) operands[count++] = values[k];
    if (gives_result)
        result = asm_temporary(body, asm_access_type(bc_type_of(body->code, place->base.value), component),
                               place->part.span);
    asm_emit(body, op, &result, gives_result, operands, count)->aux = component;
    return result;
}

static asm_operand access_element(asm_body *body, const asm_place *place, int shift, bc_op op,
                                  const asm_operand *values, bool gives_result) {
    asm_type element = asm_type_of(body, &place->base);
    if (!element.rows && place->type.columns == element.columns && is_in_order(place))
        return emit_access(body, place, op, 0, values, gives_result);
    asm_operand results[BC_MAX_ELEMENT_SCALARS] = {0}, scalars[2];
    for (unsigned k = 0; k < asm_scalar_count(place->type); k++) {
        for (unsigned v = 0; v < bc_access_value_count(op); v++)
            scalars[v] = asm_scalar_at(body, values[v], k);
        results[k] =
            emit_access(body, place, op, (uint32_t)(place->scalars[k] + shift + 1), scalars, gives_result);
    }
    return gives_result ? asm_gather(body, results, place->type.rows, place->type.columns) : results[0];
}

static asm_operand read_known(asm_body *body, const asm_place *place, int shift) {
    if (place->index_count) return access_element(body, place, shift, BC_LOAD, NULL, true);
    asm_operand part = part_of_register(body, place, shift), scalars[BC_MAX_ELEMENT_SCALARS];
    if (part.value != BC_NONE) return part;
    for (unsigned k = 0; k < asm_scalar_count(place->type); k++)
        scalars[k] = asm_scalar_at(body, place->base, (unsigned)(place->scalars[k] + shift));
    return asm_gather(body, scalars, place->type.rows, place->type.columns);
}

static void write_register(asm_body *body, const asm_place *place, int shift, asm_operand value) {
    asm_operand part = part_of_register(body, place, shift);
    part.span = place->part.span;
    if (part.value != BC_NONE) {
        asm_copy(body, part, value);
        return;
    }
    for (unsigned k = 0; k < asm_scalar_count(place->type); k++)
        asm_copy(body, asm_scalar_at(body, place->base, (unsigned)(place->scalars[k] + shift)),
                 asm_scalar_at(body, value, k));
}

/* ---- Components that are chosen at run time ---- */

static asm_operand is_chosen(asm_body *body, const asm_selector *selector, unsigned k) {
    return asm_op2(body, BC_EQ, selector->index, asm_integer(body, k));
}

static asm_operand read_chosen(asm_body *body, const asm_place *place, unsigned level, int shift) {
    if (level == BC_COUNT(place->selectors) || level == place->selector_count)
        return read_known(body, place, shift);
    const asm_selector *selector = &place->selectors[level];
    asm_operand result = read_chosen(body, place, level + 1, shift);
    for (unsigned k = 1; k < selector->count; k++) {
        asm_operand other = read_chosen(body, place, level + 1, shift + (int)k * selector->stride);
        result = asm_select(body, is_chosen(body, selector, k), other, result);
    }
    return result;
}

typedef struct access {
    const asm_place *place;
    bc_op op;
    const asm_operand *values;
    asm_operand old; /* without a value if it is not wanted */
} access;

/* Branches, because a store must leave the element's other components to other threads. */
static void access_chosen(asm_body *body, const access *a, unsigned level, int shift) {
    const asm_place *place = a->place;
    if (level < BC_COUNT(place->selectors) && level < place->selector_count) {
        const asm_selector *selector = &place->selectors[level];
        for (unsigned k = 0; k < selector->count; k++) {
            asm_operand condition = is_chosen(body, selector, k);
            asm_flow(body, BC_IF, &condition);
            access_chosen(body, a, level + 1, shift + (int)k * selector->stride);
            asm_flow(body, BC_END, NULL);
        }
    } else if (!place->index_count) {
        write_register(body, place, shift, *a->values);
    } else {
        asm_operand old = access_element(body, place, shift, a->op, a->values, a->old.value != BC_NONE);
        if (a->old.value != BC_NONE) asm_copy(body, a->old, old);
    }
}

/* ---- Reading and writing ---- */

/* A func may be a host function's; the verifier refuses it for a kernel. */
static asm_operand view_rows(asm_body *body, const asm_place *place) {
    asm_operand view = place->base;
    if (place->index_count && (body->function->kind == KVM_KERNEL || body->is_python))
        fail_on_index_count(body, place, place->part.span, place->index_count);
    for (unsigned k = 0; k < place->index_count; k++) {
        asm_type type = asm_type_of(body, &view);
        type.rank--;
        asm_operand operands[] = {view, place->indices[k]};
        view = asm_new_value(body, type, NULL);
        asm_emit(body, BC_ROW, &view, 1, operands, 2);
    }
    return view;
}

/* Loading every component and selecting one would race with a thread that writes another. */
static bool must_load_only_chosen(const asm_body *body, const asm_place *place) {
    if (!place->index_count || !place->selector_count) return false;
    const bc_value *array = &body->code->values.at[place->base.value];
    return array->type.access == KVM_INOUT && array->kind != BC_LOCAL_ARRAY;
}

asm_operand asm_read_place(asm_body *body, const asm_place *place) {
    asm_part outer = body->part;
    body->part = place->part;
    asm_operand result = place->type.rank ? view_rows(body, place)
                         : must_load_only_chosen(body, place)
                             ? asm_access_place(body, place, BC_LOAD, NULL, true)
                             : read_chosen(body, place, 0, 0);
    body->part = outer;
    result.span = place->part.span;
    result.is_weak = place->base.is_weak;
    return result;
}

void asm_check_writable(asm_body *body, const asm_place *place) {
    asm_span span = place->part.span;
    if (place->type.rank && body->function->kind != KVM_HOST)
        fail_on_index_count(body, place, span, place->index_count);
    if (place->type.rank)
        asm_fail(body->as, span, "write 'copy a[t], b' or 'fill a[t], v'",
                 "'%s' is a whole row, and cannot be assigned", text_of(body, span));
    if (place->is_copy)
        asm_fail(body->as, span, "index the vector itself", "'%s' indexes a swizzle, and cannot be assigned",
                 text_of(body, span));
    for (unsigned k = 1; k < asm_scalar_count(place->type); k++)
        if (memchr(place->scalars, place->scalars[k], k))
            asm_fail(body->as, span, NULL, "'%s' names a component twice, and cannot be assigned",
                     text_of(body, span));
}

asm_operand asm_access_place(asm_body *body, const asm_place *place, bc_op op, const asm_operand *values,
                             bool gives_result) {
    asm_part outer = body->part;
    access a = {place, op, values, {.value = BC_NONE}};
    asm_operand copy;
    body->part = place->part;
    if (!place->index_count && asm_place_register(body, place) == BC_NONE) {
        copy = asm_snapshot(body, *values); /* it may be what it overwrites */
        a.values = &copy;
    }
    if (place->index_count && !place->selector_count) {
        a.old = access_element(body, place, 0, op, values, gives_result);
    } else {
        if (gives_result) a.old = asm_new_value(body, place->type, NULL);
        if (gives_result) asm_copy(body, a.old, asm_integer(body, 0));
        access_chosen(body, &a, 0, 0);
    }
    body->part = outer;
    return a.old;
}
