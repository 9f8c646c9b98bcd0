/* Finds a shader's resources, orders them, and decides which of those on one binding share a parameter. */
#include "assembler/spirv/resources.h"

#include <stdlib.h>

const spv_type *spv_plain_element(const spv_type *block) {
    if (!block->members || block->length != 1 || block->members->type->kind != SPV_RUNTIME_ARRAY) return NULL;
    const spv_type *element = block->members->type->element;
    return element->scalar && element->kind != SPV_MATRIX ? element : NULL;
}

static kvm_access access_of(spv_importer *im, const spv_resource *r) {
    bool is_readonly = r->type->members, is_writeonly = r->type->members;
    for (uint32_t k = 0; r->type->members && k < r->type->length; k++) {
        is_readonly &= r->type->members[k].notes->is_readonly;
        is_writeonly &= r->type->members[k].notes->is_writeonly;
    }
    if (is_readonly || r->variable->notes.is_readonly || r->kind == KVM_SAMPLED_IMAGE) return KVM_IN;
    is_writeonly |= r->variable->notes.is_writeonly;
    return is_writeonly && !spv_usage_of(im, r->variable)->is_read ? KVM_OUT : KVM_INOUT;
}

/* The current instruction is a global variable. Returns false if it is no resource. */
static bool read_resource(spv_importer *im, spv_resource *r) {
    SpvStorageClass class = spv_word(im, 3);
    const spv_type *pointer = spv_type_at(im, 1);
    SPV_NEED(im, pointer->kind == SPV_POINTER, "a variable's type is no pointer");
    const spv_type *whole = pointer->element;
    bool is_array = whole->kind == SPV_ARRAY || whole->kind == SPV_RUNTIME_ARRAY;
    const spv_type *one = is_array ? whole->element : whole;
    *r = (spv_resource){.variable = spv_id_at(im, 2), .type = whole};
    if (class == SpvStorageClassStorageBuffer || class == SpvStorageClassUniform) {
        bool is_buffer = class == SpvStorageClassStorageBuffer || one->notes->is_buffer_block;
        r->kind = is_buffer ? KVM_STORAGE_BUFFER : KVM_UNIFORM_BUFFER;
    } else if (class == SpvStorageClassUniformConstant && whole->is_opaque) {
        r->kind = one->image.is_storage ? KVM_STORAGE_IMAGE : KVM_SAMPLED_IMAGE;
    } else if (class == SpvStorageClassUniformConstant || class == SpvStorageClassAtomicCounter) {
        r->kind = class == SpvStorageClassAtomicCounter ? KVM_STORAGE_BUFFER : KVM_PUSH_CONSTANT;
        r->is_loose = true;
        r->place = spv_place_in_source(im, r->variable->notes.name);
    } else if (class != SpvStorageClassPushConstant) {
        return false;
    }
    if (is_array && !r->is_loose && !whole->unsupported) {
        r->is_array = true;
        r->count = whole->length;
        r->type = one;
    }
    if (r->is_loose && im->inst.count > 4 && !whole->unsupported) {
        spv_value initial = spv_value_at(im, 4);
        SPV_NEED(im, initial.type == whole, "an initializer has the wrong type");
        r->defaults = initial.parts;
    }
    spv_charge(im, r->type->members ? r->type->length : 1);
    r->access = access_of(im, r);
    return true;
}

static int compare_resources(const void *left, const void *right) {
    const spv_resource *a = left, *b = right;
    const spv_id *x = a->variable, *y = b->variable;
    if ((a->kind == KVM_PUSH_CONSTANT) != (b->kind == KVM_PUSH_CONSTANT))
        return a->kind == KVM_PUSH_CONSTANT ? -1 : 1;
    if (a->place != b->place && a->kind == KVM_PUSH_CONSTANT) return a->place < b->place ? -1 : 1;
    if (x->notes.set != y->notes.set) return x->notes.set < y->notes.set ? -1 : 1;
    if (x->notes.binding != y->notes.binding) return x->notes.binding < y->notes.binding ? -1 : 1;
    if (a->place != b->place) return a->place < b->place ? -1 : 1;
    return x->at < y->at ? -1 : x->at > y->at;
}

/* ---- Resources on one binding ---- */

typedef BC_LIST(spv_resource *) view_list;

/* The scalar of a block that is an array of scalars without padding; else NULL. */
static const spv_type *dense_scalar(const spv_type *block) {
    const spv_type *element = spv_plain_element(block);
    bool is_dense = element && element->scalar == element && !block->members->notes->offset &&
                    block->members->type->notes->array_stride == element->width / 8;
    return is_dense ? element : NULL;
}

static bool holds_only(spv_importer *im, const spv_type *type, kvm_scalar scalar) {
    spv_charge(im, 1);
    if (type->scalar) return spv_memory_type(type->scalar) == scalar;
    if (type->element) return holds_only(im, type->element, scalar);
    for (uint32_t k = 0; k < type->length; k++)
        if (!holds_only(im, type->members[k].type, scalar)) return false;
    return true;
}

/* Without the source, an array of scalars goes first, since it suits data of any length. */
static bool goes_before(spv_importer *im, const spv_resource *a, const spv_resource *b) {
    uint32_t x = spv_place_in_source(im, a->type->notes->name),
             y = spv_place_in_source(im, b->type->notes->name);
    return x != y ? x < y : dense_scalar(a->type) && !dense_scalar(b->type);
}

