/* A shader's push constants, uniform blocks and buffers, as the parameters of its kernel. */
#include "assembler/spirv/importer.h"
#include "assembler/syntax.h"
#include "bytecode/binding.h"

#include <stdlib.h>
#include <string.h>

typedef struct resource {
    spv_id *variable;
    const spv_type *type;
    bool is_push, is_buffer;
} resource;

typedef struct parameter {
    spv_storage *storage;
    const spv_type *type;
    kvm_type kernel_type;
    const char *name;      /* NULL if the shader has none to offer */
    const char *qualified; /* for when another parameter has that name too; may be NULL */
    const char *numbered;
    kvm_resource resource;
    uint32_t offset; /* in its block */
} parameter;

typedef BC_LIST(parameter) parameters;

static void add(spv_importer *im, parameters *list, parameter item) {
    if (list->count == BC_MAX_KERNEL_PARAMS)
        spv_refuse(im, "the shader's buffers and uniforms are past a kernel's limit of %d parameters",
                   BC_MAX_KERNEL_PARAMS);
    BC_PUSH(im->scratch, *list, item);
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
            add_uniform(im, list,
                        (parameter){.storage = &storage->members[k],
                                    .type = member->type,
                                    .name = name || type->length > 1 ? name : item.name,
                                    .qualified = name && item.name
                                                     ? bc_sprintf(im->scratch, "%s_%s", item.name, name)
                                                     : NULL,
                                    .numbered = bc_sprintf(im->scratch, "%s_%u", item.numbered, k),
                                    .resource = item.resource,
                                    .offset = item.offset + member->notes->offset});
        }
        return;
    }
    add(im, list, item);
}

static kvm_access access_of(spv_importer *im, const resource *r) {
    bool is_readonly = true, is_writeonly = true;
    for (uint32_t k = 0; k < r->type->length; k++) {
        is_readonly &= r->type->members[k].notes->is_readonly;
        is_writeonly &= r->type->members[k].notes->is_writeonly;
    }
    if (is_readonly || r->variable->notes.is_readonly) return KVM_IN;
    is_writeonly |= r->variable->notes.is_writeonly;
    return is_writeonly && !spv_usage_of(im, r->variable)->is_read ? KVM_OUT : KVM_INOUT;
}

/* Other languages wrap a buffer in a block of their own, whose member has no name, or a reserved one. */
static const char *member_name(spv_importer *im, const spv_member *member) {
    const char *name = spv_identifier(im, member->notes->name);
    return name && strncmp(name, "__", 2) != 0 ? name : NULL;
}

static void add_buffer(spv_importer *im, parameters *list, const resource *r, parameter item) {
    spv_storage *storage = item.storage;
    const spv_member *members = r->type->members;
    const char *instance = spv_identifier(im, r->variable->notes.name),
               *block = spv_identifier(im, r->type->notes->name);
    spv_charge(im, r->type->length);
    storage->is_volatile = r->variable->notes.is_volatile;
    for (uint32_t k = 0; k < r->type->length; k++) storage->is_volatile |= members[k].notes->is_volatile;
    item.qualified = instance ? instance : block;
    if (r->type->length == 1 && members->type->kind == SPV_RUNTIME_ARRAY &&
        is_scalar_or_vector(members->type->element)) {
        item.storage = BC_NEW(im->scratch, spv_storage, 1);
        *item.storage = *storage;
        item.storage->kind = SPV_TYPED;
        storage->kind = SPV_MEMBERS;
        storage->members = item.storage;
        item.kernel_type = array_of(members->type->element, access_of(im, r));
        item.name = member_name(im, members);
        item.type = members->type;
        item.offset = members->notes->offset;
    } else {
        storage->kind = SPV_WORDS;
        item.kernel_type = (kvm_type){KVM_U32, 1, 1, access_of(im, r)};
        item.name = r->type->length == 1 && !member_name(im, members) ? NULL : block;
    }
    if (!item.name) item.name = item.qualified;
    add(im, list, item);
}

