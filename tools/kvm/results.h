/* What a run gives back, the arrays that it may write and its results, and where each goes. */
#ifndef TOOLS_KVM_RESULTS_H
#define TOOLS_KVM_RESULTS_H

#include "tools/arrays/array.h"
#include "tools/common/files.h"
#include "tools/kvm/arguments.h"
#include "tools/kvm/array_path.h"

typedef struct product {
    const kvm_param_info *declared;
    const kvm_value *value;
    input *origin; /* NULL for a result */
    bool saved;    /* and so not printed */
} product;

typedef struct destination {
    const product *source;
    array_format format;
    output file;
} destination;

/* Start from zeros. */
typedef struct results {
    const arguments *args;
    kvm_value *returned;
    uint32_t returned_count;
    product *products;
    size_t product_count;
    destination *destinations;
    size_t destination_count;
} results;

/* Checks each "name=FILE", and cuts it at its '='. */
exit_status results_plan(results *all, const arguments *args, const word_list *words);

/* Writes every file, prints the rest to `text`, and only then puts the files in place. */
exit_status results_deliver(results *all, FILE *text);

void results_release(results *all);

/* A value's scalars, readable until it is closed. */
exit_status value_open(const kvm_value *value, array *values);
void value_close(const kvm_value *value);

#endif
