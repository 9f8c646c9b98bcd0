/* Calls of the source's own functions. A func that leaves types out is written out for those of each call. */
#include "assembler/expressions/expressions.h"
#include "assembler/library.h"

#include <string.h>

/* A func that is being written out counts as several levels of an expression, for the stack's sake. */
enum { FUNC_DEPTH = 8, MAX_TOTAL_DEPTH = 3 * ASM_MAX_DEPTH };

asm_symbol *asm_function_named(const asm_body *body, asm_token name) {
    asm_symbol *symbol = asm_find_symbol(body->as, name.text, name.span.length);
    if (!symbol || symbol->kind != ASM_SYMBOL_FUNCTION) return NULL;
    /* A program's own `min` hides the built-in one from the program alone. */
    return symbol->is_library || !body->symbol->is_library ? symbol : NULL;
}

bool asm_has_plain_results(const asm_body *body, asm_token name, unsigned count) {
    const asm_symbol *symbol = asm_function_named(body, name);
    if (!symbol || !asm_is_in_module(symbol)) return false;
    const bc_function *callee = &body->as->module->functions.at[symbol->index];
    BC_EACH (const bc_param, result, callee->results)
        if (result->rows && !result->type.rank) return !count || count == callee->results.count;
    return true;
}

static asm_type type_of_param(const bc_param *param) {
    return asm_type_from(param->type, param->rows);
}

/* ---- Unknown functions ---- */

static const char *foreign_hint(asm_body *body, asm_token name) {
    static const char *const foreign[][2] = {
        {"int", "i32"},           {"float", "f32"},    {"double", "f64"},  {"uint", "u32"},
        {"vec2", "vec"},          {"vec3", "vec"},     {"vec4", "vec"},    {"mat2", "mat"},
        {"mat3", "mat"},          {"mix", "lerp"},     {"clip", "clamp"},  {"norm", "length"},
        {"determinant", "det"},   {"inv", "inverse"},  {"fabs", "abs"},    {"size", "len"},
        {"inversesqrt", "rsqrt"}, {"identity", "eye"}, {"where", "select"}};
    for (size_t i = 0; i < BC_COUNT(foreign); i++)
        if (asm_token_is(name, foreign[i][0]))
            return bc_sprintf(body->as->arena, "did you mean '%s'?", asm_spell(body, foreign[i][1]));
    if (memchr(name.text, '.', name.span.length) && asm_find_register(body, name) != BC_NONE)
        return "there are no methods: write a function before its operand, as in length(v)";
    if (asm_is_builtin(body, name)) return "it is built in: leave 'call' or 'launch' out";
    return asm_is_value(body, name) && !asm_token_is(asm_base_name(name), "warp")
               ? "it is a value: an index stands in square brackets, and a product needs its '*'"
               : NULL;
}

static _Noreturn void fail_on_function(asm_body *body, asm_token name) {
    asm_context *as = body->as;
    asm_guess guess = asm_start_guess(as, name.text, name.span.length);
    asm_consider_symbols(&guess, ASM_SYMBOL_FUNCTION);
    const char *hint = foreign_hint(body, name);
    const char *in_library = asm_library_function_hint(as->arena, name.text, name.span.length);
    if (!in_library) asm_consider_builtins(&guess);
    if (!hint) hint = asm_guess_hint(&guess, in_library);
    asm_fail(as, name.span, hint, "unknown function '%.*s'", ASM_QUOTE(name));
}

/* `svd(m)` calls the library's `svd_f32x3x3`. */
static asm_symbol *library_func_for(asm_body *body, asm_token name, const asm_operand *first) {
    const char *full = bc_sprintf(asm_scratch(body), "%.*s_%s", ASM_QUOTE(name),
                                  asm_type_name(asm_type_of(body, first)).text);
    asm_symbol *symbol = asm_find_symbol(body->as, full, strlen(full));
    return symbol && symbol->is_library && symbol->kind == ASM_SYMBOL_FUNCTION && first->rows ? symbol : NULL;
}

/* ---- Writing a func out ---- */

