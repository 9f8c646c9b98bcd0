#include "tools/kvm/show_block.h"

#include "tools/kvm/show.h"

#include <inttypes.h>
#include <string.h>

enum { EDGE = 3 };

static void show_part(FILE *out, const block_part *part, const unsigned char *memory) {
    const kvm_layout *layout = part->layout;
    memory += part->at[BLOCK_PADDED].offset;
    if (layout->kind == KVM_LAYOUT_SCALAR) {
        char text[64];
        _Alignas(uint64_t) unsigned char scalar[sizeof(uint64_t)];
        kvm_format_scalar(text, sizeof text, layout->scalar,
                          memcpy(scalar, memory, kvm_scalar_size(layout->scalar)));
        fputs(text, out);
        return;
    }
    bool is_struct = layout->kind == KVM_LAYOUT_STRUCT,
         is_shortened = !is_struct && show_shortens(out, part->length);
    fputc(is_struct ? '{' : '[', out);
    for (uint64_t k = 0; k < part->length; k++) {
        if (k) fputs(", ", out);
        if (is_shortened && k == EDGE) {
            fputs("..., ", out);
            k = part->length - EDGE;
        }
        const block_part *inner = &part->parts[is_struct ? k : 0];
        if (*inner->layout->name) fprintf(out, "%s: ", inner->layout->name);
        show_part(out, inner, memory + k * layout->stride);
    }
    fputc(is_struct ? '}' : ']', out);
}

void show_block(FILE *out, const block *b, const unsigned char *memory) {
    show_part(out, b->root, memory ? memory : (const unsigned char *)"");
}

static void show_layout_keys(FILE *out, const kvm_layout *layout) {
    if (layout->kind == KVM_LAYOUT_SCALAR) {
        fprintf(out, "\"scalar\": \"%s\"",
                show_type((kvm_type){.scalar = (uint8_t)layout->scalar, .components = 1}).text);
    } else if (layout->kind == KVM_LAYOUT_ARRAY) {
        if (layout->length) fprintf(out, "\"length\": %" PRIu32 ", ", layout->length);
        fprintf(out, "\"stride\": %" PRIu32 ", \"element\": {", layout->stride);
        show_layout_keys(out, layout->parts);
        fputc('}', out);
    } else {
        fputs("\"members\": [", out);
        for (uint32_t k = 0; k < layout->length; k++) {
            const kvm_layout *member = &layout->parts[k];
            fprintf(out, "%s{\"name\": \"%s\", \"offset\": %" PRIu32 ", ", k ? ", " : "", member->name,
                    member->offset);
            show_layout_keys(out, member);
            fputc('}', out);
        }
        fputc(']', out);
    }
}

void show_binding_json(FILE *out, const kvm_binding *binding) {
    fprintf(out, ", \"resource\": \"%s\"", block_resource_name(binding->resource));
    if (binding->resource != KVM_PUSH_CONSTANT)
        fprintf(out, ", \"set\": %" PRIu32 ", \"binding\": %" PRIu32, binding->set, binding->binding);
    if (binding->resource >= KVM_STORAGE_IMAGE) fprintf(out, ", \"format\": \"%s\"", binding->layout.name);
    fprintf(out, ", \"offset\": %" PRIu32 ", \"packed\": %s, \"layout\": {", binding->layout.offset,
            show_bool(binding->is_packed));
    show_layout_keys(out, &binding->layout);
    fputc('}', out);
}
