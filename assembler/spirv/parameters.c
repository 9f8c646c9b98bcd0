/* A shader's push constants, uniforms, buffers and images, as the parameters of its kernel. */
#include "assembler/spirv/images.h"
#include "assembler/spirv/resources.h"
#include "assembler/syntax.h"
#include "bytecode/binding.h"

#include <string.h>

/* Before those that the shader does not use are left out. */
enum { MAX_DECLARED = 16 * BC_MAX_KERNEL_PARAMS };

typedef struct parameter {
    spv_storage *storage;
    const spv_type *type;
    kvm_type kernel_type;
    const char *name;      /* NULL if the shader has none to offer */
    const char *qualified; /* for when another parameter has that name too; may be NULL */
    const char *numbered;
    kvm_resource resource;
    uint32_t offset;        /* in its block */
    const bc_ref *defaults; /* constants, or NULL */
    bool is_element;        /* of an array of blocks, or a part of one */
} parameter;

typedef BC_LIST(parameter) parameters;

static _Noreturn void refuse_count(spv_importer *im) {
    spv_refuse(im, "the shader's buffers, images and uniforms are past a kernel's limit of %d parameters",
               BC_MAX_KERNEL_PARAMS);
}

static void add(spv_importer *im, parameters *list, parameter item) {
    if (list->count == MAX_DECLARED) refuse_count(im);
    item.storage->refs = BC_NEW(im->scratch, bc_ref, item.kernel_type.components);
    BC_PUSH(im->scratch, *list, item);
}

static const char *numbered_name(spv_importer *im, const spv_resource *r) {
    const spv_notes *notes = &r->variable->notes;
    if (r->kind == KVM_PUSH_CONSTANT) return r->is_loose ? "uniform" : "push";
    return notes->set ? bc_sprintf(im->scratch, "set%u_binding%u", notes->set, notes->binding)
                      : bc_sprintf(im->scratch, "binding%u", notes->binding);
}

static bool is_scalar_or_vector(const spv_type *type) {
    return type->scalar && type->kind != SPV_MATRIX;
}

static kvm_type array_of(const spv_type *element, kvm_access access) {
    return (kvm_type){spv_memory_type(element->scalar), (uint8_t)element->scalars, 1, access};
}

static void add_uniform(spv_importer *im, parameters *list, parameter item) {
    spv_storage *storage = item.storage;
    const spv_type *type = item.type;
    if (is_scalar_or_vector(type)) {
        storage->kind = SPV_REGISTERS;
        item.kernel_type = bc_vector_type(spv_register_type(type->scalar), type->scalars);
    } else if (type->kind == SPV_ARRAY && is_scalar_or_vector(type->element)) {
        storage->kind = SPV_TYPED;
        item.kernel_type = array_of(type->element, KVM_IN);
    } else if (!type->members) {
        while (type->element) type = type->element;
        storage->kind = SPV_WORDS;
        item.kernel_type =
            (kvm_type){type->kind == SPV_FLOAT && type->width == 32 ? KVM_F32 : KVM_U32, 1, 1, KVM_IN};
    } else {
        storage->kind = SPV_MEMBERS;
        spv_charge(im, 8ULL * type->length);
        storage->members = BC_NEW(im->scratch, spv_storage, type->length);
        for (uint32_t k = 0; k < type->length; k++) {
            const spv_member *member = &type->members[k];
            const char *name = spv_identifier(im, member->notes->name);
            storage->members[k] = (spv_storage){.variable = storage->variable, .layout = member->notes};
            const char *qualified =
                name && item.name ? bc_sprintf(im->scratch, "%s_%s", item.name, name) : NULL;
            add_uniform(im, list,
                        (parameter){.storage = &storage->members[k],
                                    .type = member->type,
                                    .name = item.is_element            ? qualified
                                            : name || type->length > 1 ? name
                                                                       : item.name,
                                    .qualified = qualified,
                                    .numbered = bc_sprintf(im->scratch, "%s_%u", item.numbered, k),
                                    .resource = item.resource,
                                    .offset = item.offset + member->notes->offset,
                                    .defaults = item.defaults ? item.defaults + member->first_scalar : NULL,
                                    .is_element = item.is_element});
        }
        return;
    }
    add(im, list, item);
}

