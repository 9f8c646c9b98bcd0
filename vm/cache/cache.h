/* The cache of translations and probes: in memory, in front of a folder. Nothing here wants the VM's lock. */
#ifndef VM_CACHE_CACHE_H
#define VM_CACHE_CACHE_H

#include "vm/vm.h"

/* Chooses the folder's name, and touches no file. NULL if there is no memory. */
vm_cache *vm_cache_new(const kvm_vm_options *options);
/* Accepts NULL. */
void vm_cache_free(vm_cache *cache);

/* The executors' services. */
bool vm_cache_find(const kvm_services *services, const kvm_cache_key *key, void **value, size_t *size);
void vm_cache_store(const kvm_services *services, const kvm_cache_key *key, const void *value, size_t size);

#endif