/* The first in the source. But a 64-bit atomic needs an array of such integers, through which all else can
 * go too. */
static spv_resource *choose_owner(spv_importer *im, const view_list *views) {
    spv_resource *first = views->at[0], *wide = NULL;
    bool has_wide_atomic = false;
    BC_EACH (spv_resource *const, each, *views) {
        spv_resource *view = *each;
        const spv_type *scalar = dense_scalar(view->type);
        if (!wide && scalar && scalar->kind == SPV_INT && scalar->width == 64) wide = view;
        has_wide_atomic |= view->variable->usage.has_wide_atomic;
        if (goes_before(im, view, first)) first = view;
    }
    if (has_wide_atomic && wide) return wide;
    const spv_type *scalar = dense_scalar(first->type);
    BC_EACH (spv_resource *const, view, *views)
        first->needs_words |= !scalar || !holds_only(im, (*view)->type, spv_memory_type(scalar));
    return first;
}

/* The first in the source of those that declare a format. */
static spv_resource *choose_image(spv_importer *im, const view_list *views) {
    spv_resource *first = views->at[0];
    BC_EACH (spv_resource *const, each, *views) {
        spv_resource *view = *each;
        if (view->type->image.format == SpvImageFormatUnknown) continue;
        if (first->type->image.format == SpvImageFormatUnknown ||
            spv_place_in_source(im, view->variable->notes.name) <
                spv_place_in_source(im, first->variable->notes.name))
            first = view;
    }
    return first;
}

static bool has_same_texels(const spv_type *view, const spv_type *owner) {
    return view->kind == SPV_IMAGE && owner->kind == SPV_IMAGE && view->image.dim == owner->image.dim &&
           view->image.is_arrayed == owner->image.is_arrayed && view->image.channel == owner->image.channel &&
           (view->image.format == owner->image.format || view->image.format == SpvImageFormatUnknown);
}

static void share_parameter(spv_importer *im, const view_list *views) {
    const spv_id *variable = views->at[0]->variable;
    bool is_image = views->at[0]->kind != KVM_STORAGE_BUFFER;
    spv_resource *owner = is_image ? choose_image(im, views) : choose_owner(im, views);
    BC_EACH (spv_resource *const, each, *views) {
        spv_resource *view = *each;
        bool texels_differ = is_image && !has_same_texels(view->type, owner->type);
        if (texels_differ || view->is_array != owner->is_array || view->count != owner->count) {
            im->b.loc = view->variable->usage.first_use;
            spv_refuse(im, "%s share binding %u of set %u, and one is written: that is not supported",
                       texels_differ ? "images of different formats or dimensions"
                                     : "arrays of different lengths",
                       variable->notes.binding, variable->notes.set);
        }
        view->has_views = true;
        if (view != owner) view->owner = owner;
        if (view->access != owner->access) owner->access = KVM_INOUT;
    }
}

/* Where the source gives no bindings, the compiler numbers what is used, and puts all the rest at 0. */
static bool states_no_binding(spv_importer *im) {
    return spv_place_in_source(im, "main") && !spv_place_in_source(im, "binding");
}

/* OpenGL counts the bindings of each kind apart. Views that are only read stay parameters of their own. */
static void match_views(spv_importer *im, spv_resource *start, const spv_resource *end, kvm_resource kind) {
    view_list used = {0};
    spv_resource *first = NULL;
    bool is_written = false;
    for (spv_resource *r = start; r < end; r++) {
        if (r->kind != kind || r->is_loose || r->type->kind == SPV_SAMPLER) continue;
        const spv_usage *usage = spv_usage_of(im, r->variable);
        if (!first) first = r;
        if (usage->is_used) BC_PUSH(im->scratch, used, r);
        r->is_unused = !usage->is_used && !states_no_binding(im);
        is_written |= usage->is_written;
    }
    if (first && !used.count) first->is_unused = false;
    if (used.count > 1 && is_written) share_parameter(im, &used);
}

spv_resource *spv_find_resources(spv_importer *im, uint32_t *count) {
    BC_LIST(spv_resource) found = {0};
    BC_EACH (const uint32_t, at, im->globals) {
        spv_fetch(im, *at);
        if (im->inst.op != SpvOpVariable) continue;
        spv_resource r;
        if (!read_resource(im, &r))
            spv_declare_variable(im);
        else if (im->is_survey || im->entry_points.count == 1 || spv_usage_of(im, r.variable)->is_used)
            BC_PUSH(im->scratch, found, r);
    }
    *count = found.count;
    if (found.count) qsort(found.at, found.count, sizeof *found.at, compare_resources);
    for (uint32_t start = 0, end = 0; start < found.count && !im->is_survey; start = end) {
        const spv_notes *notes = &found.at[start].variable->notes;
        while (end < found.count && found.at[end].variable->notes.set == notes->set &&
               found.at[end].variable->notes.binding == notes->binding)
            end++;
        match_views(im, found.at + start, found.at + end, KVM_STORAGE_BUFFER);
        match_views(im, found.at + start, found.at + end, KVM_STORAGE_IMAGE);
        match_views(im, found.at + start, found.at + end, KVM_SAMPLED_IMAGE);
    }
    return found.at;
}
