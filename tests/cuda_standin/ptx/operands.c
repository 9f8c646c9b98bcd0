/* One instruction: its guard, and its operands with their types. forms.def explains the operand letters. */
#include "tests/cuda_standin/machine/arithmetic.h"
#include "tests/cuda_standin/ptx/parser.h"

#include <string.h>

static const type predicate = {TYPE_PREDICATE, 1}, word = {TYPE_UNSIGNED, 32},
                  long_word = {TYPE_UNSIGNED, 64};

static const struct {
    const char *name;
    uint32_t slot;
    uint8_t bits;
} special_registers[] = {
    {"%tid.x", SLOT_TID, 32},
    {"%tid.y", SLOT_TID + 1, 32},
    {"%tid.z", SLOT_TID + 2, 32},
    {"%ntid.x", SLOT_NTID, 32},
    {"%ntid.y", SLOT_NTID + 1, 32},
    {"%ntid.z", SLOT_NTID + 2, 32},
    {"%ctaid.x", SLOT_CTAID, 32},
    {"%ctaid.y", SLOT_CTAID + 1, 32},
    {"%ctaid.z", SLOT_CTAID + 2, 32},
    {"%nctaid.x", SLOT_NCTAID, 32},
    {"%nctaid.y", SLOT_NCTAID + 1, 32},
    {"%nctaid.z", SLOT_NCTAID + 2, 32},
    {"%laneid", SLOT_LANEID, 32},
    {"%warpid", SLOT_WARPID, 32},
    {"%smid", SLOT_ZERO, 32},
    {"%lanemask_eq", SLOT_LANEMASK_EQ, 32},
    {"%lanemask_lt", SLOT_LANEMASK_LT, 32},
    {"%lanemask_le", SLOT_LANEMASK_LE, 32},
    {"%lanemask_gt", SLOT_LANEMASK_GT, 32},
    {"%lanemask_ge", SLOT_LANEMASK_GE, 32},
    {"%dynamic_smem_size", SLOT_DYNAMIC_SHARED_SIZE, 32},
    {"%clock", SLOT_CLOCK, 32},
    {"%clock64", SLOT_CLOCK, 64},
    {"%globaltimer", SLOT_CLOCK, 64},
    {"%globaltimer_lo", SLOT_CLOCK, 32},
};

typedef enum width_rule { SAME_WIDTH, MAY_BE_WIDER } width_rule;

static bool suits(type held, type wanted, width_rule rule) {
    if (held.kind == TYPE_PREDICATE || wanted.kind == TYPE_PREDICATE) return held.kind == wanted.kind;
    if (held.bits < wanted.bits || (held.bits > wanted.bits && rule == SAME_WIDTH)) return false;
    if (held.kind == TYPE_BITS || wanted.kind == TYPE_BITS) return true;
    return is_float(held) ? held.kind == wanted.kind && held.bits == wanted.bits : !is_float(wanted);
}

static uint32_t parse_register(parser *p, type wanted, width_rule rule, type *held) {
    uint32_t slot;
    if (!register_find(p, p->token, &slot, held)) parse_fail(p, "'%s' is no declared register", p->token);
    if (!suits(*held, wanted, rule)) parse_fail(p, "the type of %s does not suit the instruction", p->token);
    advance(p);
    return slot;
}

static uint32_t parse_predicate(parser *p) {
    type held;
    return parse_register(p, predicate, SAME_WIDTH, &held);
}

static void add_input(instruction *in, uint32_t slot) {
    in->in[in->input_count++] = slot;
}

static void parse_input(parser *p, instruction *in, type t, width_rule rule) {
    type held;
    bool is_literal = p->kind == TOKEN_NUMBER || at(p, "-") || at(p, "WARP_SZ");
    add_input(in, is_literal ? literal_slot(p, parse_literal(p, t)) : parse_register(p, t, rule, &held));
}

