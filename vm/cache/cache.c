/* Whole keys, the entries that are kept in memory, and the cache's API. */
#include "vm/cache/cache.h"

#include "bytecode/format/format.h"
#include "bytecode/format/key.h"
#include "vm/cache/folder.h"
#include "vm/cache/identity.h"
#include "vm/device/device.h"

#include <stdio.h>
#include <string.h>

enum { DEFAULT_FOLDER_BYTES = 512 << 20, MEMORY_BYTES = 32 << 20, BUCKETS = 256 };

typedef struct resident {
    vm_link by_age, in_bucket;
    XXH128_hash_t hash;
    vm_entry *entry;
} resident;

struct vm_cache {
    vm_folder folder;
    uv_mutex_t lock; /* guards the rest, and each driver's `build`; never held for a file's sake */
    vm_list by_age;  /* the longest unused first */
    vm_list buckets[BUCKETS];
    size_t bytes;
    char path[];
};

/* The folder is the result, followed by `*below`. */
static const char *choose_folder(const char *option, const char **below) {
    *below = "";
    if (option) return option;
    const char *place = vm_trusted_variable("KVM_CACHE_DIR");
    if (place && *place) return place;
    /* The XDG specification has a relative path ignored. */
    place = vm_trusted_variable("XDG_CACHE_HOME");
    bool has_xdg = place && *place == '/';
    if (!has_xdg) place = vm_trusted_variable("HOME");
    if (!place || *place != '/') return "";
    *below = has_xdg ? "/kvmrt" : "/.cache/kvmrt";
    return place;
}

vm_cache *vm_cache_new(const kvm_vm_options *options) {
    const char *below, *place = choose_folder(options->cache_dir, &below);
    size_t path_size = strlen(place) + strlen(below) + 1;
    vm_cache *cache = vm_alloc(&options->allocator, sizeof *cache + path_size);
    if (!cache || uv_mutex_init(&cache->lock)) {
        vm_free(&options->allocator, cache);
        return NULL;
    }
    (void)snprintf(cache->path, path_size, "%s%s", place, below);
    cache->folder =
        (vm_folder){.allocator = &options->allocator,
                    .path = cache->path,
                    .max_bytes = options->max_cache_bytes ? options->max_cache_bytes : DEFAULT_FOLDER_BYTES};
    return cache;
}

/* ---- In memory, under the cache's lock ---- */

static vm_list *bucket_of(vm_cache *cache, XXH128_hash_t hash) {
    return &cache->buckets[hash.low64 % BUCKETS];
}

static resident *find_resident(vm_cache *cache, const vm_key *key) {
    for (vm_link *link = bucket_of(cache, key->hash)->first; link; link = link->next) {
        resident *r = VM_ITEM(link, resident, in_bucket);
        if (XXH128_isEqual(r->hash, key->hash) && vm_entry_has_key(r->entry, key)) return r;
    }
    return NULL;
}

static void forget(vm_cache *cache, resident *r) {
    vm_list_remove(bucket_of(cache, r->hash), &r->in_bucket);
    cache->bytes -= vm_entry_size(r->entry);
    vm_free(cache->folder.allocator, r->entry);
    vm_free(cache->folder.allocator, r);
}

static void forget_down_to(vm_cache *cache, size_t bytes) {
    for (resident *r; cache->bytes > bytes && (r = VM_ITEM(vm_list_pop(&cache->by_age), resident, by_age));)
        forget(cache, r);
}

/* Takes the entry, which may be NULL, in place of any with its key. */
static void remember(vm_cache *cache, const vm_key *key, vm_entry *entry) {
    resident *r = find_resident(cache, key);
    if (r) {
        vm_list_remove(&cache->by_age, &r->by_age);
        forget(cache, r);
    }
    r = entry && vm_entry_size(entry) <= MEMORY_BYTES ? vm_alloc(cache->folder.allocator, sizeof *r) : NULL;
    if (!r) {
        vm_free(cache->folder.allocator, entry);
        return;
    }
    forget_down_to(cache, MEMORY_BYTES - vm_entry_size(entry));
    *r = (resident){.hash = key->hash, .entry = entry};
    vm_list_append(&cache->by_age, &r->by_age);
    vm_list_append(bucket_of(cache, key->hash), &r->in_bucket);
    cache->bytes += vm_entry_size(entry);
}

void vm_cache_free(vm_cache *cache) {
    if (!cache) return;
    forget_down_to(cache, 0);
    uv_mutex_destroy(&cache->lock);
    vm_free(cache->folder.allocator, cache);
}

/* ---- Keys ---- */

typedef struct key_maker {
    const vm_driver *driver;
    const kvm_cache_key *given;
    bc_arena *arena;
    vm_key key;
} key_maker;