static void add_resource(spv_importer *im, parameters *list, const resource *r) {
    const spv_notes *notes = &r->variable->notes;
    spv_storage *storage = BC_NEW(im->scratch, spv_storage, 1);
    *storage =
        (spv_storage){.kind = SPV_REFUSED, .variable = r->variable, .unsupported = r->type->unsupported};
    spv_point_at(im, r->variable, r->type, storage);
    if (!r->type->members && !storage->unsupported)
        storage->unsupported = "arrays of buffers or uniform blocks";
    if (storage->unsupported) return;
    parameter item = {.storage = storage, .type = r->type, .name = spv_identifier(im, notes->name)};
    item.numbered = r->is_push   ? "push"
                    : notes->set ? bc_sprintf(im->scratch, "set%u_binding%u", notes->set, notes->binding)
                                 : bc_sprintf(im->scratch, "binding%u", notes->binding);
    item.resource = r->is_push ? KVM_PUSH_CONSTANT : r->is_buffer ? KVM_STORAGE_BUFFER : KVM_UNIFORM_BUFFER;
    if (r->is_buffer)
        add_buffer(im, list, r, item);
    else
        add_uniform(im, list, item);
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
    if (!spv_describe_layout(im, item->type, storage->layout, &binding->layout)) return NULL;
    binding->layout.offset = item->offset;
    return bc_binding_is_valid(binding, item->kernel_type) ? binding : NULL;
}

static void declare(spv_importer *im, const parameters *list) {
    uint64_t bit = 0;
    BC_EACH (const parameter, item, *list) {
        bc_param param = {.name = choose_name(im, list, item), .type = item->kernel_type};
        spv_id *variable = item->storage->variable;
        item->storage->bit = bit = item != list->at && item[-1].storage->variable == variable ? bit << 1 : 1;
        param.has_default = !param.type.rank && !(spv_usage_of(im, variable)->members_read & bit);
        if (!im->is_survey) param.binding = binding_of(im, item);
        bc_ref ref = bc_add_param(im->module, im->kernel, param);
        bc_ref *refs = item->storage->refs = BC_NEW(im->scratch, bc_ref, param.type.components);
        *refs = ref;
        for (uint32_t k = 0; !param.type.rank && k < param.type.components; k++)
            refs[k] = spv_fit(im, item->type->scalar, bc_component(im->b.code, ref, k));
    }
}

static int compare_resources(const void *left, const void *right) {
    const resource *a = left, *b = right;
    const spv_id *x = a->variable, *y = b->variable;
    if (a->is_push != b->is_push) return a->is_push ? -1 : 1;
    if (x->notes.set != y->notes.set) return x->notes.set < y->notes.set ? -1 : 1;
    if (x->notes.binding != y->notes.binding) return x->notes.binding < y->notes.binding ? -1 : 1;
    return x->at < y->at ? -1 : x->at > y->at;
}

/* Each block is a parameter of its own, so one would not see what is written through the other. */
static void refuse_aliases(spv_importer *im, const resource *resources, uint32_t count) {
    spv_id *last = NULL;
    for (const resource *r = resources; r < resources + count; r++) {
        spv_id *next = r->variable;
        if (!r->is_buffer || !spv_usage_of(im, next)->is_used) continue;
        if (last && last->notes.set == next->notes.set && last->notes.binding == next->notes.binding &&
            (last->usage.is_written || next->usage.is_written)) {
            spv_go_to_line_of(im, next);
            spv_refuse(im,
                       "two buffer blocks share binding %u of set %u, and one is written: aliased blocks are "
                       "not supported",
                       next->notes.binding, next->notes.set);
        }
        last = next;
    }
}

/* Also declares the other global variables. Where entry points share a module, each gets what it uses. */
void spv_declare_parameters(spv_importer *im) {
    BC_LIST(resource) resources = {0};
    BC_EACH (const uint32_t, at, im->globals) {
        spv_fetch(im, *at);
        if (im->inst.op != SpvOpVariable) continue;
        SpvStorageClass class = spv_word(im, 3);
        const spv_type *pointer = spv_type_at(im, 1);
        SPV_NEED(im, pointer->kind == SPV_POINTER, "a variable's type is no pointer");
        resource r = {spv_id_at(im, 2), pointer->element, class == SpvStorageClassPushConstant,
                      class == SpvStorageClassStorageBuffer || pointer->element->notes->is_buffer_block};
        if (!r.is_push && class != SpvStorageClassStorageBuffer && class != SpvStorageClassUniform)
            spv_declare_variable(im);
        else if (im->is_survey || im->entry_points.count == 1 || spv_usage_of(im, r.variable)->is_used)
            BC_PUSH(im->scratch, resources, r);
    }
    if (resources.count) {
        qsort(resources.at, resources.count, sizeof *resources.at, compare_resources);
        refuse_aliases(im, resources.at, resources.count);
    }
    parameters list = {0};
    BC_EACH (const resource, r, resources) add_resource(im, &list, r);
    declare(im, &list);
}
