/* In `dialect python`, a variable that starts as a weak float is like Python's float beside NumPy's scalars:
 * it has no width until it is assigned a float that has one.
 *
 *     dt = 1.0 / steps      an f32 register, until...
 *     x64[i] += dt          ...this asks for an f64. The body is read again, with `dt` in an f64 register.
 *     x32[i] += dt          It is still weak, so here it is rounded.
 *
 * A function without an f64 is read once, and needs none. */
#include "assembler/expressions/expressions.h"

#include <string.h>

/* A variable only ever moves down this list, so reading again comes to an end. */
typedef enum width { NOT_WEAK, WEAK_32, WEAK_64, FIXED_32, FIXED_64 } width;

static kvm_scalar scalar_of(width w) {
    return w == NOT_WEAK ? KVM_NO_TYPE : w == WEAK_64 || w == FIXED_64 ? KVM_F64 : KVM_F32;
}

static uint32_t *find(const asm_body *body, asm_token name) {
    return bc_map_find(&body->weak_variables, name.text, name.span.length);
}

static _Noreturn void read_again(asm_body *body) {
    body->must_read_again = !body->is_faulty;
    asm_give_up(body->as);
}

kvm_scalar asm_weak_variable_scalar(const asm_body *body, asm_token name) {
    const uint32_t *own = find(body, name);
    return own ? scalar_of(*own) : KVM_NO_TYPE;
}

asm_operand asm_read_variable(asm_body *body, asm_operand value, asm_preference preference) {
    if (!body->is_python || value.value == BC_NONE || !bc_is_register(body->code, value.value)) return value;
    const char *name = body->code->values.at[value.value].name;
    uint32_t *own = name ? bc_map_find(&body->weak_variables, name, strlen(name)) : NULL;
    if (!own || *own > WEAK_64) return value;
    if (*own == WEAK_32 && preference.real == KVM_F64) {
        *own = WEAK_64;
        read_again(body);
    }
    if (preference.real == KVM_F32) value = asm_promote(body, value, KVM_F32);
    value.is_weak = true;
    return value;
}

void asm_note_assignment(asm_body *body, const asm_target *target, const asm_operand *value) {
    if (!body->is_python) return;
    asm_type type = asm_type_of(body, value);
    bool is_weak = asm_is_exact(value) || value->is_weak;
    if (type.rank || !asm_is_float(body, value)) return;
    width given = type.scalar == KVM_F64 ? (is_weak ? WEAK_64 : FIXED_64) : is_weak ? WEAK_32 : FIXED_32;
    uint32_t *own = find(body, target->name);
    if (!own) {
        if (!is_weak || target->stated.scalar || asm_find_register(body, target->name) != BC_NONE) return;
        *bc_map_slot(body->arena, &body->weak_variables, target->name.text, target->name.span.length) = given;
        /* Parts of the value may have been computed as f32. */
        if (given == WEAK_64) read_again(body);
        return;
    }
    if (given <= *own) return;
    bool keeps_register = scalar_of(given) == scalar_of(*own);
    *own = given;
    /* Where it was read as weak, an f64 may have been rounded. */
    if (!keeps_register || given == FIXED_64) read_again(body);
}
