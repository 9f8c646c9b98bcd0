/* Telling one build of a library or program from another. */
#ifndef VM_CACHE_IDENTITY_H
#define VM_CACHE_IDENTITY_H

#include <stdbool.h>
#include <stdint.h>
#include <xxhash.h>

/* A number that changes whenever the loaded file that holds `address` does. False if no file holds it. */
bool vm_identify_code(uintptr_t address, XXH128_hash_t *identity);

#endif