/* Other languages wrap a buffer in a block of their own, whose member has no name, or a reserved one. */
static const char *member_name(spv_importer *im, const spv_member *member) {
    const char *name = spv_identifier(im, member->notes->name);
    return name && strncmp(name, "__", 2) != 0 ? name : NULL;
}

static bool is_volatile(spv_importer *im, const spv_resource *r) {
    bool found = r->variable->notes.is_volatile;
    for (uint32_t k = 0; r->type->members && k < r->type->length; k++) {
        spv_charge(im, 1);
        found |= r->type->members[k].notes->is_volatile;
    }
    return found;
}

/* An element of an array of blocks is named after the array, and any other block after what it holds. */
static void add_buffer(spv_importer *im, parameters *list, const spv_resource *r, parameter item) {
    spv_storage *storage = item.storage;
    const spv_member *members = r->type->members;
    const spv_type *element = spv_plain_element(r->type);
    const char *block = spv_identifier(im, r->type->notes->name);
    item.qualified = item.name ? item.name : block;
    if (!r->is_array && !r->is_loose) {
        const char *member = r->type->length == 1 ? member_name(im, members) : NULL;
        item.name = element ? member : r->type->length == 1 && !member ? NULL : block;
    }
    if (element && !r->needs_words) {
        item.storage = BC_NEW(im->scratch, spv_storage, 1);
        *item.storage = *storage;
        item.storage->kind = SPV_TYPED;
        storage->kind = SPV_MEMBERS;
        storage->members = item.storage;
        item.kernel_type = array_of(element, r->access);
        item.type = members->type;
        item.offset = members->notes->offset;
    } else {
        storage->kind = SPV_WORDS;
        item.kernel_type = (kvm_type){KVM_U32, 1, 1, r->access};
    }
    if (!item.name) item.name = item.qualified;
    add(im, list, item);
}

/* What a define calls it. */
static const char *setting_name(spv_importer *im, const spv_resource *r) {
    const char *name = spv_identifier(im, r->variable->notes.name);
    return name ? name : numbered_name(im, r);
}

static void add_image(spv_importer *im, parameters *list, const spv_resource *r, parameter item) {
    spv_storage *storage = item.storage;
    const char *name = setting_name(im, r);
    storage->kind = SPV_TYPED;
    if (r->type->kind == SPV_SAMPLER || r->type->image.has_sampler) {
        spv_sampler sampler = spv_read_sampler(im, name);
        storage->sampler = bc_duplicate(im->scratch, &sampler, 1, sizeof sampler);
    }
    if (r->type->kind == SPV_SAMPLER) return;
    const spv_format *format = storage->format = spv_format_of(im, r->type, name);
    if (!format) spv_refuse(im, "the format of the image '%s' does not suit the type of its texels", name);
    item.kernel_type =
        (kvm_type){format->scalar, format->channels, (uint8_t)spv_image_rank(r->type), r->access};
    add(im, list, item);
}

/* NULL if it is supported. */
static const char *what_is_unsupported(const spv_resource *r) {
    if (r->type->unsupported || r->is_loose) return r->type->unsupported;
    if (r->type->kind == SPV_ARRAY || r->type->kind == SPV_RUNTIME_ARRAY)
        return "arrays of arrays of resources";
    if (r->kind == KVM_STORAGE_IMAGE || r->kind == KVM_SAMPLED_IMAGE)
        return r->type->kind == SPV_IMAGE || r->type->kind == SPV_SAMPLER ? NULL
                                                                          : "images and samplers in structs";
    return r->type->members && !r->type->is_opaque ? NULL : "resources of this type";
}

/* The one parameter, or those of a uniform block. A view has none: it reads its owner's as words,
 * or as texels. */
