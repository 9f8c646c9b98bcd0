/* Extended instruction sets: which one an instruction belongs to, lines from debug information, and printf.
 */
#include "assembler/spirv/importer.h"

#include <spirv/unified1/AMD_shader_trinary_minmax.h>
#include <string.h>

/* From NonSemantic.Shader.DebugInfo.100. */
enum { DEBUG_SOURCE = 35, DEBUG_LINE = 103 };

static void debug_line(spv_importer *im) {
    const spv_id *source = spv_id_at(im, 5);
    uint32_t line = spv_constant_at(im, 6), column = spv_constant_at(im, 8);
    spv_fetch(im, source->at ? source->at : im->inst.at);
    SPV_NEED(im, im->inst.op == SpvOpExtInst && spv_word(im, 4) == DEBUG_SOURCE, "a line has no source");
    spv_set_line(im, spv_id_at(im, 5), line, column);
}

typedef struct printer {
    spv_importer *im;
    bc_buffer format;
    BC_LIST(bc_ref) values;
    uint32_t next; /* the word of the next argument */
} printer;

static void put(printer *p, const char *text, size_t length) {
    bc_append(p->im->module->arena, &p->format, text, length);
}

/* The argument as the conversion reads it: C would take its bits for that type. */
static bc_ref printed_part(spv_importer *im, spv_value value, uint32_t k, char conversion) {
    const spv_type *type = value.type->scalar;
    bc_ref x = value.parts[k];
    if (strchr("feg", conversion)) return type->kind == SPV_FLOAT ? x : spv_to(im, KVM_F64, x);
    if (type->kind == SPV_FLOAT) x = spv_encode(im, type, x);
    return spv_extend(im, x, type->width, conversion == 'd' || conversion == 'i');
}

/* Reads what follows a `%`, and returns the rest. */
static const char *convert(printer *p, const char *text) {
    spv_importer *im = p->im;
    size_t width = strspn(text, "0123456789");
    size_t size = width + (text[width] == '.' ? 1 + strspn(text + width + 1, "0123456789") : 0);
    const char *end = text + size;
    if (*end == 'v' && end[1] >= '2' && end[1] <= '4') end += 2;
    end += strspn(end, "lh");
    char conversion = (char)(*end == 'F' ? 'f' : *end);
    if (!conversion || !strchr("diuxXfeg", conversion))
        spv_refuse(im,
                   "of debugPrintfEXT's conversions, only %%d %%i %%u %%x %%X %%f %%e and %%g are supported, "
                   "with no flag but 0");
    if (conversion == 'u' && end[1] == 'l') end++;
    if (p->next == im->inst.count) spv_refuse(im, "debugPrintfEXT has too few values for its format");
    bool is_float = strchr("feg", conversion);
    const char *zero = "";
    if (!is_float && size > width) {
        if (width)
            spv_refuse(im, "in debugPrintfEXT, an integer may have a width or a precision, but not both");
        size_t skipped = 1 + strspn(text + 1, "0");
        text += skipped;
        size -= skipped;
        if (size) zero = "0";
    }
    spv_value value = spv_numbers_at(im, p->next++);
    for (uint32_t k = 0; k < value.type->scalars; k++) {
        bc_ref part = printed_part(im, value, k, conversion);
        BC_PUSH(im->scratch, p->values, part);
        bc_appendf(im->module->arena, &p->format, "%s{:%s%.*s%c}", k ? ", " : "", zero, (int)size, text,
                   strchr("iu", conversion) ? 'd' : conversion);
    }
    if (p->values.count > BC_MAX_OPERANDS)
        spv_refuse(im, "debugPrintfEXT is past the limit of %d values", BC_MAX_OPERANDS);
    return end + 1;
}

static void print(spv_importer *im) {
    const char *text = spv_id_at(im, 5)->text;
    SPV_NEED(im, text, "a format is no string");
    spv_charge(im, strlen(text));
    printer p = {.im = im, .next = 6};
    put(&p, "", 0);
    /* A print ends its line by itself. */
    while (*text && strcmp(text, "\n") != 0) {
        if (*text == '%' && text[1] != '%') {
            text = convert(&p, text + 1);
            continue;
        }
        put(&p, text, 1);
        if (*text == '{' || *text == '}') put(&p, text, 1);
        text += *text == '%' ? 2 : 1;
    }
    bc_inst *inst = bc_add_inst(im->b.code, BC_PRINT, 0, p.values.count, im->b.loc);
    inst->text = p.format.at;
    for (uint32_t k = 0; k < p.values.count; k++) inst->src[k] = p.values.at[k];
}

/* AMD's min3, max3 and mid3, each for floats, unsigned and signed integers in that order. */
static void choose_of_three(spv_importer *im) {
    uint32_t function = spv_word(im, 4);
    SPV_NEED(im,
             function >= AMD_shader_trinary_minmaxFMin3AMD && function <= AMD_shader_trinary_minmaxSMid3AMD,
             "an extended instruction is not in its set");
    spv_value result = spv_numbers_result(im);
    for (uint32_t k = 0; k < result.type->scalars; k++) {
        bc_ref x[3];
        for (uint32_t i = 0; i < 3; i++) {
            spv_value value = spv_numbers_at(im, 5 + i);
            x[i] = function % 3 == 1 ? spv_part(im, value, k) : spv_integer(im, value, k, function % 3 == 0);
        }
        bc_op op = function <= AMD_shader_trinary_minmaxSMin3AMD ? BC_MIN : BC_MAX;
        bc_ref pair = spv_op2(im, op, x[0], x[1]);
        if (function >= AMD_shader_trinary_minmaxFMid3AMD) {
            x[2] = spv_op2(im, BC_MIN, pair, x[2]);
            pair = spv_op2(im, BC_MIN, x[0], x[1]);
        }
        result.parts[k] = spv_fit(im, result.type->scalar, spv_op2(im, op, pair, x[2]));
    }
}

bool spv_extended(spv_importer *im) {
    if (im->inst.op != SpvOpExtInst) return false;
    const char *set = spv_id_at(im, 3)->text;
    SPV_NEED(im, set, "an extended instruction has no set");
    if (!strcmp(set, "GLSL.std.450")) {
        spv_glsl_function(im);
    } else if (!strcmp(set, "SPV_AMD_shader_trinary_minmax")) {
        choose_of_three(im);
    } else if (!strcmp(set, "NonSemantic.DebugPrintf")) {
        print(im);
    } else if (!strcmp(set, "NonSemantic.Shader.DebugInfo.100")) {
        if (spv_word(im, 4) == DEBUG_LINE) debug_line(im);
    } else if (strncmp(set, "NonSemantic.", strlen("NonSemantic.")) != 0 &&
               strcmp(set, "OpenCL.DebugInfo.100") != 0 && strcmp(set, "DebugInfo") != 0) {
        int length = 0;
        while (length < 80 && set[length] > ' ' && set[length] <= '~') length++;
        spv_refuse(im, "the instruction set '%.*s' is not supported", length, set);
    }
    return true;
}
