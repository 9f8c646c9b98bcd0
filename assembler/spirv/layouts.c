/* The declared layout of a parameter's data, which the module keeps for whoever supplies that data. */
#include "assembler/spirv/importer.h"
#include "bytecode/binding.h"
#include "bytecode/eval.h"

typedef struct describer {
    spv_importer *im;
    uint32_t parts_left;
} describer;

/* A matrix is listed as it lies in memory: by its rows if it is row-major, else by its columns. */
static void describe_matrix(describer *d, const spv_type *type, const spv_notes *member, kvm_layout *layout) {
    kvm_layout *vector = BC_NEW(d->im->module->arena, kvm_layout, 2), *scalar = vector + 1;
    bool by_rows = member && member->is_row_major;
    *scalar = (kvm_layout){.name = "", .scalar = spv_memory_type(type->scalar)};
    *vector = (kvm_layout){.name = "",
                           .kind = KVM_LAYOUT_ARRAY,
                           .length = by_rows ? type->length : type->element->length,
                           .stride = type->scalar->width / 8,
                           .parts = scalar};
    layout->length = by_rows ? type->element->length : type->length;
    layout->stride = member ? member->matrix_stride : 0;
    layout->parts = vector;
}

/* The offset of its last scalar. */
static uint64_t last_offset(const kvm_layout *layout) {
    if (layout->kind == KVM_LAYOUT_SCALAR || !layout->length) return layout->offset;
    if (layout->kind == KVM_LAYOUT_STRUCT)
        return layout->offset + last_offset(&layout->parts[layout->length - 1]);
    return layout->offset + (layout->length - 1ULL) * layout->stride + last_offset(layout->parts);
}

static _Noreturn void refuse_overlap(const describer *d, const char *name) {
    spv_refuse(
        d->im,
        "%s overlaps what follows it in its block. A block is laid out for the defaults of specialization "
        "constants: raise the default, or put the array last",
        *name ? bc_sprintf(d->im->scratch, "'%s'", name) : "an array");
}

/* `member` is the innermost one on the way to `type`. Returns false if there are too many parts. */
static bool describe(describer *d, const spv_type *type, const spv_notes *member, kvm_layout *layout) {
    *layout = (kvm_layout){.name = ""};
    if (!type->members && !type->element) {
        layout->scalar = type->scalar ? spv_memory_type(type) : KVM_NO_TYPE;
        return true;
    }
    layout->kind = type->members ? KVM_LAYOUT_STRUCT : KVM_LAYOUT_ARRAY;
    layout->length = type->length;
    uint32_t count = type->kind == SPV_MATRIX ? 2 : bc_layout_part_count(layout);
    if (count > d->parts_left) return false;
    d->parts_left -= count;
    spv_charge(d->im, 4ULL * count);
    if (type->kind == SPV_MATRIX) {
        describe_matrix(d, type, member, layout);
        return true;
    }
    kvm_layout *parts = BC_NEW(d->im->module->arena, kvm_layout, count);
    layout->parts = parts;
    if (!type->members) {
        layout->stride = type->scalar ? type->scalar->width / 8 : type->notes->array_stride;
        if (!describe(d, type->element, member, parts)) return false;
        if (layout->stride && layout->length != 1 && last_offset(parts) >= layout->stride)
            refuse_overlap(d, "");
        return true;
    }
    for (uint32_t k = 0; k < count; k++) {
        const spv_notes *notes = type->members[k].notes;
        if (!describe(d, type->members[k].type, notes, &parts[k])) return false;
        const char *name = spv_identifier(d->im, notes->name);
        if (name) parts[k].name = name;
        parts[k].offset = notes->offset;
        if (k && parts[k].offset > parts[k - 1].offset && parts[k].offset <= last_offset(&parts[k - 1]))
            refuse_overlap(d, parts[k - 1].name);
    }
    return true;
}

bool spv_describe_layout(spv_importer *im, const spv_type *type, const spv_notes *member,
                         kvm_layout *layout) {
    return describe(&(describer){im, KVM_MAX_LAYOUT_PARTS}, type, member, layout);
}

/* ---- A layout for what has none ---- */

typedef struct packed {
    const spv_type *type;
    uint32_t size, alignment;
} packed;

static uint32_t round_up(uint32_t size, uint32_t alignment) {
    return (size + alignment - 1) / alignment * alignment;
}

static packed pack(spv_importer *im, const spv_type *type, spv_notes *member) {
    spv_charge(im, 4);
    if (type->kind == SPV_MATRIX) member->matrix_stride = type->element->length * type->scalar->width / 8;
    if (type->scalar) return (packed){type, type->scalars * type->scalar->width / 8, type->scalar->width / 8};
    spv_type *copy = bc_duplicate(im->scratch, type, 1, sizeof *type);
    if (type->element) {
        packed element = pack(im, type->element, member);
        copy->element = element.type;
        copy->notes =
            bc_duplicate(im->scratch, &(spv_notes){.array_stride = element.size}, 1, sizeof(spv_notes));
        return (packed){copy, element.size * type->length, element.alignment};
    }
    packed whole = {copy, 0, 1};
    spv_member *members = bc_duplicate(im->scratch, type->members, type->length, sizeof *members);
    for (uint32_t k = 0; k < type->length; k++) {
        spv_notes *notes = BC_NEW(im->scratch, spv_notes, 1);
        packed part = pack(im, members[k].type, notes);
        notes->name = members[k].notes->name;
        notes->offset = round_up(whole.size, part.alignment);
        members[k].type = part.type;
        members[k].notes = notes;
        whole.size = notes->offset + part.size;
        if (whole.alignment < part.alignment) whole.alignment = part.alignment;
    }
    if (type->members) copy->members = members;
    whole.size = round_up(whole.size, whole.alignment);
    return whole;
}

const spv_type *spv_pack_type(spv_importer *im, const spv_type *type, spv_notes *member) {
    if (type->scalars > SPV_MAX_SCALARS)
        spv_refuse(im, "a uniform is past the limit of %d scalars", SPV_MAX_SCALARS);
    return pack(im, type, member).type;
}

static uint32_t packed_stride(const spv_type *type) {
    return type->scalar ? type->element->scalars * type->scalar->width / 8 : type->notes->array_stride;
}

static void store_packed(spv_importer *im, const spv_type *type, const bc_ref *parts, char *bytes) {
    spv_charge(im, 1);
    if (type->scalar == type)
        bc_store_scalar(spv_memory_type(type), bytes, 0, im->b.code->values.at[*parts].bits);
    for (uint32_t k = 0, first; k < type->length; k++) {
        const spv_type *child = spv_child(im, type, k, &first);
        store_packed(im, child, parts + first,
                     bytes + (type->members ? type->members[k].notes->offset : k * packed_stride(type)));
    }
}

bc_ref spv_pack_constants(spv_importer *im, const spv_type *type, const bc_ref *parts, kvm_type array) {
    bc_module *module = im->module;
    uint32_t size = bc_element_size(array), length = (type->length * packed_stride(type) + size - 1) / size;
    char *bytes = bc_alloc(module->arena, length, size);
    store_packed(im, type, parts, bytes);
    const char *name = bc_sprintf(module->arena, "%s_table%u", im->kernel->name, module->tables.count);
    bc_table table = {
        .name = name, .type = array, .shape = {length}, .data = bytes, .size = (size_t)length * size};
    BC_PUSH(module->arena, module->tables, table);
    return bc_table_value(im->b.code, module->tables.count - 1, array, name);
}