static void add_element(spv_importer *im, parameters *list, const spv_resource *r, uint32_t k,
                        parameter item) {
    spv_storage *storage = item.storage;
    storage->variable = r->variable;
    storage->is_volatile = r->kind >= KVM_STORAGE_BUFFER && is_volatile(im, r);
    storage->has_views = r->has_views;
    if (r->owner) {
        const spv_storage *owned = r->owner->variable->is.storage;
        if (owned->kind == SPV_ELEMENTS) owned = &owned->members[k];
        storage->format = owned->format;
        storage->kind = owned->format ? SPV_TYPED : SPV_WORDS;
        storage->refs = owned->kind == SPV_MEMBERS ? owned->members->refs : owned->refs;
        return;
    }
    if (r->is_array) {
        if (item.name) item.name = bc_sprintf(im->scratch, "%s_%u", item.name, k);
        item.numbered = bc_sprintf(im->scratch, "%s_%u", item.numbered, k);
    }
    if (r->kind == KVM_STORAGE_BUFFER)
        add_buffer(im, list, r, item);
    else if (r->kind == KVM_STORAGE_IMAGE || r->kind == KVM_SAMPLED_IMAGE)
        add_image(im, list, r, item);
    else
        add_uniform(im, list, item);
}

static void link_parts(spv_storage *storage, const spv_storage *next, const spv_type *type) {
    storage->next = next;
    for (uint32_t k = 0; storage->kind == SPV_MEMBERS && k < type->length; k++)
        link_parts(&storage->members[k], &next->members[k], type->members[k].type);
}

/* Returns the array's type, with the length that it has here. */
static const spv_type *add_array(spv_importer *im, parameters *list, const spv_resource *r, parameter item) {
    spv_storage *whole = item.storage;
    const char *name = setting_name(im, r->owner ? r->owner : r),
               *define = spv_find_setting(im, name, "count");
    uint32_t count = define                                         ? spv_read_count(im, define)
                     : r->count && r->count <= BC_MAX_KERNEL_PARAMS ? r->count
                                                                    : 1;
    if (count != r->count) whole->count_setting = bc_sprintf(im->scratch, "%s.count", name);
    whole->kind = SPV_ELEMENTS;
    whole->members = BC_NEW(im->scratch, spv_storage, count);
    for (uint32_t k = 0; k < count; k++) {
        item.storage = &whole->members[k];
        add_element(im, list, r, k, item);
        if (k) link_parts(&whole->members[k - 1], item.storage, r->type);
    }
    spv_type array = {.kind = SPV_ARRAY,
                      .notes = r->type->notes,
                      .element = r->type,
                      .length = count,
                      .scalars = SPV_MAX_SCALARS + 1,
                      .is_opaque = r->type->is_opaque};
    return bc_duplicate(im->scratch, &array, 1, sizeof array);
}

static void add_resource(spv_importer *im, parameters *list, const spv_resource *r) {
    spv_storage *storage = BC_NEW(im->scratch, spv_storage, 1);
    *storage =
        (spv_storage){.kind = SPV_REFUSED, .variable = r->variable, .unsupported = what_is_unsupported(r)};
    parameter item = {.storage = storage,
                      .type = r->type,
                      .name = spv_identifier(im, r->variable->notes.name),
                      .numbered = numbered_name(im, r),
                      .resource = r->kind,
                      .defaults = r->defaults,
                      .is_element = r->is_array};
    if (r->is_loose && !storage->unsupported) {
        spv_notes *layout = BC_NEW(im->scratch, spv_notes, 1);
        item.type = spv_pack_type(im, r->type, layout);
        storage->layout = layout;
    }
    if (r->is_array && !storage->unsupported)
        item.type = add_array(im, list, r, item);
    else if (!storage->unsupported)
        add_element(im, list, r, 0, item);
    spv_point_at(im, r->variable, item.type, storage)->is_robust = im->is_robust && !r->type->is_opaque;
}

static const char *choose_name(spv_importer *im, const parameters *list, const parameter *item) {
    const char *name = item->name;
    BC_EACH (const parameter, other, *list)
        if (other != item && item->name && other->name && !strcmp(item->name, other->name))
            name = item->qualified;
    name = bc_sprintf(im->module->arena, "%s", name ? name : item->numbered);
    for (;;) {
        bool is_taken = asm_is_reserved(name, strlen(name));
        BC_EACH (const bc_param, other, im->kernel->params) is_taken |= !strcmp(name, other->name);
        if (!is_taken) return name;
        name = bc_sprintf(im->module->arena, "%s_", name);
    }
}

