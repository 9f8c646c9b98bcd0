/* Types, values, features and strings as text and as JSON. */
#ifndef TOOLS_KVM_SHOW_H
#define TOOLS_KVM_SHOW_H

#include "tools/arrays/array.h"

#include <stdio.h>

typedef struct type_text {
    char text[32];
} type_text;

/* "f32x3[,]", without the access. */
type_text show_type(kvm_type type);
type_text show_param_type(const kvm_param_info *param);

/* "in", "out" or "inout"; NULL for what has none. */
const char *show_access(kvm_type type);

/* "[1, 2, 3]", shortened past 100 elements on a terminal. `rank` axes count as elements; any other is a
 * vector's. */
void show_array(FILE *out, const array *values, uint32_t rank);

bool show_shortens(FILE *out, uint64_t elements);

/* A scalar or a vector. */
void show_value(FILE *out, const kvm_value *value);

/* The names of kvm_feature bits, with commas between them and `quote` around each. */
void show_features(FILE *out, uint32_t features, const char *quote);

/* With its quotes. Bytes that are not UTF-8 become U+FFFD. */
void show_json_string(FILE *out, const char *text);

/* "1.5 MiB", then `after`. */
void show_size(FILE *out, uint64_t bytes, const char *after);

const char *show_bool(bool value);

#endif