static const char *instance_name(asm_body *body, const asm_symbol *symbol, const asm_argument_types *types) {
    asm_context *as = body->as;
    bc_buffer name = {0};
    bc_appendf(as->module->arena, &name, "%s", symbol->name);
    unsigned k = 0;
    for (const bc_param *param = symbol->pattern->params.at; k < types->count;
         param += bc_param_width(param), k++) {
        if (param->type.scalar) continue;
        bc_type_text type = asm_type_name(types->at[k]);
        bc_appendf(as->module->arena, &name, "_%.*s", (int)strcspn(type.text, "["), type.text);
    }
    uint32_t length = name.count;
    for (;;) {
        const asm_symbol *owner = asm_find_symbol(as, name.at, name.count);
        if ((!owner || owner == symbol) &&
            !(*bc_map_slot(as->arena, &body->shared->names, name.at, name.count))++)
            return name.at;
        name.count = length;
        bc_appendf(as->module->arena, &name, "_%u", ++body->shared->renamed_count);
    }
}

static const char *describe_types(asm_body *body, const asm_argument_types *types) {
    bc_buffer text = {0};
    bc_append(body->as->arena, &text, "", 0);
    for (unsigned k = 0; k < types->count; k++)
        bc_appendf(body->as->arena, &text, "%s%s", k ? ", " : "", asm_type_name(types->at[k]).text);
    return text.at;
}

static uint32_t write_out(asm_body *body, asm_symbol *symbol, const asm_argument_types *types,
                          bool prefers_f64, asm_span call) {
    asm_context *as = body->as;
    if (symbol->state == ASM_READING)
        asm_fail(as, call, "use a loop, with a local array as its stack",
                 "this call of '%.80s' is recursive, and there is no recursion", symbol->name);
    if (body->depth + FUNC_DEPTH + ASM_MAX_DEPTH > MAX_TOTAL_DEPTH)
        asm_fail(as, call, "state the types of some of them",
                 "funcs that leave their types out call each other too deeply here");
    asm_lexer resume = as->lexer;
    uint32_t errors = as->error_count, index = as->module->functions.count;
    symbol->state = ASM_READING;
    if (asm_add_instance(as, symbol, instance_name(body, symbol, types), types)) {
        as->layouts.at[index].prefers_f64 = prefers_f64;
        asm_read_body(body->shared, symbol, index, body->depth + FUNC_DEPTH);
    }
    as->lexer = resume;
    as->layouts.at[index].call = call;
    symbol->state = as->layouts.at[index].is_faulty ? ASM_BROKEN : ASM_READY;
    if (as->error_count > errors)
        asm_note(as, call, "'%.80s' is called here, with (%s)", symbol->name, describe_types(body, types));
    if (symbol->state == ASM_BROKEN) asm_give_up(as);
    return index;
}

static uint32_t find_instance(asm_body *body, asm_symbol *symbol, asm_values arguments, bool prefers_f64,
                              asm_span call) {
    asm_argument_types types = {BC_NEW(asm_scratch(body), asm_type, arguments.count), arguments.count,
                                KVM_F32};
    for (unsigned k = 0; k < arguments.count; k++)
        if (bc_widened(asm_type_of(body, &arguments.at[k]).scalar) == KVM_F64) types.real = KVM_F64;
    const bc_param *param = symbol->pattern->params.at;
    bool depends_on_call = false;
    BC_EACH (const bc_param, any, symbol->pattern->params) depends_on_call |= !any->type.scalar;
    for (unsigned k = 0; k < arguments.count; k++, param += bc_param_width(param)) {
        asm_operand *argument = &arguments.at[k];
        if (!param->type.scalar)
            asm_type_literal(body, argument, asm_argument_scalar(&argument->number, types.real));
        types.at[k] = param->type.scalar ? type_of_param(param) : asm_type_of(body, argument);
    }
    bc_buffer key = {0};
    bc_appendf(asm_scratch(body), &key, "%s %d %d ", symbol->name, depends_on_call ? types.real : 0,
               prefers_f64);
    if (depends_on_call) bc_append(asm_scratch(body), &key, types.at, types.count * sizeof *types.at);
    const uint32_t *known = bc_map_find(&body->shared->instances, key.at, key.count);
    if (known) return *known;
    uint32_t index = write_out(body, symbol, &types, prefers_f64, call);
    *bc_map_slot(body->as->arena, &body->shared->instances, key.at, key.count) = index;
    return index;
}