static void parse_output(parser *p, instruction *in, unsigned number, type t, width_rule rule) {
    if (accept(p, "_")) return;
    type held;
    in->out[number] = parse_register(p, t, rule, &held);
    if (in->result_mask && in->result_mask != low_bits(held.bits))
        parse_fail(p, "a vector's registers differ in width");
    in->result_mask = low_bits(held.bits);
}

static void parse_vector(parser *p, instruction *in, bool is_output, type t, width_rule rule) {
    bool has_braces = accept(p, "{");
    if (!has_braces && in->elements > 1) expect(p, "{");
    for (unsigned i = 0; i < in->elements; i++) {
        if (i > 0) expect(p, ",");
        if (is_output) {
            parse_output(p, in, i, t, rule);
        } else {
            parse_input(p, in, t, rule);
        }
    }
    if (has_braces) expect(p, "}");
}

/* The vector of a mov, which divides the type evenly. */
static void parse_parts(parser *p, instruction *in, action what) {
    unsigned count = 1;
    for (const char *c = p->next; *c && *c != '}' && *c != ';'; c++) count += *c == ',';
    if (in->action != DO_COMPUTE || in->type.kind != TYPE_BITS || (count != 2 && count != 4) ||
        in->type.bits / count < 8)
        parse_fail(p, "%s cannot move this vector", in->mnemonic);
    in->action = (uint8_t)what;
    in->elements = (uint8_t)count;
    parse_vector(p, in, what == DO_UNPACK, (type){TYPE_BITS, (uint8_t)(in->type.bits / count)}, SAME_WIDTH);
}

static bool accept_special_register(parser *p, instruction *in, type t) {
    for (size_t i = 0; i < COUNT_OF(special_registers); i++) {
        if (!at(p, special_registers[i].name)) continue;
        if (is_float(t) || t.bits > special_registers[i].bits) parse_fail(p, "%s has another type", p->token);
        if (special_registers[i].slot == SLOT_CLOCK) in->action = DO_READ_CLOCK;
        add_input(in, special_registers[i].slot);
        advance(p);
        return true;
    }
    return false;
}

static const variable *accept_variable(parser *p) {
    const symbol *s = p->kind == TOKEN_WORD ? symbol_find(p, p->token) : NULL;
    if (!s || s->kind != SYMBOL_VARIABLE) return NULL;
    advance(p);
    return &p->program->variables[s->index];
}

static uint64_t parse_offset(parser *p) {
    if (!accept(p, "+")) return 0;
    uint64_t offset = parse_literal(p, long_word);
    if (offset != extend((type){TYPE_SIGNED, 32}, offset))
        parse_fail(p, "an address's offset does not fit 32 signed bits");
    return offset;
}

static void check_space(parser *p, const instruction *in, const variable *v) {
    if (in->space != SPACE_GENERIC && in->space != v->space)
        parse_fail(p, "%s names %s, which is in .%s", in->mnemonic, v->name, space_names[v->space]);
}

static void parse_moved(parser *p, instruction *in) {
    const variable *v = accept_variable(p);
    if (v) {
        check_space(p, in, v);
        if (is_float(in->type) || in->type.bits < (v->space == SPACE_GLOBAL ? 64 : 32))
            parse_fail(p, "%s cannot hold the address of %s", in->mnemonic, v->name);
        add_input(in, literal_slot(p, (v->address + parse_offset(p)) & low_bits(in->type.bits)));
    } else if (at(p, "{")) {
        parse_parts(p, in, DO_PACK);
    } else if (!accept_special_register(p, in, in->type)) {
        parse_input(p, in, in->type, SAME_WIDTH);
    }
}

static void parse_address(parser *p, instruction *in) {
    expect(p, "[");
    in->address_mask = UINT64_MAX;
    const variable *v = accept_variable(p);
    if (v) {
        check_space(p, in, v);
        in->space = (uint8_t)v->space;
        add_input(in, literal_slot(p, v->address));
    } else {
        type held;
        add_input(in, parse_register(p, in->space <= SPACE_GLOBAL ? long_word : word, MAY_BE_WIDER, &held));
        in->address_mask = low_bits(held.bits);
    }
    in->offset = parse_offset(p);
    expect(p, "]");
}