/* NULL for a layout that Vulkan would refuse, or that has too many parts. */
static const kvm_binding *binding_of(spv_importer *im, const parameter *item) {
    const spv_storage *storage = item->storage;
    kvm_binding *binding = BC_NEW(im->module->arena, kvm_binding, 1);
    *binding = (kvm_binding){.resource = item->resource, .is_packed = storage->kind != SPV_WORDS};
    if (item->resource != KVM_PUSH_CONSTANT) {
        binding->set = storage->variable->notes.set;
        binding->binding = storage->variable->notes.binding;
    }
    if (storage->format)
        binding->layout = *spv_texel_layout(im, storage->format);
    else if (!spv_describe_layout(im, item->type, storage->layout, &binding->layout))
        return NULL;
    binding->layout.offset = item->offset;
    return bc_binding_is_valid(binding, item->kernel_type) ? binding : NULL;
}

/* Both passes list the members of a uniform alike, so the second finds what the survey noted of each. */
static void attach_read_flags(spv_importer *im, const parameters *list) {
    for (uint32_t first = 0, end = 0; first < list->count; first = end) {
        spv_id *variable = list->at[first].storage->variable;
        while (end < list->count && list->at[end].storage->variable == variable) end++;
        if (list->at[first].resource >= KVM_STORAGE_BUFFER) continue;
        spv_usage *usage = spv_usage_of(im, variable);
        if (im->is_survey) usage->members_read = BC_NEW(im->arena, bool, end - first);
        for (uint32_t k = first; k < end; k++) list->at[k].storage->is_read = &usage->members_read[k - first];
    }
}

static bool is_used(spv_importer *im, const parameter *item) {
    const spv_storage *storage = item->storage;
    return storage->is_read ? *storage->is_read : spv_usage_of(im, storage->variable)->is_used;
}

/* A shared header may declare far more than one shader needs. */
static void leave_out_unused(spv_importer *im, parameters *list) {
    uint32_t kept = 0;
    BC_EACH (const parameter, item, *list)
        if (is_used(im, item)) list->at[kept++] = *item;
    list->count = kept;
    if (kept > BC_MAX_KERNEL_PARAMS) refuse_count(im);
}

static void declare(spv_importer *im, const parameters *list) {
    spv_charge(im, list->count * list->count / 16);
    BC_EACH (const parameter, item, *list) {
        bc_param param = {.name = choose_name(im, list, item), .type = item->kernel_type};
        param.has_default =
            item->defaults || (!is_used(im, item) && (!param.type.rank || param.type.access == KVM_IN));
        for (uint32_t k = 0; item->defaults && !param.type.rank && k < param.type.components; k++)
            param.default_bits[k] = im->b.code->values.at[item->defaults[k]].bits;
        if (item->defaults && param.type.rank && !im->is_survey) {
            bc_ref table = spv_pack_constants(im, item->type, item->defaults, param.type);
            item->storage->initial = bc_duplicate(im->scratch, &table, 1, sizeof table);
        }
        if (!im->is_survey) param.binding = binding_of(im, item);
        bc_ref ref = bc_add_param(im->module, im->kernel, param);
        bc_ref *refs = item->storage->refs;
        *refs = ref;
        for (uint32_t k = 0; !param.type.rank && k < param.type.components; k++)
            refs[k] = spv_fit(im, item->type->scalar, bc_component(im->b.code, ref, k));
    }
}

/* Where entry points share a module, each gets what it uses. */
void spv_declare_parameters(spv_importer *im) {
    uint32_t count;
    const spv_resource *resources = spv_find_resources(im, &count);
    parameters list = {0};
    for (uint32_t k = 0; k < count; k++)
        if (!resources[k].is_unused && !resources[k].owner) add_resource(im, &list, &resources[k]);
    for (uint32_t k = 0; k < count; k++)
        if (resources[k].owner) add_resource(im, &list, &resources[k]);
    attach_read_flags(im, &list);
    if (list.count > BC_MAX_KERNEL_PARAMS && !im->is_survey) leave_out_unused(im, &list);
    declare(im, &list);
}
