/* Formatting for results, reports and traces. */
#include "tools/kvm/show.h"

#include "tools/common/matrices.h"
#include "tools/common/messages.h"

#include <unistd.h>

enum { MOST_ELEMENTS_SHOWN = 100 };

type_text show_type(kvm_type type) {
    type_text name;
    type.access = 0;
    kvm_format_type(name.text, sizeof name.text, type);
    return name;
}

type_text show_param_type(const kvm_param_info *param) {
    type_text name;
    param_format_type(name.text, sizeof name.text, param);
    return name;
}

const char *show_access(kvm_type type) {
    static const char *const names[] = {[KVM_IN] = "in", [KVM_OUT] = "out", [KVM_INOUT] = "inout"};
    return type.rank > 0 && type.access < COUNT_OF(names) ? names[type.access] : NULL;
}

/* `first` counts in items of this axis. If `edge` is not 0, only that many show at each end of an axis. */
static void show_axis(FILE *out, const array *values, uint32_t rank, uint32_t axis, uint64_t first,
                      uint64_t edge) {
    if (axis == values->axes) {
        char text[64];
        kvm_format_scalar(text, sizeof text, values->scalar,
                          values->data + first * kvm_scalar_size(values->scalar));
        fputs(text, out);
        return;
    }
    uint64_t length = values->shape[axis];
    fputc('[', out);
    for (uint64_t i = 0; i < length; i++) {
        if (i > 0) fputs(", ", out);
        if (edge && axis < rank && i == edge && length > 2 * edge) {
            fputs("..., ", out);
            i = length - edge;
        }
        show_axis(out, values, rank, axis + 1, first * length + i, edge);
    }
    fputc(']', out);
}

bool show_shortens(FILE *out, uint64_t elements) {
    return elements > MOST_ELEMENTS_SHOWN && isatty(fileno(out));
}

void show_array(FILE *out, const array *values, uint32_t rank) {
    /* The most that keep (2 * edge)^rank within the elements shown. */
    static const uint64_t edges[KVM_MAX_RANK + 1] = {0, 3, 3, 2, 1};
    uint64_t elements = array_count(values);
    for (uint32_t axis = rank; axis < values->axes; axis++) elements /= values->shape[axis];
    if (elements == 0)
        fputs("[]", out);
    else
        show_axis(out, values, rank, 0, 0, show_shortens(out, elements) ? edges[rank] : 0);
}

void show_value(FILE *out, const kvm_value *value) {
    array values = array_of_type(value->type, NULL, &value->as);
    show_array(out, &values, 0);
}

void show_features(FILE *out, uint32_t features, const char *quote) {
    static const struct {
        kvm_feature bit;
        const char *name;
    } known[] = {{KVM_FEATURE_F64, "f64"}, {KVM_FEATURE_INT64, "int64"}, {KVM_FEATURE_ATOMIC64, "atomic64"}};
    const char *separator = "";
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (!(features & known[i].bit)) continue;
        fprintf(out, "%s%s%s%s", separator, quote, known[i].name, quote);
        separator = ", ";
    }
}

/* The length of the character that starts here; 0 if it is malformed. */
static size_t utf8_length(const unsigned char *text) {
    if (text[0] < 0x80) return 1;
    if (text[0] < 0xc2 || text[0] > 0xf4) return 0;
    size_t length = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
    uint32_t code = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    return code < lowest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff) ? 0 : length;
}

void show_json_string(FILE *out, const char *text) {
    fputc('"', out);
    for (const unsigned char *next = (const unsigned char *)text; *next;) {
        size_t length = utf8_length(next);
        if (length == 0 || *next < ' ')
            fprintf(out, "\\u%04x", length ? *next : 0xfffdU);
        else if (*next == '"' || *next == '\\')
            fprintf(out, "\\%c", *next);
        else
            fwrite(next, 1, length, out);
        next += length ? length : 1;
    }
    fputc('"', out);
}

void show_size(FILE *out, uint64_t bytes, const char *after) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double size = (double)bytes;
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < COUNT_OF(units); unit++) size /= 1024;
    fprintf(out, "%.4g %s%s", size, units[unit], after);
}

const char *show_bool(bool value) {
    return value ? "true" : "false";
}
