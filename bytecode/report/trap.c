/* The message of a failed check. */
#include "bytecode/eval.h"
#include "bytecode/report.h"
#include "bytecode/support/error.h"

#include <stdio.h>

static bc_number_text operand(const bc_code *code, const bc_inst *check, const uint64_t *values, unsigned k) {
    return bc_format_number(bc_scalar_of(code, check->src[k]), values[k]);
}

static void describe_index(const bc_code *code, const bc_inst *check, const uint64_t *values,
                           kvm_error *error) {
    char indices[KVM_MAX_RANK * (sizeof(bc_number_text) + 2)] = "", *end = indices;
    for (unsigned k = 2; k < check->src_count; k++)
        end = stpcpy(stpcpy(end, k > 2 ? ", " : ""), operand(code, check, values, k).text);
    bc_number_text length = operand(code, check, values, 1);
    if (check->src_count == 3)
        bc_fail(error, KVM_ERROR_TRAP, "%.200s[%s] is out of bounds: the array has length %s", check->text,
                indices, length.text);
    else
        bc_fail(error, KVM_ERROR_TRAP, "%.200s[%s] is out of bounds: dimension %u has length %s", check->text,
                indices, check->aux, length.text);

    kvm_scalar type = bc_scalar_of(code, check->src[2 + check->aux]);
    uint64_t below_zero = -values[2 + check->aux] & bc_type_mask(type);
    if (!bc_is_signed(type) && below_zero && below_zero <= UINT16_MAX)
        bc_hint(error, "an unsigned index wraps: this one went %u below zero", (unsigned)below_zero);
}

static void describe_fields(const bc_code *code, const bc_inst *check, const uint64_t *values,
                            kvm_error *error) {
    char line[sizeof error->message];
    bc_inst fields = *check;
    fields.src++;
    fields.src_count--;
    size_t length = bc_format_line(line, sizeof line, code, &fields, values + 1) - 1;
    bc_fail(error, KVM_ERROR_TRAP, "%s%.*s",
            check->aux ? "" : "assertion failed: ", (int)(length < sizeof line ? length : sizeof line), line);
}

kvm_status bc_describe_trap(const bc_module *module, const bc_code *code, const bc_inst *check,
                            const uint64_t *values, kvm_error *error) {
    if (!error) return KVM_ERROR_TRAP;
    if (check->op == BC_CHECK_INDEX) {
        describe_index(code, check, values, error);
    } else if (check->op == BC_CHECK_DIVISOR) {
        bc_fail(error, KVM_ERROR_TRAP, "division by zero: %s %s, 0", bc_ops[check->aux].mnemonic,
                operand(code, check, values, 1).text);
    } else if (check->op == BC_CHECK_STEP) {
        bc_fail(error, KVM_ERROR_TRAP, "the step of a for loop is %s, and must be at least 1",
                operand(code, check, values, 0).text);
        bc_hint(error, "only a negative literal step counts down");
    } else if (check->src_count > 1) {
        describe_fields(code, check, values, error);
    } else {
        bc_fail(error, KVM_ERROR_TRAP, "assertion failed%s%s", *check->text ? ": " : "", check->text);
    }
    bc_set_place(module, check->loc, &error->at);
    return KVM_ERROR_TRAP;
}