static void parse_operand(parser *p, instruction *in, char letter) {
    type wide = {in->type.kind, (uint8_t)(2 * in->type.bits)};
    switch (letter) {
    case 'M':
        if (at(p, "{")) {
            parse_parts(p, in, DO_UNPACK);
        } else {
            parse_output(p, in, 0, in->type, SAME_WIDTH);
        }
        break;
    case 'T': parse_output(p, in, 0, in->type, SAME_WIDTH); break;
    case 'W': parse_output(p, in, 0, wide, SAME_WIDTH); break;
    case 'U': parse_output(p, in, 0, word, SAME_WIDTH); break;
    case 'P': parse_output(p, in, 0, predicate, SAME_WIDTH); break;
    case 'C': parse_output(p, in, 0, in->type, MAY_BE_WIDER); break;
    case 'V': parse_vector(p, in, true, in->type, MAY_BE_WIDER); break;
    case 'v': parse_vector(p, in, false, in->type, MAY_BE_WIDER); break;
    case 't': parse_input(p, in, in->type, SAME_WIDTH); break;
    case 'w': parse_input(p, in, wide, SAME_WIDTH); break;
    case 'u': parse_input(p, in, word, SAME_WIDTH); break;
    case 'm': parse_moved(p, in); break;
    case 'a': parse_address(p, in); break;
    case 's':
        if (!accept_special_register(p, in, in->source_type))
            parse_input(p, in, in->source_type, MAY_BE_WIDER);
        break;
    case 'l':
        in->offset = label_number(p, p->token);
        advance(p);
        break;
    default:
        in->negates_predicate = letter == 'n' && accept(p, "!");
        parse_input(p, in, predicate, SAME_WIDTH);
    }
}

/* ptxas may fuse a multiplication and an addition that name no rounding. The stand-in does where they are
 * neighbours, so that a forgotten .rn changes results here too. */
static void contract(const parser *p, instruction *sum) {
    const kernel *k = p->kernel;
    bool is_single = sum->compute == f32_add;
    if (sum->action != DO_COMPUTE || !(is_single || sum->compute == f64_add) ||
        k->length == p->last_label_place)
        return;
    const instruction *product = &k->code[k->length - 1];
    uint32_t made = product->out[0];
    if (product->compute != (is_single ? f32_multiply : f64_multiply) || !product->may_contract ||
        !sum->may_contract || product->guard != SLOT_ZERO || product->saturates || made == product->in[0] ||
        made == product->in[1] || (made != sum->in[0] && made != sum->in[1]))
        return;
    sum->in[2] = sum->in[made == sum->in[0]];
    memcpy(sum->in, product->in, 2 * sizeof(uint32_t));
    sum->compute = is_single ? f32_fused : f64_fused;
}

void parse_instruction(parser *p) {
    uint32_t guard = SLOT_ZERO, line = p->line;
    bool skip_if = true;
    if (accept(p, "@")) {
        skip_if = accept(p, "!");
        guard = parse_predicate(p);
    }
    const decoded *d = decode_mnemonic(p);
    advance(p);
    instruction in = d->prototype;
    in.guard = guard;
    in.skip_if = skip_if;
    in.line = line;
    in.source_file = p->source_file;
    in.source_line = p->source_line;
    for (const char *letter = d->operands; *letter; letter++) {
        if (*letter != '|') {
            if (letter != d->operands) expect(p, ",");
            parse_operand(p, &in, *letter);
        } else if (accept(p, "|")) {
            in.out[1] = parse_predicate(p);
            if (in.action == DO_COMPUTE) in.action = DO_COMPARE_BOTH_WAYS;
        }
    }
    expect(p, ";");
    contract(p, &in);
    p->kernel->has_noncoherent_loads |= in.is_noncoherent;
    APPEND(p->kernel->code, p->kernel->length, in);
}