/* ---- Arguments ---- */

unsigned asm_count_params(const bc_param *params, uint32_t count) {
    unsigned own = 0;
    for (uint32_t k = 0; k < count; k += bc_param_width(&params[k])) own++;
    return own;
}

static asm_operand empty_array(asm_body *body, asm_type type) {
    type.access = KVM_INOUT;
    asm_operand array = asm_new_value(body, type, NULL), lengths[KVM_MAX_RANK];
    for (unsigned d = 0; d < type.rank; d++)
        lengths[d] = asm_implied(body, bc_constant(body->code, KVM_U32, 0));
    asm_emit(body, BC_ALLOC, &array, 1, lengths, type.rank);
    return array;
}

static asm_operand default_argument(asm_body *body, const bc_param *param) {
    if (param->type.rank) return empty_array(body, type_of_param(param));
    asm_operand scalars[KVM_MAX_COMPONENTS] = {0};
    for (unsigned k = 0; k < param->type.components; k++)
        scalars[k] = asm_implied(body, bc_constant(body->code, param->type.scalar, param->default_bits[k]));
    return asm_gather(body, scalars, 0, param->type.components);
}

/* As the disassembler writes it, a call has an argument for each row of a matrix. */
static bool lists_rows(const bc_function *callee, const asm_node *call, bool takes_rows) {
    return takes_rows && call->child_count == callee->params.count;
}

static asm_values evaluate_arguments(asm_body *body, const bc_function *header, asm_node *call, bool by_row,
                                     kvm_scalar real) {
    asm_values arguments = {BC_NEW(asm_scratch(body), asm_operand, call->child_count), 0};
    uint32_t k = 0, count = asm_count_params(header->params.at, header->params.count);
    for (asm_node *item = call->first; item; item = item->next) {
        if (k >= header->params.count)
            asm_fail(body->as, item->span, NULL, "'%.80s' takes %u argument%s, but is given %u", header->name,
                     count, count == 1 ? "" : "s", call->child_count);
        const bc_param *param = &header->params.at[k];
        arguments.at[arguments.count++] =
            asm_evaluate(body, item, asm_prefer_only(param->type.scalar ? param->type.scalar : real));
        k += by_row ? 1 : bc_param_width(param);
    }
    for (; k < header->params.count; k++) {
        const bc_param *param = &header->params.at[k];
        if (!param->has_default)
            asm_fail(body->as, call->span, NULL, "'%.80s' needs an argument for '%.80s%s%s'", header->name,
                     param->name, param->type.scalar ? ": " : "",
                     param->type.scalar ? asm_type_name(type_of_param(param)).text : "");
    }
    return arguments;
}

/* The widest float type among the arguments that are weak, or among those that are fixed. */
static kvm_scalar widest_float(const asm_body *body, asm_values arguments, bool is_weak) {
    kvm_scalar widest = KVM_NO_TYPE;
    for (unsigned k = 0; k < arguments.count; k++) {
        kvm_scalar own = bc_widened(asm_type_of(body, &arguments.at[k]).scalar);
        if (bc_is_float(own) && arguments.at[k].is_weak == is_weak && widest != KVM_F64) widest = own;
    }
    return widest;
}

/* Gives the float literals among the arguments of a func without types the type `real`, weakly. */
static void type_float_literals(asm_body *body, const bc_function *header, asm_values arguments,
                                kvm_scalar real) {
    const bc_param *param = header->params.at;
    for (unsigned k = 0; k < arguments.count; k++, param += bc_param_width(param)) {
        asm_operand *argument = &arguments.at[k];
        if (param->type.scalar || !asm_is_exact(argument) || !asm_number_is_float(&argument->number))
            continue;
        asm_type_literal(body, argument, real ? real : KVM_F32);
        argument->is_weak = true;
    }
}

