/* Doubly linked lists whose links lie inside the items. All zeros is an empty list. */
#ifndef VM_SUPPORT_LIST_H
#define VM_SUPPORT_LIST_H

#include <stddef.h>

typedef struct vm_link {
    struct vm_link *previous, *next;
} vm_link;

typedef struct vm_list {
    vm_link *first, *last;
} vm_list;

static inline void *vm_item_at(const vm_link *link, size_t offset) {
    return link ? (char *)link - offset : NULL;
}

/* The item that holds `link` as its `member`; NULL for NULL. */
#define VM_ITEM(link, type, member) ((type *)vm_item_at(link, offsetof(type, member)))

/* A NULL `previous` is the front. */
static inline void vm_list_insert(vm_list *list, vm_link *previous, vm_link *link) {
    vm_link **before = previous ? &previous->next : &list->first;
    *link = (vm_link){.previous = previous, .next = *before};
    *(link->next ? &link->next->previous : &list->last) = link;
    *before = link;
}

static inline void vm_list_append(vm_list *list, vm_link *link) {
    vm_list_insert(list, list->last, link);
}

static inline void vm_list_remove(vm_list *list, vm_link *link) {
    *(link->previous ? &link->previous->next : &list->first) = link->next;
    *(link->next ? &link->next->previous : &list->last) = link->previous;
}

static inline vm_link *vm_list_pop(vm_list *list) {
    vm_link *link = list->first;
    if (!link) return NULL;
    list->first = link->next;
    *(link->next ? &link->next->previous : &list->last) = NULL;
    return link;
}

#endif