static bool identify(vm_driver *driver) {
    vm_cache *cache = driver->vm->cache;
    uv_mutex_lock(&cache->lock);
    bool is_known = driver->has_build;
    uv_mutex_unlock(&cache->lock);
    if (is_known) return true;
    XXH128_hash_t files[2];
    if (!vm_identify_code((uintptr_t)vm_cache_find, &files[0]) ||
        !vm_identify_code((uintptr_t)driver->executor->load, &files[1]))
        return false;
    uv_mutex_lock(&cache->lock);
    if (!driver->has_build) memcpy(driver->build, files, sizeof driver->build);
    driver->has_build = true;
    uv_mutex_unlock(&cache->lock);
    return true;
}

static void write_key(void *context) {
    key_maker *m = context;
    const kvm_cache_key *given = m->given;
    bc_buffer out = {0};
    bc_append(m->arena, &out, m->driver->name, strlen(m->driver->name) + 1);
    bc_append(m->arena, &out, m->driver->build, sizeof m->driver->build);
    bc_append_number(m->arena, &out, given->size);
    if (given->size) bc_append(m->arena, &out, given->bytes, given->size);
    if (given->kernel) bc_kernel_key(m->arena, given->kernel->internal, given->kernel->function, &out);
    m->key = (vm_key){out.at, out.count, XXH3_128bits(out.at, out.count)};
}

/* The caller frees `m->arena`, even if this fails. */
static bool make_key(key_maker *m, vm_driver *driver, const kvm_cache_key *given) {
    *m = (key_maker){.driver = driver, .given = given, .arena = bc_arena_new(&driver->services.allocator)};
    return m->arena && identify(driver) && !bc_try(m->arena, write_key, m);
}

/* ---- The executors' services ---- */

static bool copy_value(const vm_cache *cache, const vm_entry *entry, void **value, size_t *size) {
    *value = vm_resize(cache->folder.allocator, NULL, entry->value_size ? entry->value_size : 1);
    if (!*value) return false;
    *size = entry->value_size;
    memcpy(*value, vm_entry_value(entry), *size);
    return true;
}

static bool find(vm_cache *cache, const vm_key *key, void **value, size_t *size) {
    uv_mutex_lock(&cache->lock);
    resident *r = find_resident(cache, key);
    bool found = r && copy_value(cache, r->entry, value, size);
    if (found) {
        vm_list_remove(&cache->by_age, &r->by_age);
        vm_list_append(&cache->by_age, &r->by_age);
    }
    uv_mutex_unlock(&cache->lock);
    vm_entry *entry = found ? NULL : vm_folder_read(&cache->folder, key);
    if (!entry) return found;

    found = copy_value(cache, entry, value, size);
    uv_mutex_lock(&cache->lock);
    if (find_resident(cache, key)) /* stored meanwhile, and so newer */
        vm_free(cache->folder.allocator, entry);
    else
        remember(cache, key, entry);
    uv_mutex_unlock(&cache->lock);
    return found;
}

bool vm_cache_find(const kvm_services *services, const kvm_cache_key *key, void **value, size_t *size) {
    vm_driver *driver = vm_driver_of(services);
    *value = NULL;
    *size = 0;
    key_maker m;
    bool found = make_key(&m, driver, key) && find(driver->vm->cache, &m.key, value, size);
    bc_arena_free(m.arena);
    return found;
}

void vm_cache_store(const kvm_services *services, const kvm_cache_key *key, const void *value, size_t size) {
    vm_driver *driver = vm_driver_of(services);
    vm_cache *cache = driver->vm->cache;
    key_maker m;
    if (make_key(&m, driver, key)) {
        vm_entry *entry = vm_entry_new(cache->folder.allocator, &m.key, value, size);
        if (entry) vm_folder_write(&cache->folder, &m.key, entry);
        uv_mutex_lock(&cache->lock);
        remember(cache, &m.key, entry);
        uv_mutex_unlock(&cache->lock);
    }
    bc_arena_free(m.arena);
}

/* ---- The API ---- */

kvm_status kvm_cache_describe(kvm_vm *vm, kvm_cache_info *info, kvm_error *error) {
    kvm_status status = vm_check_handle(vm, "VM", error);
    if (status) return status;
    const vm_folder *folder = &vm->cache->folder;
    kvm_cache_info found = {.folder = folder->path, .max_bytes = folder->max_bytes};
    status = vm_folder_describe(folder, &found, error);
    return status ? status : vm_write_sized(info, &found, sizeof found, "kvm_cache_info", error);
}

kvm_status kvm_cache_clear(kvm_vm *vm, kvm_error *error) {
    kvm_status status = vm_check_handle(vm, "VM", error);
    if (status) return status;
    uv_mutex_lock(&vm->cache->lock);
    forget_down_to(vm->cache, 0);
    uv_mutex_unlock(&vm->cache->lock);
    return vm_folder_clear(&vm->cache->folder, error);
}