/* A func's weak arguments meet its others, as an operator's do. With no others, its results are weak. */
static asm_values evaluate_untyped_arguments(asm_body *body, const bc_function *header, asm_node *call,
                                             kvm_scalar real, kvm_scalar *weak_result) {
    uint32_t first_inst = body->code->insts.count;
    asm_values arguments =
        evaluate_arguments(body, header, call, false, call->learned.real ? call->learned.real : real);
    kvm_scalar fixed = widest_float(body, arguments, false);
    if (!fixed) type_float_literals(body, header, arguments, real);
    kvm_scalar weak = widest_float(body, arguments, true);
    if (!fixed) *weak_result = weak;
    if (!fixed || !weak || weak == fixed || call->learned.real) return arguments;
    call->learned.real = (uint8_t)fixed;
    asm_truncate(body, first_inst);
    return evaluate_arguments(body, header, call, false, fixed);
}

static void match_arguments(asm_body *body, const bc_function *callee, asm_values arguments, bool by_row,
                            bool converts, asm_operands *out) {
    const asm_operand *argument = arguments.at;
    for (uint32_t k = 0; k < callee->params.count;) {
        const bc_param *param = &callee->params.at[k];
        asm_type type = type_of_param(param);
        if (by_row && !type.rank) type.rows = 0;
        asm_operand value =
            argument < arguments.at + arguments.count ? *argument++ : default_argument(body, param);
        const char *need = bc_sprintf(asm_scratch(body), "the argument for '%.80s' must be", param->name);
        value = asm_pass(body, value, type, converts, need);
        asm_append_rows(body, out, value, type.rank ? 0 : type.rows);
        k += type.rank ? 1 : asm_row_count(type);
    }
}

static uint32_t call_library_by_type(asm_body *body, asm_node *call, asm_operands *out) {
    if (call->child_count != 1 ||
        !asm_library_function_hint(asm_scratch(body), call->name.text, call->name.span.length))
        fail_on_function(body, call->name);
    asm_operand matrix = asm_evaluate(body, call->first, (asm_preference){0});
    asm_symbol *symbol = library_func_for(body, call->name, &matrix);
    if (!symbol) {
        const char *any = bc_sprintf(asm_scratch(body), "%.*s_f32x2x2", ASM_QUOTE(call->name));
        if (!asm_find_symbol(body->as, any, strlen(any))) fail_on_function(body, call->name);
        asm_fail(body->as, matrix.span, NULL,
                 "'%.*s' takes a matrix of floats, 2 by 2 or 3 by 3, but '%s' is %s", ASM_QUOTE(call->name),
                 asm_text_of(body->as, matrix.span), asm_describe(body, &matrix));
    }
    asm_read_pattern(body->as, symbol);
    uint32_t index = symbol->pattern
                         ? find_instance(body, symbol, (asm_values){&matrix, 1}, false, call->span)
                         : symbol->index;
    asm_append_rows(body, out, matrix, matrix.rows);
    return index;
}

/* `real` is the float type that the caller prefers. An inferred result of the type `*weak_result` is weak. */
static uint32_t pass_arguments(asm_body *body, asm_node *call, bool converts, kvm_scalar real,
                               asm_operands *out, kvm_scalar *weak_result) {
    asm_context *as = body->as;
    asm_symbol *symbol = asm_function_named(body, call->name);
    if (!symbol) return call_library_by_type(body, call, out);
    asm_read_pattern(as, symbol);
    body->is_tainted |= symbol->state == ASM_BROKEN;
    asm_check_taint(body);
    /* Copies, since writing a func out moves the module's functions. */
    bc_function callee = symbol->pattern ? *symbol->pattern : as->module->functions.at[symbol->index];
    bool by_row = lists_rows(&callee, call, !symbol->pattern && (!converts || callee.kind == KVM_KERNEL));
    asm_values arguments = symbol->pattern
                               ? evaluate_untyped_arguments(body, &callee, call, real, weak_result)
                               : evaluate_arguments(body, &callee, call, by_row, KVM_NO_TYPE);
    uint32_t index =
        symbol->pattern ? find_instance(body, symbol, arguments, real == KVM_F64, call->span) : symbol->index;
    callee = as->module->functions.at[index];
    match_arguments(body, &callee, arguments, by_row, converts, out);
    return index;
}

uint32_t asm_pass_arguments(asm_body *body, asm_node *call, bool converts, asm_operands *out) {
    return pass_arguments(body, call, converts, KVM_NO_TYPE, out, &(kvm_scalar){KVM_NO_TYPE});
}

asm_values asm_call_function(asm_body *body, asm_node *call, asm_preference preference, bool is_dropped) {
    asm_operands *arguments = BC_NEW(asm_scratch(body), asm_operands, 1);
    kvm_scalar weak_result = KVM_NO_TYPE;
    uint32_t index = pass_arguments(body, call, true, preference.real, arguments, &weak_result);
    const asm_layout *layout = &body->as->layouts.at[index];
    const bc_function *callee = &body->as->module->functions.at[index];
    uint32_t count = is_dropped ? 0 : callee->results.count;
    asm_values results = {BC_NEW(asm_scratch(body), asm_operand, count), 0};
    asm_operand *rows = BC_NEW(asm_scratch(body), asm_operand, count);
    for (uint32_t k = 0; k < count; results.count++) {
        const bc_param *result = &callee->results.at[k];
        results.at[results.count] = asm_new_value(body, type_of_param(result), NULL);
        results.at[results.count].is_weak = layout->infers_results && bc_is_float(result->type.scalar) &&
                                            (layout->is_weak || result->type.scalar == weak_result);
        for (unsigned r = 0; r < bc_param_width(result); r++)
            rows[k++] = asm_row(body, results.at[results.count], r);
    }
    asm_emit(body, BC_CALL, rows, count, arguments->at, arguments->count)->aux = index;
    return results;
}

/* ---- A func's own derivative ---- */

/* Appends a value of each one's type, or of each float's. */
static void append_like(asm_body *body, asm_values *values, const bc_param *params, uint32_t count,
                        bool only_floats) {
    for (uint32_t k = 0; k < count; k += bc_param_width(&params[k]))
        if (!only_floats || bc_is_float(params[k].type.scalar))
            values->at[values->count++] = asm_new_value(body, type_of_param(&params[k]), NULL);
}

/* An adjoint that leaves types out is written out for those that it will be given. */
static uint32_t find_adjoint_instance(asm_body *body, asm_symbol *symbol, asm_span span) {
    const bc_function *own = body->function;
    asm_values given = {BC_NEW(asm_scratch(body), asm_operand, own->params.count + 2 * own->results.count),
                        0};
    append_like(body, &given, own->params.at, own->params.count, false);
    append_like(body, &given, own->results.at, own->results.count, false);
    append_like(body, &given, own->results.at, own->results.count, true);
    unsigned count = asm_count_params(symbol->pattern->params.at, symbol->pattern->params.count);
    if (count != given.count)
        asm_fail(body->as, span,
                 "an adjoint takes the func's arguments, its results, and the adjoints of its float results",
                 "'%.80s' has %u parameters, but as the adjoint of '%.80s' it needs %u", symbol->name, count,
                 body->symbol->name, given.count);
    return find_instance(body, symbol, given, widest_float(body, given, false) == KVM_F64, span);
}

void asm_read_adjoint(asm_body *body) {
    asm_context *as = body->as;
    asm_token name = asm_advance(&as->lexer);
    asm_symbol *symbol = asm_function_named(body, name);
    if (!symbol) fail_on_function(body, name);
    if (body->blocks.count || body->function->adjoint)
        asm_fail(as, body->first.span, NULL, "a func names one adjoint, outside any if or loop");
    asm_read_pattern(as, symbol);
    body->is_tainted |= symbol->state == ASM_BROKEN;
    asm_check_taint(body);
    if (body->is_inferring) return;
    body->function->adjoint =
        1 + (symbol->pattern ? find_adjoint_instance(body, symbol, name.span) : symbol->index);
}
